/* Lending a seat and a slot to an outside thread. */
#include "runtime/guest.h"

#include "runtime/monitor.h"
#include "runtime/scheduler.h"

/* The work must run as the policy says, and a thread has only one seat. */
static bool may_join(const struct context *context, const rota_scheduler *scheduler) {
  if (context->is_worker || context->has_slot || scheduler_is_forked(scheduler))
    return false;
  return context->employer == scheduler ||
         (scheduler->admits_guests && (!context->employer || context->employer->admits_guests));
}

/* Returns with the lock held, whether or not the caller has a seat. */
static bool take_seat(struct context *context, struct pool *pool) {
  if (context->seat && context->seat->pool != pool)
    rota__guest_leave(context);
  pool_lock(pool);
  if (!context->seat && !(load_relaxed(&pool->state) & POOL_CLOSED))
    context->seat = rota__seat_occupy(pool, context);
  return context->seat;
}

static void give_up_seat(struct context *context) {
  rota__pool_leave(context->seat, context->has_slot);
  context->seat->pool->extra -= context->seat->is_oversubscribed;
  context->seat->is_oversubscribed = false;
  rota__seat_vacate(context->seat);
  context->seat = NULL;
  context->has_slot = false;
}

bool rota__guest_sit(struct context *context, rota_scheduler *scheduler) {
  struct pool *pool = &scheduler->pool;
  if (!may_join(context, scheduler))
    return false;
  if (context->seat && context->seat->pool == pool)
    return true;
  uint32_t state = load_relaxed(&pool->state);
  if (state < POOL_SEARCHER && !(state & POOL_FREE))
    return false;
  bool seated = take_seat(context, pool);
  rota__pool_unlock(pool);
  return seated;
}

bool rota__guest_enter(struct context *context, rota_scheduler *scheduler) {
  struct pool *pool = &scheduler->pool;
  if (!may_join(context, scheduler))
    return false;
  (void)rota__context_stack_floor(context);
  if (!context_has_stack(context))
    return false;
  context->has_slot = take_seat(context, pool) && rota__pool_take_slot(pool);
  if (context->has_slot)
    rota__pool_seat_gains_slot(context->seat);
  rota__pool_unlock(pool);
  rota__context_refresh(context);
  return context->has_slot;
}

void rota__guest_leave(struct context *context) {
  if (!context->seat || context->is_worker)
    return;
  struct pool *pool = context->seat->pool;
  rota_scheduler *scheduler = pool_scheduler(pool);
  /* The monitor gives back a burst's memory when its watch ends, unless another burst comes. */
  bool has_excess = deque_has_excess(&context->seat->deque);
  scheduler_retain(scheduler);
  pool_lock(pool);
  give_up_seat(context);
  bool starts_watch = has_excess && !pool->watched;
  pool->watched |= starts_watch;
  rota__pool_unlock(pool);
  if (starts_watch)
    rota__monitor_kick();
  rota__scheduler_unretain(scheduler);
  rota__context_refresh(context);
}
