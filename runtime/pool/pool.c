/* Getting dispatch to run, carrying out its orders, and letting work in. */
#include "runtime/pool/pool.h"

#include "runtime/os/guards.h"
#include "runtime/pool/slots.h"
#include "runtime/pool/timeouts.h"

void rota__pool_init(struct pool *pool, struct slot_range range) {
  atomic_init(&pool->state, POOL_FREE | POOL_SPARE | POOL_ALERT);
  atomic_init(&pool->retainers, 1);
  atomic_init(&pool->timeouts_due, NEVER);
  rota__rotation_init(&pool->rotation, &rota__system);
  list_init(&pool->seats.orphans);
  rota__slots_init(pool, range);
}

static NOINLINE void carry_out(struct pool *pool, const struct orders *orders) {
  KEEP_ERRNO;
  pool->hooks->carry_out(pool, orders);
}

void rota__pool_dispatch_and_unlock(struct pool *pool) {
  struct orders orders = {0};
  unsigned held_before = load_relaxed(&pool->shown.held);
  unsigned limit_before = load_relaxed(&pool->shown.limit);
  do {
    if (pool->timeouts.soonest)
      rota__timeouts_expire(pool, &orders);
    rota__slots_dispatch(pool, &orders);
#ifdef ROTA_CHECKED
    rota__pool_check(pool);
#endif
  } while (!unlock_unless_requested(&pool->lock));

  for (struct seat *seat = orders.wake, *next; seat; seat = next) {
    next = seat->next_to_wake;
    thread_unpark(seat->thread);
  }
  if (orders.start || orders.joins_market || orders.asks_market || orders.calls_monitor)
    carry_out(pool, &orders);
  if (is_tracing()) {
    unsigned held = load_relaxed(&pool->shown.held);
    unsigned limit = load_relaxed(&pool->shown.limit);
    if (held != held_before || limit != limit_before)
      rota__tracer.slots(pool->id, held, limit);
  }
}

void rota__pool_poke(struct pool *pool) {
  if (pool_is_inherited(pool))
    return;
  if (!pool_may_be_locked_by_caller(pool))
    pool_call_monitor(pool); /* which then pokes it */
  else if (lock_or_request(&pool->lock))
    rota__pool_dispatch_and_unlock(pool);
}

void rota__pool_relist(struct seat *seat) {
  if (atomic_exchange(&seat->listing, LISTED_FRESH) != UNLISTED)
    return;
  lock(&seat->pool->lock);
  rota__seats_list(&seat->pool->seats, seat, LISTED_FRESH);
  rota__pool_dispatch_and_unlock(seat->pool);
}

int rota__pool_keep_open(struct pool *pool) {
  uint32_t state = atomic_fetch_and(&pool->state, ~POOL_CLOSING);
  if (state & POOL_INHERITED)
    return ROTA_EFORKED;
  return state & POOL_CLOSED ? ROTA_ECLOSED : 0;
}

/* A slot holder keeps its own count of holds, since the scheduler cannot end while it has one. */
int rota__pool_hold(struct pool *pool) {
  struct seat *seat = own_slot(pool);
  if (seat) {
    seat->holds++;
    return 0;
  }
  atomic_fetch_add(&pool->holds, 1);
  return unlikely(atomic_load(&pool->state) & POOL_NOT_OPEN) ? rota__pool_keep_open(pool) : 0;
}

void rota__pool_unhold(struct pool *pool) {
  struct seat *seat = own_slot(pool);
  if (seat) {
    seat->holds--;
    return;
  }
  pool_retain(pool);
  if (atomic_fetch_sub(&pool->holds, 1) == 1 && atomic_load(&pool->references) == 0)
    rota__pool_poke(pool);
  pool_unretain(pool);
}

void rota__pool_post_urgent(struct pool *pool, struct urgent_job *job) {
  pool_retain(pool);
  inbox_push(&pool->urgent_arrivals, &job->arrival);
  rota__pool_poke(pool);
  pool_unretain(pool);
}

int rota__pool_confirm_open(struct pool *pool, const struct fifo_ticket *ticket) {
  int error = rota__pool_keep_open(pool);
  if (error) {
    rota__fifo_abandon(ticket);
    rota__rotation_clear(&pool->rotation);
  }
  return error;
}

bool rota__pool_publish_and_poke(struct pool *pool, const struct fifo_ticket *ticket,
                                 const struct job *job) {
  pool_retain(pool);
  bool published = fifo_publish(ticket, job);
  rota__pool_poke(pool);
  pool_unretain(pool);
  return published;
}
