/* Finding the overdue groups, local queues and woken tasks. */
#include "runtime/pool/overdue.h"

#include "runtime/pool/slots.h"

/* The oldest orphans are the ones that starve, and a tick's work has a bound. */
enum { MOST_ORPHANS_CHECKED = 256 };

/* Seats that get no service fill the list from the front, and the others from the back. */
struct overdue_seats {
  struct seat *seats[MOST_OVERDUE_SEATS];
  unsigned unserved, catching_up;
};

/* Notes for how long the seat's oldest job has been the same one. */
static void age_oldest_job(struct seat *seat, uint64_t now) {
  struct seat_watch *watch = &seat->watch;
  uint32_t top = deque_top(&seat->deque);
  bool has_job = deque_size(&seat->deque) > 0;
  uintptr_t hidden = rota__fork_stack_size(&seat->forks) ? load_relaxed(&seat->forks.oldest) : 0;
  if (!(has_job && watch->has_job && top == watch->top) &&
      !(hidden && hidden == watch->oldest_hidden))
    watch->waiting_since = now;
  watch->is_behind &= has_job && (int32_t)(watch->behind_until - top) > 0;
  watch->has_job = has_job;
  watch->top = top;
  watch->oldest_hidden = hidden;
}

static void check_seat(struct overdue_seats *overdue, struct seat *seat, uint64_t now) {
  struct seat_watch *watch = &seat->watch;
  age_oldest_job(seat, now);
  if (watch->waiting_since < load_relaxed(&seat->pool->rotation.overdue_before)) {
    watch->is_behind = true;
    watch->behind_until = watch->top + deque_size(&seat->deque);
    if (overdue->unserved < MOST_OVERDUE_SEATS)
      overdue->seats[overdue->unserved++] = seat;
  } else if (watch->is_behind && overdue->unserved + overdue->catching_up < MOST_OVERDUE_SEATS) {
    overdue->seats[MOST_OVERDUE_SEATS - ++overdue->catching_up] = seat;
  }
}

static bool is_task(const struct job *job) {
  return !job_is_fork(job);
}

/* Returns whether any seat is overdue. `has_task`: not only for forks. */
static bool list_overdue_seats(struct pool *pool, uint64_t now, bool *has_task) {
  struct overdue_seats overdue = {0};
  struct victims victims = seats_victims(&pool->seats);
  for (unsigned i = victims.count; i > 0; i--) {
    struct seat *victim = victim_at(victims, i - 1);
    check_seat(&overdue, victim, now);
    (void)rota__seats_age(&pool->seats, victim);
  }
  struct list *orphans = &pool->seats.orphans;
  struct list *link = orphans->next;
  for (unsigned i = 0; i < MOST_ORPHANS_CHECKED && link != orphans; i++) {
    struct seat *orphan = container_of(link, struct seat, orphan_link);
    link = link->next;
    check_seat(&overdue, orphan, now);
    if (!seat_has_jobs(orphan))
      rota__seats_forget_orphan(&pool->seats, orphan);
  }
  for (size_t i = 0; i < MOST_OVERDUE_SEATS; i++) {
    struct seat *seat = overdue.seats[i];
    atomic_store(&pool->overdue_seats[i], seat);
    *has_task = *has_task || (seat && rota__deque_may_have(&seat->deque, is_task));
  }
  return overdue.unserved + overdue.catching_up > 0;
}

uint32_t rota__overdue_flag(struct pool *pool, struct fairness *fairness,
                            struct fairness_facts facts, bool has_moved) {
  store_relaxed(&pool->rotation.overdue_before,
                rota__fairness_overdue_before(fairness, facts.now, has_moved));
  bool has_local_task = false;
  uint32_t overdue = 0;
  if (list_overdue_seats(pool, facts.now, &has_local_task))
    overdue |= SIGNAL_OVERDUE(BACKLOG_LOCAL);
  if (rota__rotation_has_overdue(&pool->rotation, pool->counts.held + 1))
    overdue |= SIGNAL_OVERDUE(BACKLOG_GROUPS);

  /* A fork is part of a task that is running already, so it is worth no thread of its own. */
  uint32_t room_for = overdue & ~(has_local_task ? 0 : SIGNAL_OVERDUE(BACKLOG_LOCAL));
  for (enum backlog backlog = 0; backlog < BACKLOGS; backlog++)
    if (!rota__fairness_affords_thread(fairness, backlog, atomic_load(&pool->interrupted[backlog]),
                                       facts.slots, facts.now))
      room_for &= ~SIGNAL_OVERDUE(backlog);
  if (pool->set_aside > 0 || atomic_load(&pool->fibers_set_aside) > 0)
    overdue = room_for;

  facts.has_overdue = overdue;
  uint32_t flags = rota__fairness_catches_up(fairness, &facts) ? overdue : 0;
  if (flags & room_for || rota__slots_ready_is_overdue(pool))
    flags |= SIGNAL_GIVE_WAY;
  (void)pool_take_signal(pool, (SIGNAL_CATCH_UP | SIGNAL_GIVE_WAY) & ~flags);
  if (flags & ~load_relaxed(&pool->signals))
    atomic_fetch_or(&pool->signals, flags);
  return room_for;
}
