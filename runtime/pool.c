/* Dispatch: it assigns slots, publishes `state`, declares demand, and closes the pool. */
#include "runtime/pool.h"

#include "runtime/market.h"
#include "runtime/monitor.h"
#include "runtime/scheduler.h"

/* What dispatch has decided, to be carried out once the lock is released. */
struct orders {
  struct seat *wake, **wake_end;
  unsigned start;
  bool ask_market, kick_monitor;
};

bool rota__pool_init(struct pool *pool, struct slot_range range, unsigned max_workers) {
  *pool = (struct pool){.state = POOL_FREE | POOL_SPARE | POOL_ALERT,
                        .range = range,
                        .max_workers = max_workers,
                        .share = range.min};
  list_init(&pool->idle);
  list_init(&pool->waiting);
  list_init(&pool->yielded);
  list_init(&pool->ready);
  rota__seats_init(&pool->seats);
  if (!rota__rotation_init(&pool->rotation))
    return false;
  if (uv_mutex_init(&pool->lock.mutex) == 0)
    return true;
  rota__rotation_destroy(&pool->rotation);
  return false;
}

void rota__pool_destroy(struct pool *pool) {
  rota__seats_free(&pool->seats);
  rota__rotation_destroy(&pool->rotation);
  uv_mutex_destroy(&pool->lock.mutex);
}

unsigned rota__pool_limit(const struct pool *pool) {
  return rota__injected_limit(&pool->range, atomic_load(&pool->share), pool->asleep) + pool->extra;
}

static bool displace_searcher(struct pool *pool) {
  bool took = pool_take_searcher(pool);
  pool->displaced += took;
  return took;
}

bool rota__pool_stop_searching(struct pool *pool) {
  bool has_slot = pool_take_searcher(pool);
  pool->displaced -= !has_slot;
  return has_slot;
}

bool rota__pool_take_slot(struct pool *pool) {
  unsigned limit = rota__pool_limit(pool);
  if (pool->active >= limit)
    return pool->active == limit && displace_searcher(pool);
  pool->active++;
  return true;
}

void rota__pool_admit_woken(struct pool *pool) {
  for (struct inbox_link *link = inbox_take_all(&pool->woken); link; link = link->next) {
    struct seat *seat = container_of(link, struct seat, woken);
    list_remove(&seat->link);
    list_append(&pool->ready, &seat->link);
  }
}

void rota__pool_seat_gains_slot(struct seat *seat) {
  seat->has_slot = true;
  seat->tenure++;
  if (seat->context->is_worker)
    seat->busy_since = uv_hrtime();
  rota__seat_enlist(seat);
}

void rota__pool_resume(struct seat *seat) {
  struct pool *pool = seat->pool;
  if (!seat->yielding)
    atomic_fetch_sub(&pool->signals, SIGNAL_READY);
  seat->yielding = false;
  list_remove(&seat->link);
  atomic_fetch_sub(&pool->blocked, 1);
  pool->resumed++;
  rota__pool_seat_gains_slot(seat);
}

static uint64_t counter_take(_Atomic uint64_t *counter) {
  uint64_t value = load_relaxed(counter);
  store_relaxed(counter, 0);
  return value;
}

void rota__pool_leave(struct seat *seat, bool held) {
  struct pool *pool = seat->pool;
  /* One that leaves because there are too many must not lower the limit as it goes, or all the
   * injected workers would follow it. The monitor counts afresh anyway. */
  if (seat->counted_asleep && pool->asleep > 0 && pool->active <= rota__pool_limit(pool))
    pool->asleep--;
  pool->active -= held;
  if (pool->asleep > pool->active)
    pool->asleep = pool->active;
  seat->has_slot = seat->counted_asleep = seat->rescued = false;
  atomic_fetch_add(&pool->completed, counter_take(&seat->completed));
  pool->stolen += counter_take(&seat->stolen);
  pool->chunks += counter_take(&seat->chunks);
  if (seat->busy_since)
    pool->busy_ns += uv_hrtime() - seat->busy_since;
  seat->busy_since = 0;
  if (seat->holds)
    atomic_fetch_add(&pool->holds, seat->holds);
  seat->holds = 0;
  rota__seat_withdraw(seat);
}

static void order_wake(struct orders *orders, struct seat *seat) {
  seat->next_to_wake = NULL;
  *orders->wake_end = seat;
  orders->wake_end = &seat->next_to_wake;
}

