/* The memory of fibers' stacks. The switch itself is the library's own, and a fiber's steps are
 * those of the thread that it is on. As in the heap, no address is reused within a run. */
#include "runtime/os/stack_memory.h"
#include "tests/model/checker/checker.h"

#include <sys/mman.h>

static char *unused;
static unsigned mappings;

void stacks_reset(void) {
  unused = space->fibers;
  mappings = 0;
}

void stacks_check_leaks(void) {
  if (mappings > 0)
    model_fail("leak of %u mappings of stacks", mappings);
}

/* Leaves zeros there. */
static void replace(char *start, size_t size, int protection) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  CHECK(mmap(start, size, protection, flags, -1, 0) == start);
}

enum os_shortage rota__os_places_map(struct os_places *places) {
  size_t size = places->count * places->stride;
  if (size > (size_t)(space->fibers + FIBERS_SIZE - unused))
    model_fail("over the checker's limit: too many stacks");
  places->start = unused;
  places->has_mapped_guards = false;
  unused += size;
  mappings++;
  replace(places->start, size, PROT_READ | PROT_WRITE);
  return OS_HAS_ENOUGH;
}

void rota__os_places_unmap(const struct os_places *places) {
  NOTE_SITE();
  trace("unmap", places->start, places->count);
  shadow_access_fibers(places->start, places->count * places->stride, ACCESS_FREE);
  replace(places->start, places->count * places->stride, PROT_NONE);
  mappings--;
}

void rota__os_places_touch(const struct os_places *places, uint64_t set, size_t end) {
  (void)places;
  (void)set;
  (void)end;
}

bool rota__os_places_clear(const struct os_places *places, uint64_t set) {
  NOTE_SITE();
  for (; set; set &= set - 1) {
    char *start = places->start + first_place(set) * places->stride;
    shadow_access_fibers(start, places->stride, ACCESS_WRITE);
    replace(start, places->stride, PROT_READ | PROT_WRITE);
  }
  return true;
}
