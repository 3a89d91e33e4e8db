/* What the reader-writer lock and the condition variable need of the mutex. */
#ifndef ROTA_RUNTIME_SYNC_MUTEX_H
#define ROTA_RUNTIME_SYNC_MUTEX_H

#include "runtime/context/wait_list.h"

#include <rota/mutex.h>

/* While the word is marked, the strand in it cannot unlock without the list's lock. So whoever has
 * that lock may look at the strand and its thread. */
#define MUTEX_MARKED ((uintptr_t)1)   /* there may be waiters */
#define MUTEX_LENT ((uintptr_t)2)     /* marked, and counted in its thread's `loans` */
#define MUTEX_RESERVED ((uintptr_t)4) /* marked, and free: the strand is only its heir */

struct mutex {
  _Atomic uintptr_t word;
  struct fair_list list;
};

static inline struct mutex *mutex_of(rota_mutex *mutex) {
  return (struct mutex *)(void *)mutex;
}

static inline bool mutex_is_callers(const struct mutex *mutex) {
  /* First, since a new thread may get the strand of a holder that has just unlocked and exited. */
  const struct strand *strand = this_strand();
  return (load_relaxed(&mutex->word) & ~(MUTEX_MARKED | MUTEX_LENT)) == (uintptr_t)strand;
}

/* Takes it if its word is `word`. */
static inline bool mutex_take(struct mutex *mutex, uintptr_t word, struct strand *strand,
                              uintptr_t mark) {
  if (!atomic_compare_exchange_strong(&mutex->word, &word, (uintptr_t)strand | mark))
    return false;
  strand->mutexes_held++;
  return true;
}

/* Returns false if it may have waiters, or is not the strand's. */
static inline bool mutex_release_unmarked(struct mutex *mutex, struct strand *strand) {
  uintptr_t word = (uintptr_t)strand;
  if (!atomic_compare_exchange_strong(&mutex->word, &word, 0))
    return false;
  strand->mutexes_held--;
  return true;
}

/* The public calls, with all their checks. `token` may be NULL. */
int rota__mutex_lock(struct mutex *mutex, uint64_t timeout_ms, rota_token *token);
int rota__mutex_unlock(struct mutex *mutex);

#endif
