/* The list of schedulers in use, and turning their demands into shares. */
#include "runtime/market.h"

#include "runtime/monitor.h"
#include "runtime/os/forks.h"
#include "runtime/process.h"

#include <pthread.h>

static struct market {
  struct relay lock;      /* whose job is to divide */
  _Atomic bool contended; /* written under `lock` */
  _Atomic(rota_scheduler *) first;
} market = {.lock.mutex = PTHREAD_MUTEX_INITIALIZER};

static void reset_in_child(void) {
  market = (struct market){.lock.mutex = PTHREAD_MUTEX_INITIALIZER};
}

AT_FORK(NULL, NULL, reset_in_child)

bool rota__market_enlist(rota_scheduler *scheduler) {
  if (atomic_exchange(&scheduler->enlisted, true))
    return false;
  rota_scheduler *first = atomic_load(&market.first);
  do
    atomic_store(&scheduler->next_enlisted, first);
  while (!atomic_compare_exchange_weak(&market.first, &first, scheduler));
  return true;
}

rota_scheduler *rota__market_first(void) {
  return atomic_load(&market.first);
}

void rota__market_remove(rota_scheduler *scheduler, rota_scheduler *previous) {
  _Atomic(rota_scheduler *) *link = previous ? &previous->next_enlisted : &market.first;
  rota_scheduler *next = atomic_load(&scheduler->next_enlisted);
  for (rota_scheduler *found = scheduler; !atomic_compare_exchange_strong(link, &found, next);
       found = scheduler)
    link = &found->next_enlisted;
  atomic_store(&scheduler->pool.counted, 0);
  (void)rota__market_grant(&scheduler->pool, 0);
}

bool rota__market_is_contended(void) {
  return atomic_load(&market.contended);
}

bool rota__market_grant(struct pool *pool, unsigned slots) {
  if (slots < pool->range.min)
    slots = pool->range.min;
  if (slots > pool->range.max)
    slots = pool->range.max;
  if (slots == load_relaxed(&pool->share))
    return false;
  atomic_store(&pool->share, slots);
  return true;
}

static void divide(void) {
  rota_scheduler *first = rota__market_first();
  if (!first)
    return;
  bool alone = !atomic_load(&first->next_enlisted);
  for (rota_scheduler *scheduler = first, *next; scheduler; scheduler = next) {
    struct pool *pool = &scheduler->pool;
    next = atomic_load(&scheduler->next_enlisted);
    scheduler->claim.next = next ? &next->claim : NULL;
    scheduler->claim.range = pool->range;
    scheduler->claim.demand = alone ? pool->range.max : atomic_load(&pool->demand);
  }
  rota__shares_divide(&first->claim, rota__machine.cpus);

  bool contended = false;
  int top_rank = ROTA_PRIORITY_IDLE;
  for (const struct share_claim *claim = &first->claim; claim; claim = claim->next) {
    contended |= claim->slots < claim->demand && claim->slots < claim->range.max;
    if (claim->demand > 0 && claim->rank > top_rank)
      top_rank = claim->rank;
  }
  atomic_store(&market.contended, contended);
  for (struct share_claim *claim = &first->claim; claim; claim = claim->next) {
    struct pool *pool = &container_of(claim, rota_scheduler, claim)->pool;
    atomic_store(&pool->counted, claim->demand);
    store_relaxed(&pool->outranked,
                  claim->cpus == 0 && claim->rank < top_rank && claim->rank < ROTA_PRIORITY_NORMAL);
    /* A demand that changed meanwhile was judged against the old count. */
    bool stale = !alone && atomic_load(&pool->demand) != claim->demand;
    if (rota__market_grant(pool, claim->slots) || stale)
      rota__pool_poke(pool);
  }
}

void rota__market_lock(void) {
  uv_mutex_lock(&market.lock.mutex);
}

bool rota__market_try_lock(void) {
  return relay_try_lock(&market.lock);
}

void rota__market_unlock(void) {
  do {
    relay_begin(&market.lock);
    divide();
  } while (relay_unlock(&market.lock));
}

void rota__market_poke(void) {
  /* The threads that it woke would preempt a background thread while it held the lock. */
  if (rota__this_context.is_background)
    rota__monitor_kick();
  else if (relay_lock_or_delegate(&market.lock))
    rota__market_unlock();
}
