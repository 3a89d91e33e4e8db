/* The library's one lock. It is a word that starts as zero, needs no clean-up, and is not
 * recursive. It is for sections of well under a microsecond, so a thread spins before it sleeps.
 * Its memory may be freed as soon as it is released.
 *
 * A held lock names the generation that took it. So in the child of a fork(), a lock that one of
 * the parent's threads held is free.
 *
 * A lock can also stand for a job that its holder does before it lets go. A thread that only wants
 * the job done then never waits: it leaves a request, and the holder does the job once more.
 *
 *     if (lock_or_request(lock))
 *       do
 *         job();
 *       while (!unlock_unless_requested(lock));
 *
 * Each step is a read-modify-write of the one word, so the holder that takes up a request sees all
 * that its maker wrote before. */
#ifndef ROTA_RUNTIME_OS_LOCK_H
#define ROTA_RUNTIME_OS_LOCK_H

#include "groups/base/system.h"
#include "runtime/os/generation.h"

enum { LOCK_HELD = 1, LOCK_HAS_SLEEPERS = 2, LOCK_REQUESTED = 4, LOCK_GENERATION = 8 };

static inline uint32_t lock_held_word(void) {
  return rota__generation * LOCK_GENERATION + LOCK_HELD;
}

/* The slow paths. The first takes the lock, or else adds `flag` to it and returns false. */
bool rota__lock_or_flag(struct lock *lock, uint32_t flag);
void rota__lock_slowly(struct lock *lock);
void rota__lock_wake(struct lock *lock);

static inline bool lock_if_zero(struct lock *lock) {
  uint32_t unlocked = 0;
  return atomic_compare_exchange_strong(&lock->word, &unlocked, lock_held_word());
}

static inline bool try_lock(struct lock *lock) {
  return likely(lock_if_zero(lock)) || rota__lock_or_flag(lock, 0);
}

static inline void lock(struct lock *lock) {
  if (unlikely(!lock_if_zero(lock)))
    rota__lock_slowly(lock);
}

static inline void unlock(struct lock *lock) {
  if (unlikely(atomic_exchange(&lock->word, 0) & LOCK_HAS_SLEEPERS))
    rota__lock_wake(lock);
}

/* Returns true with the lock held; otherwise its holder will do the job. */
static inline bool lock_or_request(struct lock *lock) {
  return likely(lock_if_zero(lock)) || rota__lock_or_flag(lock, LOCK_REQUESTED);
}

/* Returns false, with the lock still held, if the job must be done again. */
static inline bool unlock_unless_requested(struct lock *lock) {
  uint32_t word = lock_held_word();
  while (!atomic_compare_exchange_weak(&lock->word, &word,
                                       word & LOCK_REQUESTED ? word - LOCK_REQUESTED : 0)) {
  }
  if (unlikely((word & (LOCK_HAS_SLEEPERS | LOCK_REQUESTED)) == LOCK_HAS_SLEEPERS))
    rota__lock_wake(lock);
  return !(word & LOCK_REQUESTED);
}

/* For groups/. */
extern const struct system rota__system;

#endif
