/* Counting rounds, and finding the group or the local queue that has waited for too many. */
#include "runtime/starvation.h"

#include "runtime/pool.h"

#define STARVED_AFTER (10 * MILLISECOND)

/* Work that was stamped with round r and is still there in round r + 2 was certainly queued while
 * other tasks made progress: the progress that began r + 1 may have come before it. */
void rota__starvation_advance(struct starvation *starvation, struct pool *pool, bool progressed,
                              uint64_t now) {
  struct rotation *rotation = &pool->rotation;
  uint64_t round = load_relaxed(&rotation->round);
  if (progressed) {
    starvation->round_began[++round % ROUNDS_REMEMBERED] = now;
    atomic_store(&rotation->round, round);
  }
  uint64_t overdue_before = load_relaxed(&rotation->overdue_before);
  while (overdue_before + 2 <= round &&
         (round - overdue_before >= ROUNDS_REMEMBERED ||
          now - starvation->round_began[(overdue_before + 2) % ROUNDS_REMEMBERED] >= STARVED_AFTER))
    overdue_before++;
  store_relaxed(&rotation->overdue_before, overdue_before);
}

/* Returns whichever of the two has had the same oldest job for longer. */
static struct seat *longer_passed_over(struct seat *best, struct seat *seat, uint64_t round) {
  uint32_t top = deque_top(&seat->deque);
  bool has_job = deque_size(&seat->deque) > 0;
  uintptr_t hidden = rota__fork_stack_size(&seat->forks) ? load_relaxed(&seat->forks.oldest) : 0;
  bool is_same = (has_job && seat->watch.has_job && top == seat->watch.top) ||
                 (hidden && hidden == seat->watch.oldest_hidden);
  seat->watch.has_job = has_job;
  seat->watch.top = top;
  seat->watch.oldest_hidden = hidden;
  if (!is_same) {
    seat->watch.top_round = round;
    return best;
  }
  return best && best->watch.top_round <= seat->watch.top_round ? best : seat;
}

static struct seat *find_overdue_seat(struct pool *pool) {
  uint64_t round = load_relaxed(&pool->rotation.round);
  struct seat *oldest = NULL;
  struct victims victims = seats_victims(&pool->seats);
  for (unsigned i = 0; i < victims.count; i++)
    oldest = longer_passed_over(oldest, victim_at(victims, i), round);
  for (struct list *link = pool->seats.orphans.next; link != &pool->seats.orphans;
       link = link->next)
    oldest = longer_passed_over(oldest, container_of(link, struct seat, orphan_link), round);
  return oldest && oldest->watch.top_round < load_relaxed(&pool->rotation.overdue_before) ? oldest
                                                                                          : NULL;
}

void rota__starvation_flag(struct starvation *starvation, struct pool *pool, bool resumed,
                           uint64_t now) {
  struct seat *overdue = find_overdue_seat(pool);
  atomic_store(&pool->overdue_seat, overdue);
  uint32_t flags = overdue ? SIGNAL_SEAT_TURN : 0;
  if (rota__rotation_has_overdue(&pool->rotation, seats_victims(&pool->seats).count + 1))
    flags |= SIGNAL_GROUP_TURN;

  /* Tasks that run others inline reach no boundary at which to honour the rest. */
  uint32_t signals = load_relaxed(&pool->signals);
  bool unserved = signals & SIGNAL_TURNS || signals >= SIGNAL_READY;
  if (resumed || !unserved)
    starvation->served_at = now;
  if (now - starvation->served_at >= STUCK_AFTER) {
    starvation->served_at = now;
    flags |= SIGNAL_SLICE;
  }
  uint32_t stale = SIGNAL_TURNS | (unserved ? 0 : SIGNAL_SLICE);
  if (signals & stale & ~flags)
    atomic_fetch_and(&pool->signals, ~(stale & ~flags));
  if (flags & ~signals)
    atomic_fetch_or(&pool->signals, flags);
}
