/* A carrier's spare fibers, on which it starts tasks. It trades them with the depot in batches. */
#ifndef ROTA_RUNTIME_POOL_SPARES_H
#define ROTA_RUNTIME_POOL_SPARES_H

#include "runtime/pool/carrier.h"

void rota__spares_init(struct carrier *carrier);

/* Returns NULL if the depot has no fiber to give either. */
struct fiber *rota__spares_take(struct carrier *carrier);

static inline void spares_add(struct carrier *carrier, struct fiber *fiber) {
  fiber->link.next = carrier->spares;
  carrier->spares = &fiber->link;
  carrier->spare_count++;
}

/* Gives the depot all but `kept`. */
void rota__spares_shed(struct carrier *carrier, unsigned kept);

/* The fiber that has just become a spare could not be given away while the thread ran on it. */
static inline void spares_shed_excess(struct carrier *carrier) {
  if (unlikely(carrier->spare_count > carrier->most_spares))
    rota__spares_shed(carrier, carrier->most_spares / 2);
}

/* With this many residents, their stacks have left the cache by the time that they run again. */
enum { MOST_CACHED_RESIDENTS = 512, USUAL_FRAMES = 1024 };

static inline void prefetch_fiber(const struct carrier *carrier, struct inbox_link *link) {
  if (likely(carrier->residents <= MOST_CACHED_RESIDENTS) || !link)
    return;
  const char *end = (const char *)(linked_fiber(link) + 1);
  for (size_t depth = CACHE_LINE; depth <= sizeof(struct fiber) + USUAL_FRAMES; depth += CACHE_LINE)
    prefetch_for_write(end - depth);
}

#endif
