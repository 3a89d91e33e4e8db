/* Spinning, sleeping and waking, with or without a slot to hand on. */
#include "runtime/waiter.h"

#include "runtime/scheduler.h"
#include "runtime/suspend.h"

#include <rota/context.h>

/* With tasks queued behind it, a slot is worth more than the chance of a quick wake-up. */
#define SPIN_LIMIT_UNDER_LOAD (4 * MICROSECOND)

void rota__waiter_wake(struct waiter *waiter) {
  while (waiter) {
    /* Waking may free the waiter, so read it first. */
    struct waiter *woken = waiter;
    struct context *context = woken->context;
    waiter = woken->next_claimed;
    if (!context) {
      woken->notify(woken, load_relaxed(&woken->outcome));
      continue;
    }
    enum waiter_phase phase = atomic_exchange(&woken->phase, WAITER_WOKEN);
    if (phase == WAITER_ASLEEP)
      uv_sem_post(&context->wakeup);
    else if (phase == WAITER_SUSPENDED)
      rota__pool_wake(context->seat);
  }
}

static bool enter_phase(struct waiter *waiter, enum waiter_phase phase) {
  enum waiter_phase awake = WAITER_AWAKE;
  return atomic_compare_exchange_strong(&waiter->phase, &awake, phase);
}

/* Under the lock, so that a waker cannot get the seat a slot before it has given up this one. */
static bool suspend(struct waiter *waiter) {
  struct pool *pool = waiter->context->seat->pool;
  pool_lock(pool);
  bool suspended = enter_phase(waiter, WAITER_SUSPENDED);
  if (suspended)
    rota__pool_suspend(waiter->context, &pool->waiting);
  else
    rota__pool_unlock(pool);
  return suspended;
}

static void sleep_until_woken(struct waiter *waiter, uint64_t deadline) {
  uv_sem_t *wakeup = &waiter->context->wakeup;
  if (rota__os_sem_wait_until(wakeup, deadline))
    return;
  if (waiter_claim(waiter, ROTA_ETIMEDOUT))
    rota__waiter_wake(waiter);
  uv_sem_wait(wakeup);
}

int rota__waiter_sleep(struct waiter *waiter, uint64_t deadline, struct wait_reason reason) {
  struct context *context = waiter->context;
  unsigned span = rota__roster_wait_begins(&context->entry, reason);
  if (context->has_slot) {
    if (suspend(waiter) && !rota__pool_spin_for_slot(context))
      sleep_until_woken(waiter, deadline);
  } else if (enter_phase(waiter, WAITER_ASLEEP)) {
    /* A long-running task has no slot, but it is blocked all the same. */
    _Atomic unsigned *blocked = context->employer ? &context->employer->pool.blocked : NULL;
    if (blocked)
      atomic_fetch_add(blocked, 1);
    sleep_until_woken(waiter, deadline);
    if (blocked)
      atomic_fetch_sub(blocked, 1);
  }
  rota__roster_wait_ends(&context->entry, span);
  return atomic_load(&waiter->outcome);
}

struct brief_wait {
  const struct seat *seat; /* if the waiter holds a slot */
  bool (*is_ready)(void *arg);
  void *arg;
};

/* Whether work is queued that no other slot is about to take. Local jobs count only with no thief
 * about, since the waiter may well run them itself next. */
static bool holds_up_work(const struct seat *seat) {
  const struct pool *pool = seat->pool;
  uint32_t state = load_relaxed(&pool->state);
  if (state >= POOL_SEARCHER || state & POOL_SPARE)
    return false;
  return rotation_has_work(&pool->rotation) ||
         (deque_owner_size(&seat->deque) > 0 && seats_victims(&pool->seats).count == 1);
}

static enum spin_poll poll_brief_wait(void *arg, uint64_t spun_ns) {
  const struct brief_wait *wait = arg;
  if (wait->is_ready(wait->arg))
    return SPIN_DONE;
  if (!wait->seat)
    return SPIN_AGAIN;
  if (load_relaxed(&wait->seat->pool->signals))
    return SPIN_GIVE_UP;
  return spun_ns >= SPIN_LIMIT_UNDER_LOAD && holds_up_work(wait->seat) ? SPIN_FAILED : SPIN_AGAIN;
}

bool rota__wait_briefly(struct context *context, bool (*is_ready)(void *arg), void *arg) {
  struct brief_wait wait = {context->has_slot ? context->seat : NULL, is_ready, arg};
  bool has_jobs = wait.seat && deque_owner_size(&wait.seat->deque) > 0;
  if (has_jobs)
    atomic_fetch_add(&wait.seat->pool->spinning_owners, 1);
  bool is_done = rota__spin(&context->wait_spin, poll_brief_wait, &wait);
  if (has_jobs)
    atomic_fetch_sub(&wait.seat->pool->spinning_owners, 1);
  return is_done;
}

static bool is_woken(void *arg) {
  const struct waiter *waiter = arg;
  return atomic_load(&waiter->phase) == WAITER_WOKEN;
}

int rota__waiter_wait(struct waiter *waiter, uint64_t deadline, struct wait_reason reason) {
  if (rota__wait_briefly(waiter->context, is_woken, waiter))
    return atomic_load(&waiter->outcome);
  return rota__waiter_sleep(waiter, deadline, reason);
}

void rota_sleep(uint64_t ms) {
  if (ms == 0) {
    rota_yield();
    return;
  }
  struct waiter waiter;
  waiter_init(&waiter, this_context());
  (void)rota__waiter_sleep(&waiter, deadline_after(ms), (struct wait_reason){"sleep", NULL});
}
