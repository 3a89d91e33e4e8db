/* The list of schedulers in use, and turning their demands into shares. */
#include "runtime/scheduler/market.h"

#include "policy/counts.h"
#include "runtime/scheduler/machine.h"

static struct market {
  struct lock lock; /* whose job is to divide */
  struct inbox arrivals;
  struct list entries;   /* under `lock` */
  uint64_t refreshed_at; /* the monitor's alone */
} market = {.entries = {&market.entries, &market.entries}};

static void reset_in_child(void) {
  market = (struct market){.entries = {&market.entries, &market.entries}};
}

RESET_IN_CHILD(reset_in_child)

void rota__market_entry_init(struct market_entry *entry, struct pool *pool) {
  *entry = (struct market_entry){.pool = pool, .claim.rank = pool->rank};
  list_init(&entry->link);
  market_set_concurrency(entry, pool->policy->min_concurrency, pool->policy->max_concurrency);
}

rota_policy rota__market_policy(const struct market_entry *entry) {
  rota_policy policy = *entry->pool->policy;
  uint64_t concurrency = atomic_load(&entry->concurrency);
  policy.min_concurrency = (uint32_t)(concurrency >> 32);
  policy.max_concurrency = (uint32_t)concurrency;
  return policy;
}

void rota__market_join(struct market_entry *entry) {
  if (atomic_exchange(&entry->pool->market.has_joined, true))
    return;
  pool_retain(entry->pool);
  inbox_push(&market.arrivals, &entry->arrival);
}

static void admit_arrivals(void) {
  for (struct inbox_link *link = inbox_take_all(&market.arrivals); link; link = link->next)
    list_append(&market.entries, &container_of(link, struct market_entry, arrival)->link);
}

static bool is_in_use(const struct pool *pool) {
  return atomic_load(&pool->market.demand) > 0 || load_relaxed(&pool->shown.held) > 0;
}

/* Dispatch declares a demand and then reads `has_joined`; this does the reverse. */
static void drop(struct market_entry *entry) {
  struct pool *pool = entry->pool;
  list_remove(&entry->link);
  atomic_store(&pool->market.share, 0);
  atomic_store(&pool->market.counted, 0);
  atomic_store(&pool->market.others, 0);
  atomic_store(&pool->market.is_contended, false);
  atomic_store(&pool->market.is_outranked, false);
  atomic_store(&pool->market.has_joined, false);
  rota__pool_poke(pool);
  pool_unretain(pool);
}

/* The last one stays, with its share. Returns how many are left. */
static size_t drop_idle(void) {
  size_t left = 0;
  for (struct list *link = market.entries.next, *next; link != &market.entries; link = next) {
    struct market_entry *entry = container_of(link, struct market_entry, link);
    next = link->next;
    bool is_last = left == 0 && next == &market.entries;
    if (atomic_load(&entry->pool->state) & POOL_CLOSED || (!is_last && !is_in_use(entry->pool)))
      drop(entry);
    else
      left++;
  }
  return left;
}

static struct share_claim *gather_claims(bool is_alone) {
  struct share_claim *claims;
  struct share_claim **end = &claims;
  LIST_FOR_EACH(link, &market.entries) {
    struct market_entry *entry = container_of(link, struct market_entry, link);
    rota_policy policy = rota__market_policy(entry);
    entry->claim.range = rota__machine_slot_range(&policy);
    entry->claim.demand =
        is_alone ? entry->claim.range.max : atomic_load(&entry->pool->market.demand);
    *end = &entry->claim;
    end = &entry->claim.next;
  }
  *end = NULL;
  return claims;
}

static void divide(void) {
  admit_arrivals();
  bool is_alone = drop_idle() == 1;
  struct share_claim *claims = gather_claims(is_alone);
  rota__shares_divide(claims, rota__machine_cpus());

  bool is_contended = false;
  int top_rank = ROTA_PRIORITY_IDLE;
  unsigned in_use = 0;
  for (const struct share_claim *claim = claims; claim; claim = claim->next) {
    is_contended |= claim->slots < least(claim->demand, claim->range.max);
    in_use += least(claim->slots, claim->demand);
    if (claim->demand > 0 && claim->rank > top_rank)
      top_rank = claim->rank;
  }
  for (struct share_claim *claim = claims; claim; claim = claim->next) {
    struct pool *pool = container_of(claim, struct market_entry, claim)->pool;
    unsigned others = in_use - least(claim->slots, claim->demand);
    bool has_news = !atomic_exchange(&pool->market.others, others) && others;
    store_relaxed(&pool->market.is_outranked,
                  claim->cpus == 0 && claim->rank < top_rank && claim->rank < ROTA_PRIORITY_NORMAL);
    atomic_store(&pool->market.counted, claim->demand);
    has_news |= atomic_exchange(&pool->market.share, claim->slots) != claim->slots;
    has_news |= atomic_exchange(&pool->market.is_contended, is_contended) != is_contended;
    /* A demand that changed meanwhile was judged against the old count. */
    if (has_news || (!is_alone && atomic_load(&pool->market.demand) != claim->demand))
      rota__pool_poke(pool);
  }
}

bool rota__market_leave(struct market_entry *entry) {
  if (!atomic_load(&entry->pool->market.has_joined))
    return true;
  if (!try_lock(&market.lock))
    return false;
  admit_arrivals();
  if (list_is_linked(&entry->link))
    drop(entry);
  while (!unlock_unless_requested(&market.lock))
    divide();
  return true;
}

void rota__market_divide(void) {
  if (lock_or_request(&market.lock)) {
    do
      divide();
    while (!unlock_unless_requested(&market.lock));
  }
}

void rota__market_refresh(uint64_t now) {
  if (now - market.refreshed_at < TICK / 2)
    return;
  market.refreshed_at = now;
  rota__market_divide();
}
