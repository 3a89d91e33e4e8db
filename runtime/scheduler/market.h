/* The market divides the CPUs among the schedulers that are in use.
 *
 * A scheduler may always use its minimum without asking. It asks when work finds no slot and its
 * share is below its maximum, and it reports a fall in demand only while somebody else is short.
 * So a lone scheduler asks once, gets its maximum, and is not heard from again. */
#ifndef ROTA_RUNTIME_SCHEDULER_MARKET_H
#define ROTA_RUNTIME_SCHEDULER_MARKET_H

#include "runtime/pool/pool.h"

/* A scheduler as the market knows it. While it has joined, it retains its pool. */
struct market_entry {
  struct pool *pool;            /* fixed */
  _Atomic uint64_t concurrency; /* the policy's present maximum, and in the high half its minimum */
  struct inbox_link arrival;    /* belongs to whoever sets `has_joined` */

  /* Under the market's lock. */
  struct list link;
  struct share_claim claim;
};

void rota__market_entry_init(struct market_entry *entry, struct pool *pool);

static inline void market_set_concurrency(struct market_entry *entry, unsigned min, unsigned max) {
  atomic_store(&entry->concurrency, (uint64_t)min << 32 | max);
}

/* The policy with its present concurrency. */
rota_policy rota__market_policy(const struct market_entry *entry);

/* None of these waits. A background thread must not call the last three, which take the lock. */

void rota__market_join(struct market_entry *entry);
/* For a scheduler that has ended. Returns false if the market is locked. */
bool rota__market_leave(struct market_entry *entry);
/* Has the CPUs divided afresh, now or by the lock's holder. */
void rota__market_divide(void);
/* The same, unless that was done within half a tick. The monitor only. */
void rota__market_refresh(uint64_t now);

#endif
