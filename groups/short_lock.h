/* Taking a mutex that is held for well under a microsecond. glibc's sleeps at once, which costs
 * both sides a system call and the waiter several microseconds. */
#ifndef ROTA_GROUPS_SHORT_LOCK_H
#define ROTA_GROUPS_SHORT_LOCK_H

#include "groups/common.h"

#include <uv.h>

#define LONGEST_LOCK_PAUSE 256U

static inline void short_lock(uv_mutex_t *mutex) {
  for (unsigned pause = 4; uv_mutex_trylock(mutex) != 0; pause *= 4) {
    if (pause > LONGEST_LOCK_PAUSE) {
      uv_mutex_lock(mutex);
      return;
    }
    for (unsigned i = 0; i < pause; i++)
      cpu_relax();
  }
}

#endif
