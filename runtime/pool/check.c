/* The pool's invariants. Only test builds have this file. */
#include "runtime/pool/slots.h"

#include "runtime/context/ready.h"

#include <stdlib.h>

/* Past this, going through the seats at each dispatch would make the tests too slow. */
enum { MOST_SEATS_WALKED = 300 };

static void require(bool holds, const char *invariant) {
  if (!holds) {
    rota__os_print_error(invariant);
    abort();
  }
}

#define REQUIRE(condition) require(condition, "the pool's invariant is broken: " #condition)

static void check_counts(const struct pool *pool) {
  const struct slot_counts *counts = &pool->counts;
  unsigned seats = 0;
  for (size_t state = 0; state < SEAT_STATES; state++) {
    REQUIRE((counts->seats[state] == 0) == list_is_empty(&pool->in_state[state]));
    seats += counts->seats[state];
  }
  REQUIRE(seats == pool->seats.count);
  REQUIRE(counts->share >= counts->range.min && counts->share <= counts->range.max);
  /* Each slot has a thread, and each thread that thinks it has one does, or is displaced. */
  REQUIRE(holders(counts) + counts->starting == counts->held + counts->displaced);
  REQUIRE(atomic_load(&pool->state) / POOL_SEARCHER <= counts->held);
  REQUIRE(counts->starting + counts->in_hook + counts->seats[SEAT_IDLE] <= counts->workers);
  REQUIRE(counts->verdict.stuck <= holders(counts));
  REQUIRE(counts->lenders <= counts->seats[SEAT_LOCKED_OUT]);
  REQUIRE(counts->returning <= counts->seats[SEAT_WAITING] + counts->seats[SEAT_READY]);
  REQUIRE(pool->set_aside <= counts->seats[SEAT_READY]);
}

static void check_nobody_is_forgotten(const struct pool *pool) {
  const struct slot_counts *counts = &pool->counts;
  uint32_t signals = atomic_load(&pool->signals);
  REQUIRE(signals / SIGNAL_READY >= counts->seats[SEAT_READY]);
  if (atomic_load(&pool->state) & POOL_CLOSED) {
    REQUIRE(counts->held == 0 && counts->seats[SEAT_IDLE] == 0 && list_is_empty(&pool->urgent));
    return;
  }
  REQUIRE((bool)(signals & SIGNAL_OVER) == (counts->held > rota__slot_limit(counts)));
  REQUIRE((bool)(signals & SIGNAL_URGENT) == !list_is_empty(&pool->urgent));
  REQUIRE(pool_is_watched(pool) || counts->seats[SEAT_READY] + counts->lenders == 0);
  /* A free slot is kept from a ready task only for a worker that is in its start hook. */
  REQUIRE(counts->seats[SEAT_READY] == 0 || counts->held >= rota__slot_limit(counts) ||
          counts->in_hook > 0);
}

static void check_seats(const struct pool *pool) {
  const struct slot_counts *counts = &pool->counts;
  unsigned workers = counts->starting + counts->in_hook;
  unsigned extra = 0;
  unsigned victims = 0;
  for (enum seat_state state = 0; state < SEAT_STATES; state++) {
    unsigned count = 0;
    LIST_FOR_EACH(link, &pool->in_state[state]) {
      const struct seat *seat = seat_of(link);
      bool is_victim = seat->victim_index != NOT_A_VICTIM;
      REQUIRE(seat_state(seat) == state);
      REQUIRE(!is_victim || victim_at(seats_victims(&pool->seats), seat->victim_index) == seat);
      REQUIRE(!list_is_linked(&seat->orphan_link) || (!is_victim && !state_holds_slot(state)));
      REQUIRE(!heap_node_is_in(&seat->timeout.node) || state == SEAT_WAITING ||
              state == SEAT_LOCKED_OUT);
      REQUIRE(!seat->is_stuck || state_holds_slot(state));
      REQUIRE(!seat->carrier || (seat->is_worker && state != SEAT_VACANT));
      REQUIRE(load_relaxed(&seat->residents) == 0 || (seat->carrier && state != SEAT_LEAVING));
      /* A thread that rests can be reached by its fibers' wakers, and only such a thread. */
      REQUIRE(!seat->carrier || state == SEAT_IDLE || state == SEAT_LOCKED_OUT ||
              !ready_is_resting(seat->thread->ready));
      count++;
      victims += is_victim;
      extra += seat->is_oversubscribed;
      workers += state != SEAT_VACANT && seat->is_worker;
    }
    REQUIRE(count == counts->seats[state]);
  }
  REQUIRE(workers == counts->workers && extra == counts->extra);
  REQUIRE(victims == seats_victims(&pool->seats).count);
}

void rota__pool_check(struct pool *pool) {
  check_counts(pool);
  check_nobody_is_forgotten(pool);
  if (pool->seats.count <= MOST_SEATS_WALKED)
    check_seats(pool);
}