/* Workers in a start hook will come by themselves. So that slow hooks overlap without starting
 * threads that nothing needs, there may be as many of them as there are slots in use. */
static bool can_start_worker(const struct pool *pool) {
  return pool->workers < pool->max_workers && !pool->refused &&
         (pool->in_hook == 0 ||
          (pool->in_hook < pool->active && pool->in_hook + pool->active < rota__pool_limit(pool)));
}

static bool can_supply_worker(const struct pool *pool) {
  return pool->displaced > 0 || !list_is_empty(&pool->idle) || can_start_worker(pool);
}

/* Whether queued work gets a worker if the tasks that could resume leave it the slot. A hook may
 * need a lock that one of them has, so it is not counted on for long. */
static bool can_expect_worker(const struct pool *pool) {
  return can_supply_worker(pool) || (pool->in_hook > 0 && uv_hrtime() < pool->hooks_due);
}

static bool is_searched(const struct pool *pool) {
  return atomic_load(&pool->state) >= POOL_SEARCHER;
}

static bool has_work(struct pool *pool) {
  rota__seats_prune(&pool->seats);
  return pool_has_work(pool);
}

/* The latest to sleep has the warmest cache, and leaves the others to retire. */
static struct seat *take_idle(struct pool *pool) {
  struct seat *seat = container_of(pool->idle.prev, struct seat, link);
  list_remove(&seat->link);
  pool->idle_count--;
  return seat;
}

static void supply_worker(struct pool *pool, struct orders *orders) {
  pool->active++;
  atomic_fetch_add(&pool->state, POOL_SEARCHER);
  if (pool->displaced > 0) {
    pool->displaced--;
  } else if (list_is_empty(&pool->idle)) {
    pool->workers++;
    atomic_fetch_add(&pool_scheduler(pool)->threads.unjoined, 1);
    orders->start++;
  } else {
    struct seat *seat = take_idle(pool);
    rota__pool_seat_gains_slot(seat);
    order_wake(orders, seat);
  }
}

static void resume_from(struct pool *pool, struct list *list, struct orders *orders) {
  while (!list_is_empty(list) && rota__pool_take_slot(pool)) {
    struct seat *seat = container_of(list->next, struct seat, link);
    rota__pool_resume(seat);
    order_wake(orders, seat);
  }
}

static void assign_slots(struct pool *pool, struct orders *orders) {
  rota__pool_admit_woken(pool);
  while (pool->active > rota__pool_limit(pool) && displace_searcher(pool))
    pool->active--;

  bool work = has_work(pool);
  bool turn_is_due = work && load_relaxed(&pool->signals) & SIGNAL_TURNS &&
                     (is_searched(pool) || can_expect_worker(pool));
  if (!turn_is_due)
    resume_from(pool, &pool->ready, orders);
  bool unserved = work && !is_searched(pool);
  if (unserved && !can_expect_worker(pool))
    resume_from(pool, &pool->yielded, orders); /* nobody can start what they yielded to */
  else if (unserved && can_supply_worker(pool) && pool->active < rota__pool_limit(pool)) {
    supply_worker(pool, orders);
    unserved = false;
  }

  if (unserved || !list_is_empty(&pool->ready)) {
    orders->kick_monitor |= !pool->watched;
    pool->hungry = pool->watched = true;
  } else if (!work) {
    pool->hungry = false;
  }
}

/* Makes the `mask` bits of a word, which only the lock's holder changes, equal `wanted`. Returns
 * those that it turned on. */
static uint32_t set_flags(_Atomic uint32_t *word, uint32_t mask, uint32_t wanted) {
  uint32_t changed = (load_relaxed(word) ^ wanted) & mask;
  if (changed)
    atomic_fetch_xor(word, changed);
  return changed & wanted;
}

/* Returns whether submitters have a new reason to poke, which those just past may have missed. */
static bool publish(struct pool *pool) {
  unsigned limit = rota__pool_limit(pool);
  uint32_t free_slot = can_supply_worker(pool) ? POOL_FREE | POOL_SPARE : POOL_FREE;
  bool all_told = pool->watched && (pool->hungry || atomic_load(&pool->share) >= pool->range.max);
  (void)set_flags(&pool->signals, SIGNAL_OVER, pool->active > limit ? SIGNAL_OVER : 0);
  uint32_t flags = (pool->active < limit ? free_slot : 0) | (all_told ? 0 : POOL_ALERT);
  return set_flags(&pool->state, POOL_FREE | POOL_SPARE | POOL_ALERT, flags) & ~POOL_FREE;
}

