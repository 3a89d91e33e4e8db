/* Choosing what a carrier does next, and switching to it. */
#include "runtime/pool/carrier.h"

#include "policy/counts.h"
#include "policy/settings.h"
#include "runtime/context/depot.h"
#include "runtime/os/float_mode.h"
#include "runtime/pool/search.h"
#include "runtime/pool/slots.h"
#include "runtime/pool/spreading.h"
#include "runtime/pool/suspend.h"

#include <errno.h>
#include <stdlib.h>

/* A spare counts against max_fibers, so a thread keeps only a small part of that. */
enum { MOST_SPARES = 32, FIBERS_PER_SPARE = 1024 };

/* These lie on the stacks of the residents that they stand for. */
struct timeout {
  struct heap_node node;
  struct waiter *waiter;
};

struct deferral {
  struct list link;
  struct fiber *fiber;
  uint64_t until_started; /* for a yield */
};

struct lender {
  struct list link;
  const struct lock_holder *holder;
};

/* With this many residents, their stacks have left the cache by the time that they run again. */
enum { MOST_CACHED_RESIDENTS = 512, USUAL_FRAMES = 1024 };

static inline void prefetch_fiber(const struct carrier *carrier, struct inbox_link *link) {
  if (likely(carrier->residents <= MOST_CACHED_RESIDENTS) || !link)
    return;
  const char *end = (const char *)(linked_fiber(link) + 1);
  for (size_t depth = CACHE_LINE; depth <= sizeof(struct fiber) + USUAL_FRAMES; depth += CACHE_LINE)
    prefetch_for_write(end - depth);
}

/* Spare fibers. */

