/* How a running task gives up its slot and gets one back, and how it asks for one more. */
#include "runtime/suspend.h"

#include "runtime/market.h"
#include "runtime/os/keep_errno.h"
#include "runtime/process.h"

#include <rota/context.h>

#include <sched.h>

#define STEP_ASIDE (8 * MILLISECOND) /* a much shorter sleep often goes unnoticed */

void rota__pool_suspend(struct context *context, struct list *where) {
  struct seat *seat = context->seat;
  struct pool *pool = seat->pool;
  rota__pool_leave(seat, true);
  list_append(where, &seat->link);
  atomic_fetch_add(&pool->blocked, 1);
  if (where == &pool->ready)
    atomic_fetch_add(&pool->signals, SIGNAL_READY);
  rota__pool_unlock(pool);
}

void rota__pool_wake(struct seat *seat) {
  struct pool *pool = seat->pool;
  rota_scheduler *scheduler = pool_scheduler(pool);
  scheduler_retain(scheduler);
  /* Signalled here, not by dispatch, so that the waker itself starts no new task first. */
  atomic_fetch_add(&pool->signals, SIGNAL_READY);
  inbox_push(&pool->woken, &seat->woken);
  rota__pool_poke(pool);
  rota__scheduler_unretain(scheduler);
}

static enum spin_poll poll_wakeup(void *wakeup, uint64_t spun_ns) {
  (void)spun_ns;
  return uv_sem_trywait(wakeup) == 0 ? SPIN_DONE : SPIN_AGAIN;
}

bool rota__pool_spin_for_slot(struct context *context) {
  KEEP_ERRNO; /* from sem_trywait */
  const rota_scheduler *scheduler = pool_scheduler(context->seat->pool);
  unsigned width = scheduler_width(scheduler);
  return width < rota__machine.cpus &&
         width + load_relaxed(&scheduler->pool.blocked) <= rota__machine.cpus &&
         !rota__market_is_contended() && scheduler->policy.spin != ROTA_SPIN_NEVER &&
         rota__spin(&context->slot_spin, poll_wakeup, &context->wakeup);
}

static void await_slot(struct context *context) {
  if (rota__pool_spin_for_slot(context))
    return;
  unsigned span = rota__roster_wait_begins(&context->entry, (struct wait_reason){"slot", NULL});
  uv_sem_wait(&context->wakeup);
  rota__roster_wait_ends(&context->entry, span);
}

/* Needs the lock, and releases it. */
static void queue_for_slot(struct context *context) {
  struct pool *pool = context->seat->pool;
  rota__pool_admit_woken(pool);
  rota__pool_suspend(context, &pool->ready);
  await_slot(context);
}

void rota__pool_step_aside(struct pool *pool) {
  if (pool_take_signal(pool, SIGNAL_STEP_ASIDE))
    context_doze(&rota__this_context, STEP_ASIDE);
}

void rota__pool_checkpoint(struct context *context) {
  struct seat *seat = context->seat;
  struct pool *pool = seat->pool;
  rota__pool_step_aside(pool);
  if (seat->rescued)
    return;
  pool_lock(pool);
  unsigned limit = rota__pool_limit(pool);
  uint32_t signals = atomic_fetch_and(&pool->signals, ~SIGNAL_SLICE);
  /* Each turn that is given here costs a thread, so past a point the slot only goes round. */
  if (signals & SIGNAL_SLICE && signals / SIGNAL_READY > limit)
    atomic_fetch_and(&pool->signals, ~SIGNAL_TURNS);
  if (pool->active > limit || signals & SIGNAL_SLICE)
    queue_for_slot(context);
  else
    rota__pool_unlock(pool);
}

/* A yielding task keeps its place in the default group with a marker, which makes it ready. */
static void run_yield_marker(struct context *context, const struct job *job) {
  (void)context;
  struct seat *seat = job->arg;
  struct pool *pool = seat->pool;
  pool_lock(pool);
  seat->has_yield_marker = false;
  if (seat->yielding) {
    seat->yielding = false;
    list_remove(&seat->link);
    list_append(&pool->ready, &seat->link);
    atomic_fetch_add(&pool->signals, SIGNAL_READY);
  }
  rota__pool_unlock(pool);
}

/* Needs the lock, and releases it. */
static void go_behind_queued_tasks(struct context *context) {
  static const struct job_owner yield_marker = {run_yield_marker};
  struct seat *seat = context->seat;
  struct pool *pool = seat->pool;
  /* It may have gone on before its last marker came up. */
  bool needs_marker = !seat->has_yield_marker;
  seat->yielding = seat->has_yield_marker = true;
  rota__pool_suspend(context, &pool->yielded);
  struct job marker = {.arg = seat, .owner = &yield_marker};
  if (needs_marker && rota__group_submit(&pool_scheduler(pool)->default_group.executor, &marker, 0))
    run_yield_marker(context, &marker);
  await_slot(context);
}

void rota_yield(void) {
  struct context *context = this_context();
  struct pool *pool = context->has_slot ? context->seat->pool : NULL;
  if (!pool || !(load_relaxed(&pool->signals) || pool_has_work(pool))) {
    sched_yield();
    return;
  }
  pool_lock(pool);
  if (pool_has_work(pool))
    go_behind_queued_tasks(context);
  else
    queue_for_slot(context);
}

static void set_oversubscribed(struct context *context, unsigned depth) {
  context->oversubscribed = depth;
  if (!context->has_slot || context->seat->is_oversubscribed == (depth > 0))
    return;
  struct pool *pool = context->seat->pool;
  pool_lock(pool);
  context->seat->is_oversubscribed = depth > 0;
  pool->extra = depth > 0 ? pool->extra + 1 : pool->extra - 1;
  rota__pool_unlock(pool);
}

int rota_oversubscribe_begin(void) {
  struct context *context = this_context();
  context->activation->oversubscribed++;
  context->activation->dirty = true;
  set_oversubscribed(context, context->oversubscribed + 1);
  return 0;
}

int rota_oversubscribe_end(void) {
  struct context *context = this_context();
  if (context->activation->oversubscribed == 0)
    return ROTA_EUNBALANCED;
  context->activation->oversubscribed--;
  set_oversubscribed(context, context->oversubscribed - 1);
  return 0;
}