static unsigned minus(unsigned a, unsigned b) {
  return a > b ? a - b : 0;
}

static void declare_demand(struct pool *pool, struct orders *orders) {
  const struct slot_range *range = &pool->range;
  bool could_use_more = pool->hungry && (can_supply_worker(pool) || !list_is_empty(&pool->ready) ||
                                         !list_is_empty(&pool->yielded));
  unsigned demand = could_use_more ? minus(range->max, range->automatic ? 0 : pool->asleep)
                                   : minus(pool->active, pool->asleep + pool->extra);
  if (demand != load_relaxed(&pool->demand))
    atomic_store(&pool->demand, demand);
  /* A kick that came while it was out of the list was wasted. */
  rota_scheduler *scheduler = pool_scheduler(pool);
  if ((pool->active > 0 || pool->watched) && market_enlist(scheduler))
    orders->kick_monitor |= pool->watched || threads_await_monitor(&scheduler->threads);
  unsigned counted = atomic_load(&pool->counted);
  orders->ask_market |= demand > counted ? pool->hungry && atomic_load(&pool->share) < range->max
                                         : demand < counted && rota__market_is_contended();
}

/* Work is accepted by making it visible and then reading `state`; this does the reverse. So either
 * the work is seen here, or its submitter sees POOL_CLOSING and clears it, or sees POOL_CLOSED and
 * takes the work back. */
static bool try_to_close(struct pool *pool) {
  const rota_scheduler *scheduler = pool_scheduler(pool);
  if (pool->active > 0 || pool->seats.occupied > pool->idle_count ||
      atomic_load(&pool->holds) != 0 || scheduler_is_referenced(scheduler))
    return false;
  uint32_t state = atomic_fetch_or(&pool->state, POOL_CLOSING) | POOL_CLOSING;
  /* In this order, since a hold becomes a job or a reference before it is dropped. */
  if (atomic_load(&pool->holds) == 0 && !has_work(pool) && !scheduler_is_referenced(scheduler))
    while (state & POOL_CLOSING)
      if (atomic_compare_exchange_weak(&pool->state, &state, state ^ POOL_CLOSING ^ POOL_CLOSED))
        return true;
  atomic_fetch_and(&pool->state, ~POOL_CLOSING);
  return false;
}

int rota__pool_keep_open(struct pool *pool) {
  uint32_t state = atomic_fetch_and(&pool->state, ~POOL_CLOSING);
  if (state & POOL_FORKED)
    return ROTA_EFORKED;
  return state & POOL_CLOSED ? ROTA_ECLOSED : 0;
}

static NOINLINE void trace_slots(struct pool *pool) {
  unsigned limit = rota__pool_limit(pool);
  if (pool->active != pool->traced_active || limit != pool->traced_limit)
    rota__trace_slots(pool_scheduler(pool)->id, pool->active, limit);
  pool->traced_active = pool->active;
  pool->traced_limit = limit;
}

static void dispatch(struct pool *pool, struct orders *orders) {
  if (!(load_relaxed(&pool->state) & POOL_CLOSED)) {
    do
      assign_slots(pool, orders);
    while (publish(pool));
    declare_demand(pool, orders);
    if (is_tracing())
      trace_slots(pool);
    if (!try_to_close(pool))
      return;
    market_enlist(pool_scheduler(pool));
    orders->kick_monitor = true;
  }
  while (!list_is_empty(&pool->idle)) {
    struct seat *seat = take_idle(pool);
    seat->dismissed = true;
    order_wake(orders, seat);
  }
}

void rota__seats_wake(struct seat *chain) {
  while (chain) {
    struct context *context = chain->context;
    chain = chain->next_to_wake;
    uv_sem_post(&context->wakeup);
  }
}

void rota__pool_unlock(struct pool *pool) {
  struct orders orders = {.wake_end = &orders.wake};
  do {
    relay_begin(&pool->lock);
    dispatch(pool, &orders);
  } while (relay_unlock(&pool->lock));

  rota__seats_wake(orders.wake);
  while (orders.start-- > 0)
    rota__thread_start_worker(pool_scheduler(pool));
  if (orders.ask_market)
    rota__market_poke();
  if (orders.kick_monitor)
    rota__monitor_kick();
}

void rota__pool_poke(struct pool *pool) {
  if (!(load_relaxed(&pool->state) & POOL_FORKED) && relay_lock_or_delegate(&pool->lock))
    rota__pool_unlock(pool);
}