void rota__carrier_shed_spares(struct carrier *carrier, unsigned kept) {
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

/* The fiber that has just become a spare could not be given away while the thread ran on it. */
static inline void shed_excess_spares(struct carrier *carrier) {
  if (unlikely(carrier->spare_count > carrier->most_spares))
    rota__carrier_shed_spares(carrier, carrier->most_spares / 2);
}

static struct fiber *take_spare(struct carrier *carrier) {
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

/* Residents. */

static void count_residents(struct carrier *carrier, int change) {
  carrier->residents += (unsigned)change;
  carrier->seat->holds += change;
  store_relaxed(&carrier->seat->residents, carrier->residents);
  rota__spreading_count(carrier, change > 0);
}

/* The task takes with it what the seat held for it, since the seat goes on to others. */
static NOINLINE void move_in(struct carrier *carrier, struct resident *task) {
  struct seat *seat = carrier->seat;
  struct group *group = (struct group *)load_relaxed(&seat->working_for);
  *task = (struct resident){.visit = {.group = group, .references = 1}};
  if (group) {
    struct visit *visit = seat->detour.visit.group == group ? &seat->detour.visit : &seat->stay;
    task->visit.has_place = visit->has_place;
    visit->has_place = false;
    group_retain(group, 1);
    atomic_fetch_add(&group->residents, 1);
  }
  if (seat->detour.was_interrupted)
    task->interrupted = &seat->pool->interrupted[seat->detour.from];
  seat->detour.was_interrupted = false;
  rota__search_leave_task(seat);
  carrier->started++;
  count_residents(carrier, 1);
}

enum step rota__carrier_task_ended(struct carrier *carrier) {
  struct resident *task = carrier->task;
  if (load_relaxed(&carrier->seat->runs_resident)) {
    store_relaxed(&carrier->seat->runs_resident, false);
    if (task->interrupted)
      atomic_fetch_sub(task->interrupted, 1);
    if (task->visit.group) {
      atomic_fetch_sub(&task->visit.group->residents, 1);
      rota__visit_move(&task->visit, NULL);
    }
    count_residents(carrier, -1);
  } else {
    carrier->started++;
  }
  return rota__carrier_choose(carrier);
}

/* Timeouts. */

static void show_soonest_timeout(struct carrier *carrier) {
  store_relaxed(&carrier->soonest_timeout,
                carrier->timeouts.soonest ? carrier->timeouts.soonest->time | 1 : 0);
}

void rota__carrier_expire(struct carrier *carrier, uint64_t now) {
  while (heap_soonest_time(&carrier->timeouts) <= now) {
    struct timeout *timeout = container_of(carrier->timeouts.soonest, struct timeout, node);
    enum waiter_phase suspended = WAITER_SUSPENDED;
    rota__heap_remove(&carrier->timeouts, &timeout->node);
    /* Otherwise a waker has the fiber in hand. Through the inbox, as the thread may be resting. */
    if (atomic_compare_exchange_strong(&timeout->waiter->phase, &suspended, WAITER_AWAKE) &&
        ready_send(&carrier->ready, strand_fiber(timeout->waiter->strand)))
      carrier->seat->thread->slot_calls->resume(carrier->seat);
  }
  show_soonest_timeout(carrier);
}

/* Reading the clock costs as much as a switch, so the monitor's stamp rules out far timeouts. */
static inline void collect(struct carrier *carrier) {
  if (unlikely(carrier->timeouts.soonest) &&
      carrier->timeouts.soonest->time <=
          load_relaxed(&carrier->seat->pool->rotation.now) + STUCK_AFTER)
    rota__carrier_expire(carrier, uv_hrtime());
  ready_collect(&carrier->ready);
}

/* Choosing. */

static struct deferral *first_of(const struct list *deferrals) {
  return list_is_empty(deferrals) ? NULL : container_of(deferrals->next, struct deferral, link);
}

static struct fiber *end_deferral(struct carrier *carrier, struct deferral *deferral) {
  list_remove(&deferral->link);
  store_relaxed(&carrier->deferring_count, load_relaxed(&carrier->deferring_count) - 1);
  return deferral->fiber;
}

/* Returns the first yield that is left. */
static struct deferral *end_yields(struct carrier *carrier, uint64_t started) {
  struct deferral *first;
  while ((first = first_of(&carrier->yielded)) && started >= first->until_started)
    ready_add(&carrier->ready, end_deferral(carrier, first));
  return first;
}

enum step rota__carrier_fall_back(struct carrier *carrier, enum step otherwise) {
  collect(carrier);
  (void)end_yields(carrier, UINT64_MAX);
  if (!load_relaxed(&carrier->ready.first) && first_of(&carrier->set_aside))
    ready_add(&carrier->ready, end_deferral(carrier, first_of(&carrier->set_aside)));
  return load_relaxed(&carrier->ready.first) ? STEP_RESUME : otherwise;
}

/* The monitor finds them passed over again two or three ticks later, so this is a third or more. */
static void favour_ready(struct carrier *carrier) {
  store_relaxed(&carrier->is_passed_over, false);
  carrier->favours_ready_until = uv_hrtime() + TICK;
}

/* Whether a ready resident goes before overdue work, and before those that were set aside. */
static bool is_ready_favoured(struct carrier *carrier) {
  if (load_relaxed(&carrier->is_passed_over))
    favour_ready(carrier);
  if (carrier->favours_ready_until && uv_hrtime() >= carrier->favours_ready_until)
    carrier->favours_ready_until = 0;
  return carrier->favours_ready_until && load_relaxed(&carrier->ready.first);
}

/* Where more threads have residents than there are slots, each keeps one for a slice. */
static void share_slot(struct carrier *carrier, uint32_t signals) {
  struct seat *seat = carrier->seat;
  rota__pool_step_aside(seat->pool);
  if (!(signals & SIGNAL_OVER) || load_relaxed(&seat->thread->loans) > 0) {
    if (signals < SIGNAL_READY)
      return;
    uint64_t now = uv_hrtime();
    carrier->slice_ends = carrier->slice_ends ? carrier->slice_ends : now + SLICE;
    if (now < carrier->slice_ends)
      return;
  }
  carrier->slice_ends = 0;
  rota__seat_pass_slot(seat);
}

static enum step start_tasks(struct carrier *carrier) {
  return unlikely(carrier->spreading.is_due) && rota__spreading_judge(carrier) ? STEP_ABSTAIN
                                                                               : STEP_RUN;
}

/* The thread has been lent a CPU for a resident that holds a mutex, so those go first. The pause
 * between two looks lets the others run too, and keeps the cost of a long queue low. */
static NOINLINE void put_holders_first(struct carrier *carrier) {
  if (carrier->choices_until_look > 0) {
    carrier->choices_until_look--;
    return;
  }
  struct ready others = {.last = NULL};
  unsigned holders = 0, count = 0;
  struct inbox_link *link = load_relaxed(&carrier->ready.first);
  store_relaxed(&carrier->ready.first, NULL);
  for (struct inbox_link *next; link; link = next, count++) {
    next = link->next;
    bool is_holder = linked_fiber(link)->strand.mutexes_held > 0;
    ready_add(is_holder ? &carrier->ready : &others, linked_fiber(link));
    holders += is_holder;
  }
  if (count > holders)
    ready_append(&carrier->ready, load_relaxed(&others.first), others.last);
  carrier->choices_until_look = holders + count / 8;
}

static NOINLINE enum step choose_slowly(struct carrier *carrier, uint32_t signals) {
  if (!carrier_has_runnable(carrier))
    return start_tasks(carrier);
  share_slot(carrier, signals);
  ready_collect(&carrier->ready);
  /* A task that was set aside goes before new ones, so a yield does not wait for those. */
  struct deferral *set_aside = first_of(&carrier->set_aside);
  bool has_yielder = end_yields(carrier, set_aside ? UINT64_MAX : carrier->started);
  bool favours_ready = is_ready_favoured(carrier);
  if (signals & SIGNAL_URGENT || (signals & SIGNAL_CATCH_UP && !favours_ready))
    return STEP_CATCH_UP;
  if (set_aside && !favours_ready)
    ready_add_first(&carrier->ready, end_deferral(carrier, set_aside));
  if (load_relaxed(&carrier->seat->thread->loans) > 0)
    put_holders_first(carrier);
  carrier->starts_next = !carrier->starts_next || !load_relaxed(&carrier->ready.first);
  return has_yielder && carrier->starts_next ? start_tasks(carrier) : STEP_RESUME;
}

/* Woken tasks go before new ones, as on threads. */
static inline enum step choose(struct carrier *carrier) {
  collect(carrier);
  uint32_t signals = load_relaxed(&carrier->seat->pool->signals) & ~SIGNAL_FOR_LONG_TASKS;
  if (unlikely(signals | load_relaxed(&carrier->deferring_count) |
               load_relaxed(&carrier->seat->thread->loans)))
    return choose_slowly(carrier, signals);
  return load_relaxed(&carrier->ready.first) ? STEP_RESUME : start_tasks(carrier);
}

enum step rota__carrier_choose(struct carrier *carrier) {
  return choose(carrier);
}

/* Switching. */

static NOINLINE struct fiber *find_fiber_slowly(struct carrier *carrier, enum step step) {
  if (step == STEP_RUN || step == STEP_CATCH_UP) {
    carrier->step = step;
    struct fiber *spare = take_spare(carrier);
    if (spare)
      return spare;
    step = rota__carrier_fall_back(carrier, STEP_REST);
  }
  carrier->step = step;
  return step == STEP_RESUME ? ready_take(&carrier->ready) : NULL;
}

/* Returns the stack on which to take `step`, and makes its strand the thread's. */
static inline struct os_stack *head_for(struct carrier *carrier, enum step step) {
  struct fiber *fiber =
      likely(step == STEP_RESUME) ? ready_take(&carrier->ready) : find_fiber_slowly(carrier, step);
  prefetch_fiber(carrier, load_relaxed(&carrier->ready.first));
  rota__here.strand = fiber ? &fiber->strand : &carrier->seat->thread->strand;
  return fiber ? &fiber->stack : &carrier->own_stack;
}

/* A worker that goes on to a resident does not search next, as others may have counted on. */
static void stop_searching(struct seat *seat) {
  rota__search_leave_task(seat);
  pool_pass_word_on(seat->pool);
}

enum step rota__carrier_run(struct carrier *carrier, enum step step) {
  if (step == STEP_RESUME)
    stop_searching(carrier->seat);
  struct os_stack *stack = head_for(carrier, step);
  if (stack != &carrier->own_stack)
    rota__os_stack_switch(&carrier->own_stack, stack);
  shed_excess_spares(carrier);
  return carrier->step;
}

void rota__carrier_enter_fiber(struct carrier *carrier, struct resident *task) {
  carrier->task = task;
  carrier->seat->forks.records = strand_fiber(rota__here.strand)->fork_records;
  serve(NULL);
  float_mode_set(carrier->seat->pool->float_mode);
}

struct os_stack *rota__carrier_leave_fiber(struct carrier *carrier, enum step step) {
  struct seat *seat = carrier->seat;
  struct fiber *fiber = strand_fiber(rota__here.strand);
  if (load_relaxed(&seat->forks.next))
    (void)rota__fork_stack_put_aside(&seat->forks);
  if (step == STEP_RESUME || step == STEP_ABSTAIN)
    stop_searching(seat);
  store_relaxed(&fiber->thread_id, 0);
  if (likely(fiber->strand.mutexes_held == 0)) {
    fiber->link.next = carrier->spares;
    carrier->spares = &fiber->link;
    carrier->spare_count++;
  } else {
    /* A mutex names its holder by this strand, and its waiters look there and at the thread. So
     * both stay for good, and the thread reports it as it exits. */
    seat->thread->strand.mutexes_held++;
  }
  return head_for(carrier, step);
}

/* What a task keeps across a wait, of the state that lies with its thread. */
struct kept {
  struct frame *frame;
  const struct job_owner *serving;
  struct seat *local;
  int error_number;
  struct saved_mode float_mode;
  struct os_exceptions exceptions;
};

static inline void keep(struct kept *kept, struct carrier *carrier) {
  float_mode_save(&kept->float_mode);
  kept->frame = rota__here.frame;
  kept->serving = rota__here.serving;
  kept->local = rota__here.local;
  kept->error_number = *carrier->errno_address;
  kept->exceptions = *carrier->exceptions;
  *carrier->exceptions = (struct os_exceptions){0};
}

static inline void restore(const struct kept *kept, struct carrier *carrier) {
  rota__here.frame = kept->frame;
  rota__here.serving = kept->serving;
  rota__here.local = kept->local;
  *carrier->errno_address = kept->error_number;
  *carrier->exceptions = kept->exceptions;
  float_mode_restore(&kept->float_mode);
}

static ALWAYS_INLINE void switch_away(struct carrier *carrier, struct fiber *fiber) {
  struct seat *seat = carrier->seat;
  struct resident *task = carrier->task;
  struct kept kept;
  keep(&kept, carrier);
  const void *working_for = load_relaxed(&seat->working_for);
  if (unlikely(!load_relaxed(&seat->runs_resident)))
    move_in(carrier, task);
  store_relaxed(&seat->working_for, seat);
  store_relaxed(&seat->runs_resident, false);

  enum step step = choose(carrier);
  if (step == STEP_RUN && !carrier_has_runnable(carrier) && !seat_has_jobs(seat) &&
      !load_relaxed(&seat->pool->signals) && !pool_may_have_work(seat->pool))
    step = STEP_SPIN;
  struct os_stack *stack = head_for(carrier, step);
  if (likely(stack != &fiber->stack))
    rota__os_stack_switch(&fiber->stack, stack);

  shed_excess_spares(carrier);
  carrier->task = task;
  seat->forks.records = fiber->fork_records;
  store_relaxed(&seat->working_for, working_for);
  store_relaxed(&seat->runs_resident, true);
  counter_add(&seat->resumes, 1);
  restore(&kept, carrier);
}

/* The seat's fork stack and its extra slot are the running task's, so they go with it. */
static NOINLINE void switch_away_from_seat(struct carrier *carrier, struct fiber *fiber) {
  struct seat *seat = carrier->seat;
  if (seat->forks.is_open) {
    seat_stop_hiding(seat);
    seat_announce(seat);
  }
  struct forks_aside forks = rota__fork_stack_put_aside(&seat->forks);
  rota__seat_follow_oversubscription(seat, false);
  switch_away(carrier, fiber);
  rota__seat_follow_oversubscription(seat, fiber->strand.oversubscribed > 0);
  rota__fork_stack_take_back(&seat->forks, &forks);
}

static ALWAYS_INLINE void suspend(struct carrier *carrier, struct fiber *fiber) {
  const struct fork_stack *forks = &carrier->seat->forks;
  if (unlikely(forks->slow_forks || load_relaxed(&forks->next) || fiber->strand.oversubscribed))
    switch_away_from_seat(carrier, fiber);
  else
    switch_away(carrier, fiber);
}

static bool is_lender(const struct waiter *waiter) {
  return waiter->holder && waiter->holder->is_outranked;
}

static NOINLINE void suspend_until(struct carrier *carrier, struct waiter *waiter,
                                   uint64_t deadline) {
  struct timeout timeout = {{.time = deadline}, waiter};
  struct lender lender = {.holder = waiter->holder};
  list_init(&lender.link);
  if (is_lender(waiter))
    list_append(&carrier->lenders, &lender.link);
  if (deadline != NEVER)
    rota__heap_add(&carrier->timeouts, &timeout.node);
  show_soonest_timeout(carrier);
  suspend(carrier, strand_fiber(waiter->strand));
  rota__heap_remove(&carrier->timeouts, &timeout.node);
  show_soonest_timeout(carrier);
  list_remove(&lender.link);
}

bool rota__fiber_park(struct waiter *waiter, uint64_t deadline, struct wait_reason reason) {
  struct carrier *carrier = own_carrier();
  struct strand *strand = waiter->strand;
  if (!waiter_enter(waiter, WAITER_SUSPENDED))
    return true;
  unsigned span = strand_begin_wait(strand, reason, strand_time(strand));
  if (likely(deadline == NEVER && !is_lender(waiter)))
    suspend(carrier, strand_fiber(strand));
  else
    suspend_until(carrier, waiter, deadline);
  strand_end_wait(strand, span);
  return atomic_load(&waiter->phase) == WAITER_WOKEN;
}

static void defer(struct carrier *carrier, struct list *deferrals, struct deferral *deferral) {
  list_append(deferrals, &deferral->link);
  store_relaxed(&carrier->deferring_count, load_relaxed(&carrier->deferring_count) + 1);
}

static void let_others_run(struct carrier *carrier, struct fiber *fiber) {
  unsigned span = strand_begin_wait(&fiber->strand, (struct wait_reason){"slot", NULL},
                                    strand_time(&fiber->strand));
  suspend(carrier, fiber);
  strand_end_wait(&fiber->strand, span);
}

void rota__fiber_yield(struct carrier *carrier, uint64_t starts) {
  struct fiber *fiber = strand_fiber(rota__here.strand);
  struct deferral deferral;
  /* It must not pass those that yielded before it. */
  if (starts == 0 && list_is_empty(&carrier->yielded)) {
    collect(carrier);
    ready_add(&carrier->ready, fiber);
  } else {
    /* A task counts as started when it first waits, or ends. */
    deferral = (struct deferral){
        .fiber = fiber, carrier->started + starts + !load_relaxed(&carrier->seat->runs_resident)};
    defer(carrier, &carrier->yielded, &deferral);
  }
  let_others_run(carrier, fiber);
}

void rota__fiber_give_way(struct carrier *carrier) {
  struct deferral deferral = {.fiber = strand_fiber(rota__here.strand)};
  favour_ready(carrier);
  defer(carrier, &carrier->set_aside, &deferral);
  let_others_run(carrier, deferral.fiber);
}

/* The worker's side. */

void rota__carrier_rest(struct carrier *carrier) {
  struct seat *seat = carrier->seat;
  carrier->slice_ends = 0;
  if (load_relaxed(&carrier->deferring_count) > 0 || !ready_begin_rest(&carrier->ready))
    rota__seat_wake_for_fiber(seat);
  else if (!list_is_empty(&carrier->lenders))
    rota__seat_lend(seat, *container_of(carrier->lenders.next, struct lender, link)->holder);
  else if (rota__spreading_has_too_many(carrier))
    rota__seat_idle_last(seat);
}

void rota__carrier_begin(struct carrier *carrier, struct seat *seat) {
  carrier->seat = seat;
  carrier->errno_address = &errno;
  carrier->exceptions = rota__os_exceptions();
  if (!carrier->exceptions)
    carrier->exceptions = &carrier->no_exceptions;
  carrier->most_spares =
      least(MOST_SPARES, rota__policy_max_fibers(seat->pool->policy) / FIBERS_PER_SPARE);
  list_init(&carrier->yielded);
  list_init(&carrier->set_aside);
  list_init(&carrier->lenders);
  rota__os_stack_adopt(&carrier->own_stack);
  (void)rota__fork_stack_put_aside(&seat->forks);
}

void rota__carrier_end(struct carrier *carrier) {
  carrier->seat->forks.records = carrier->seat->fork_records;
  serve(NULL);
  rota__carrier_shed_spares(carrier, 0);
  rota__depot_empty(carrier->seat->pool->depot);
}
