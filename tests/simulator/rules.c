/* The rules that are checked at every step of every run, beside the pool's own invariants. Two more
 * are where they can be seen: each running task has a slot (load.c), and the monitor never waits
 * for a lock (system.c). */
#include "policy/counts.h"
#include "tests/simulator/scenario.h"

#include <stdio.h>

#define DISPATCH_COST 150
/* How long the monitor may go on believing what is over. */
#define LATELY (250 * MILLISECOND)

static struct team *team_of(const void *pool) {
  for (unsigned i = 0; i < team_count; i++)
    if (teams[i].pool == pool)
      return &teams[i];
  return NULL;
}

/* What the team's threads have done that can justify a slot beyond its share. */
struct excuses {
  unsigned asleep, stuck, with_mutex;
};

static bool was_lately(uint64_t until) {
  return until > kernel.now - LATELY;
}

static struct excuses find_excuses(const struct pool *pool) {
  struct excuses excuses = {0};
  for (unsigned id = 1; id <= kernel.thread_count; id++) {
    const struct sim_thread *thread = kernel.threads[id];
    const struct here *here = thread == kernel.current ? &rota__here : &thread->here;
    bool blocks = thread->state == ASLEEP && thread->unbroken_since;
    excuses.asleep += thread->slept_in == pool && (blocks || was_lately(thread->slept_at));
    if (thread->state == GONE || !here->slot || here->slot->pool != pool)
      continue;
    excuses.stuck += is_really_stuck(thread) || was_lately(thread->stuck_at);
    excuses.with_mutex += here->strand->mutexes_held > 0 || here->strand->thread->loans > 0;
  }
  return excuses;
}

/* A share that shrinks is given up by and by, so this is only for when a slot has been given out.
 */
static void check_share(const struct team *team) {
  const struct slot_counts *counts = &team->pool->counts;
  unsigned allowed = most(counts->share, team->last_share);
  if (counts->held <= allowed)
    return;
  struct excuses excuses = find_excuses(team->pool);
  allowed += excuses.asleep;
  if (!counts->range.automatic)
    allowed = least(allowed, counts->range.max);
  allowed = most(allowed, excuses.stuck + 1);
  unsigned passes = excuses.with_mutex + team->deadlines;
  if (counts->held > (passes ? most(allowed, team->last_held) + passes : allowed))
    fail_run("scheduler %td was given slot %u with a share of %u; %u threads have slept, and %u "
             "are stuck",
             team - teams, counts->held, counts->share, excuses.asleep, excuses.stuck);
}

static void print_pool(const struct pool *pool) {
  const struct slot_counts *counts = &pool->counts;
  const unsigned *seats = counts->seats;
  printf("%11.3f ms, thread %d, scheduler %d: share %u held %u workers %u | active %u napping %u "
         "asleep %u waiting %u locked-out %u yielded %u ready %u | injected %u stuck %u lent %u "
         "crowd %u | state %#x signals %#x\n",
         in_ms(kernel.now - BOOT_TIME), kernel.current->id, (int)pool->id, counts->share,
         counts->held, counts->workers, seats[SEAT_ACTIVE], seats[SEAT_NAPPING], seats[SEAT_ASLEEP],
         seats[SEAT_WAITING], seats[SEAT_LOCKED_OUT], seats[SEAT_YIELDED], seats[SEAT_READY],
         counts->verdict.injected, counts->verdict.stuck, counts->verdict.lent,
         counts->verdict.crowd, pool->state, pool->signals);
}

/* Leaves out the resumptions of fibers, which need no new slot. */
static uint64_t seats_resumed(const struct pool *pool) {
  uint64_t resumed = pool->resumed;
  for (const struct seat *seat = pool->depot ? pool->seats.newest : NULL; seat; seat = seat->older)
    resumed -= seat->counted_resumes;
  return resumed;
}

void __real_rota__pool_check(struct pool *pool);

void REPLACE(rota__pool_check)(struct pool *pool) {
  if (verbosity > 1)
    print_pool(pool);
  __real_rota__pool_check(pool);
  struct team *team = team_of(pool);
  if (team) {
    uint64_t resumed = seats_resumed(pool);
    if (pool->counts.held > team->last_held || resumed != team->last_resumed)
      check_share(team);
    team->last_held = pool->counts.held;
    team->last_share = pool->counts.share;
    team->last_resumed = resumed;
  }
  kernel_charge(DISPATCH_COST);
}

bool __real_rota__spin(struct spin_record *record, spin_poll_fn poll, void *arg);

/* A spin whose argument is the seat is a search for work. */
bool REPLACE(rota__spin)(struct spin_record *record, spin_poll_fn poll, void *arg) {
  struct team *team = rota__here.slot == arg ? team_of(rota__here.slot->pool) : NULL;
  if (team && ++team->searching > 4 + kernel.cpus * 3 / 4)
    fail_run("%u workers search at once", team->searching);
  bool is_done = __real_rota__spin(record, poll, arg);
  if (team)
    team->searching--;
  return is_done;
}
