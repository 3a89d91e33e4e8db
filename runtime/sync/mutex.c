/* The mutex is one word, the owner's context plus a mark that somebody may be asleep, so with no
 * contention a lock and an unlock are one compare-and-swap each.
 *
 * An unlock that finds the mark wakes the oldest waiter and leaves the mutex free and unmarked;
 * that waiter puts the mark back when it locks or sleeps again. Handing the mutex over instead
 * would keep it idle for a whole wake-up, so that is done only for a waiter that is starving. */
#include "runtime/context/wait_list.h"

#include <rota/mutex.h>

#define MUTEX_MARK ((uintptr_t)1) /* set only while the mutex is held */
#define STARVING_AFTER MILLISECOND

/* What an unlock tells the waiter that it wakes. */
enum { MUTEX_IS_YOURS, MUTEX_TRY_AGAIN };

struct mutex {
  _Atomic uintptr_t state;
  struct wait_list waiters;
};
_Static_assert(sizeof(struct mutex) <= sizeof(rota_mutex), "the public struct is too small");

static struct mutex *mutex_of(rota_mutex *mutex) {
  return (struct mutex *)(void *)mutex;
}

static uintptr_t caller(void) {
  return (uintptr_t)&rota__this_context;
}

static bool caller_holds(struct mutex *mutex) {
  return (load_relaxed(&mutex->state) & ~MUTEX_MARK) == caller();
}

static bool try_acquire(struct mutex *mutex, uintptr_t mark) {
  uintptr_t unlocked = 0;
  /* Acquire: pairs with the releases in rota_mutex_unlock and unlock_marked. */
  return atomic_compare_exchange_strong_explicit(&mutex->state, &unlocked, caller() | mark,
                                                 memory_order_acquire, memory_order_relaxed);
}

struct attempt {
  struct mutex *mutex;
  uintptr_t mark; /* MUTEX_MARK once the caller has been woken, and so answers for the others */
};

static bool acquire_if_free(void *arg) {
  const struct attempt *attempt = arg;
  return load_relaxed(&attempt->mutex->state) == 0 && try_acquire(attempt->mutex, attempt->mark);
}

/* Returns true if it got the mutex; false if it marked it as another's. Needs the list's lock,
 * which the unlock that sees the mark takes too, so the caller can join the list in time. */
static bool acquire_or_mark(struct mutex *mutex) {
  uintptr_t state = load_relaxed(&mutex->state);
  while (!atomic_compare_exchange_weak(&mutex->state, &state,
                                       (state ? state : caller()) | MUTEX_MARK)) {
  }
  return state == 0;
}

/* Returns MUTEX_IS_YOURS, MUTEX_TRY_AGAIN or ROTA_ETIMEDOUT. */
static int sleep_for_turn(struct mutex *mutex, bool is_starving, uint64_t deadline) {
  struct waiter waiter;
  struct wait_node node;
  waiter_init(&waiter, this_context());
  rota__wait_list_lock(&mutex->waiters);
  bool is_acquired = acquire_or_mark(mutex);
  if (!is_acquired)
    rota__wait_list_add(&mutex->waiters, &node, &waiter,
                        is_starving ? MUTEX_IS_YOURS : MUTEX_TRY_AGAIN);
  rota__wait_list_unlock(&mutex->waiters);
  if (is_acquired)
    return MUTEX_IS_YOURS;

  int outcome = rota__waiter_sleep(&waiter, deadline, (struct wait_reason){"mutex", mutex});
  if (outcome == ROTA_ETIMEDOUT)
    rota__wait_list_leave(&mutex->waiters, &node);
  return outcome;
}

static NOINLINE int lock_held(struct mutex *mutex, uint64_t timeout_ms) {
  if (caller_holds(mutex))
    return ROTA_EDEADLOCK;
  if (timeout_ms == 0)
    return ROTA_ETIMEDOUT;
  uint64_t start = uv_hrtime();
  uint64_t deadline = time_plus_ms(start, timeout_ms);
  struct attempt attempt = {.mutex = mutex};
  while (!rota__wait_briefly(this_context(), acquire_if_free, &attempt)) {
    bool is_starving = attempt.mark && uv_hrtime() - start >= STARVING_AFTER;
    int outcome = sleep_for_turn(mutex, is_starving, deadline);
    if (outcome != MUTEX_TRY_AGAIN)
      return outcome;
    attempt.mark = MUTEX_MARK;
  }
  return 0;
}

int rota_mutex_lock_for(rota_mutex *mutex, uint64_t timeout_ms) {
  if (unlikely(!mutex))
    return ROTA_EINVAL;
  return likely(try_acquire(mutex_of(mutex), 0)) ? 0 : lock_held(mutex_of(mutex), timeout_ms);
}

int rota_mutex_lock(rota_mutex *mutex) {
  return rota_mutex_lock_for(mutex, ROTA_FOREVER);
}

int rota_mutex_try_lock(rota_mutex *mutex) {
  if (unlikely(!mutex))
    return ROTA_EINVAL;
  return try_acquire(mutex_of(mutex), 0) ? 0 : ROTA_EBUSY;
}

static NOINLINE int unlock_marked(struct mutex *mutex) {
  if (!caller_holds(mutex))
    return ROTA_EUNBALANCED;
  rota__wait_list_lock(&mutex->waiters);
  struct waiter *next = rota__wait_list_claim(&mutex->waiters, 1);
  bool hands_over = next && load_relaxed(&next->outcome) == MUTEX_IS_YOURS;
  /* The last access: the mutex may be freed at once, and the list's lock lies elsewhere. */
  atomic_store_explicit(&mutex->state, hands_over ? (uintptr_t)next->context | MUTEX_MARK : 0,
                        memory_order_release);
  rota__wait_list_unlock(&mutex->waiters);
  rota__waiter_wake(next);
  return 0;
}

int rota_mutex_unlock(rota_mutex *mutex) {
  if (unlikely(!mutex))
    return ROTA_EINVAL;
  uintptr_t unmarked = caller();
  if (likely(atomic_compare_exchange_strong_explicit(&mutex_of(mutex)->state, &unmarked, 0,
                                                     memory_order_release, memory_order_relaxed)))
    return 0;
  return unlock_marked(mutex_of(mutex));
}
