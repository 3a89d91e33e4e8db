/* Memory for stacks: committed as it is touched, and always guarded. */
#ifndef ROTA_RUNTIME_OS_STACK_MEMORY_H
#define ROTA_RUNTIME_OS_STACK_MEMORY_H

#include "groups/base/common.h"

/* A frame of up to this size cannot step over a guard. It is a multiple of every page size. */
#define OS_GUARD_SIZE ((size_t)64 << 10)

size_t rota__os_whole_pages(size_t size); /* rounds up */

/* One mapping of `count` places, each of which begins with a guard. */
struct os_places {
  char *start;
  size_t stride; /* whole pages */
  unsigned count;
  bool has_mapped_guards; /* each guard is a mapping of its own */
};

enum os_shortage { OS_HAS_ENOUGH, OS_LACKS_MEMORY, OS_LACKS_MAPPINGS };

/* Takes `stride` and `count`, and fills in the rest. */
enum os_shortage rota__os_places_map(struct os_places *places);
void rota__os_places_unmap(const struct os_places *places);

/* Gives the system the pages of some places, which then read as zeros. The guards stay. Returns
 * false if the pages stay too, as locked ones do. */
bool rota__os_places_clear(const struct os_places *places, unsigned first, unsigned count);

#endif
