/* What the queues need of the system. Whoever makes one passes this in. */
#ifndef ROTA_GROUPS_BASE_SYSTEM_H
#define ROTA_GROUPS_BASE_SYSTEM_H

#include "groups/base/common.h"

/* All zeros is unlocked. runtime/os/lock.h has the calls. */
struct lock {
  _Atomic uint32_t word;
};

struct system {
  void (*lock)(struct lock *lock);
  bool (*try_lock)(struct lock *lock);
  void (*unlock)(struct lock *lock);
  /* Zeroed memory for a table that may be very large, or NULL. */
  void *(*alloc)(size_t size);
  void (*free)(void *memory, size_t size);
  /* Has every thread of the process pass a full fence. */
  void (*fence_all_threads)(void);
};

#endif
