/* Taking spare fibers from the depot, and giving them back. */
#include "runtime/pool/spares.h"

#include "policy/counts.h"
#include "policy/settings.h"
#include "runtime/context/depot.h"

#include <stdlib.h>

/* A spare counts against max_fibers, so a thread keeps only a small part of that. */
enum { MOST_SPARES = 32, FIBERS_PER_SPARE = 1024 };

void rota__spares_init(struct carrier *carrier) {
  carrier->most_spares =
      least(MOST_SPARES, rota__policy_max_fibers(carrier->seat->pool->policy) / FIBERS_PER_SPARE);
}

struct fiber *rota__spares_take(struct carrier *carrier) {
  if (!carrier->spares) {
    carrier->spares = rota__depot_take(carrier->seat->pool->depot,
                                       1 + least(carrier->most_spares / 2, carrier->residents));
    for (const struct inbox_link *link = carrier->spares; link; link = link->next)
      carrier->spare_count++;
    if (!carrier->spares)
      return NULL;
  }
  struct fiber *fiber = linked_fiber(carrier->spares);
  carrier->spares = fiber->link.next;
  carrier->spare_count--;
  prefetch_fiber(carrier, carrier->spares);
  fiber->strand.thread = carrier->seat->thread;
  store_relaxed(&fiber->thread_id, fiber->strand.thread->os.id);
  return fiber;
}

void rota__spares_shed(struct carrier *carrier, unsigned kept) {
  struct inbox_link *shed = NULL;
  for (; carrier->spare_count > kept; carrier->spare_count--) {
    struct inbox_link *link = carrier->spares;
    struct strand *strand = &linked_fiber(link)->strand;
    carrier->spares = link->next;
    link->next = shed;
    shed = link;
    free((void *)strand->attached);
    strand->attached = NULL;
    strand->attached_capacity = 0;
  }
  struct pool *pool = carrier->seat->pool;
  if (shed && rota__depot_give(pool->depot, shed))
    pool_call_monitor(pool);
}
