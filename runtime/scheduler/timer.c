/* The heaps of timers, and the duty that fires each one's. */
#include "runtime/scheduler/timer.h"

#include "runtime/context/thread.h"
#include "runtime/scheduler/monitor.h"

#include <string.h>

enum { MOST_AT_ONCE = 64 }; /* timers that one run of the duty handles */

/* All zeros is empty. */
struct timers {
  _Alignas(CACHE_LINE) struct lock lock;

  /* Under `lock`. */
  struct heap heap;
  uint64_t checked_by; /* the monitor will look again by then; 0: only if it is called */
  bool has_changed;    /* since the monitor last looked */
  bool is_awaited;     /* the monitor will sleep until the soonest timer, however far off */

  struct inbox requests;

  /* The monitor's. */
  _Alignas(CACHE_LINE) struct duty duty;
  struct inbox_link *backlog; /* of requests */
  uint64_t locked_since;
};

static struct timers all_timers[2][THREAD_SHARDS]; /* by whether they are for background work */
static _Atomic bool has_duties;
static struct lock setting_up;

static void reset_in_child(void) {
  if (atomic_exchange(&has_duties, false))
    memset(all_timers, 0, sizeof all_timers);
}

RESET_IN_CHILD(reset_in_child)

static bool swap_state(struct timer *timer, enum timer_state from, enum timer_state to) {
  return atomic_compare_exchange_strong(&timer->state, &from, to);
}

static struct inbox_link **add_to_chain(struct inbox_link **end, struct timer *timer) {
  *end = &timer->request;
  return &timer->request.next;
}

/* Needs the lock. Returns the chain of timers to fire. */
static struct inbox_link *take_due(struct timers *timers, uint64_t now) {
  struct inbox_link *due;
  struct inbox_link **end = &due;
  if (!timers->backlog)
    timers->backlog = inbox_take_all(&timers->requests);
  for (unsigned i = 0; i < MOST_AT_ONCE && timers->backlog; i++) {
    struct timer *timer = container_of(timers->backlog, struct timer, request);
    timers->backlog = timers->backlog->next;
    if (swap_state(timer, TIMER_REQUESTED, TIMER_ARMED)) {
      rota__heap_add(&timers->heap, &timer->node);
    } else {
      rota__heap_remove(&timers->heap, &timer->node);
      atomic_store(&timer->state, TIMER_IDLE);
      end = add_to_chain(end, timer);
    }
  }
  for (unsigned i = 0; i < MOST_AT_ONCE && heap_soonest_time(&timers->heap) <= now; i++) {
    struct timer *timer = container_of(timers->heap.soonest, struct timer, node);
    rota__heap_remove(&timers->heap, &timer->node);
    /* One that has been cut short fires when its request comes. */
    if (swap_state(timer, TIMER_ARMED, TIMER_IDLE))
      end = add_to_chain(end, timer);
  }
  *end = NULL;
  return due;
}

static uint64_t fire_due(struct duty *duty, uint64_t now) {
  struct timers *timers = container_of(duty, struct timers, duty);
  if (!try_lock(&timers->lock))
    return retry_lock_at(&timers->locked_since, now);
  timers->locked_since = 0;
  struct inbox_link *due = take_due(timers, now);
  /* While timers come and go it looks now and then unasked, so that they need not call it. */
  uint64_t next =
      earlier(heap_soonest_time(&timers->heap), timers->has_changed ? now + LOOK_AGAIN : NEVER);
  timers->checked_by = next == NEVER ? 0 : next;
  timers->is_awaited = !timers->has_changed;
  timers->has_changed = false;
  unlock(&timers->lock);

  for (struct inbox_link *rest; due; due = rest) {
    struct timer *timer = container_of(due, struct timer, request);
    rest = due->next;
    timer->fire(timer);
  }
  return timers->backlog || atomic_load(&timers->requests.newest) ? now : next;
}

static NOINLINE void set_up_duties(void) {
  lock(&setting_up);
  for (size_t i = 0; i < 2 * THREAD_SHARDS && !atomic_load(&has_duties); i++)
    all_timers[i % 2][i / 2].duty = (struct duty){.run = fire_due, .is_timer = true};
  atomic_store(&has_duties, true);
  unlock(&setting_up);
}

void rota__timer_init(struct timer *timer, void (*fire)(struct timer *timer),
                      bool is_for_background) {
  if (unlikely(!atomic_load(&has_duties)))
    set_up_duties();
  *timer = (struct timer){.fire = fire,
                          .timers = &all_timers[is_for_background][this_thread()->shard],
                          .generation = rota__generation};
}

/* Only where no background thread can hold the lock, or the caller is that thread, does it wait. */
static bool lock_if_allowed(struct timers *timers) {
  const struct thread *thread = this_thread();
  bool is_own = timers == &all_timers[true][thread->shard];
  if (thread_is_background(thread) && !is_own)
    return false;
  if (thread->is_monitor || (timers >= all_timers[true] && !thread_is_background(thread)))
    return try_lock(&timers->lock);
  lock(&timers->lock);
  return true;
}

static void request(struct timer *timer) {
  struct timers *timers = timer->timers;
  inbox_push(&timers->requests, &timer->request);
  rota__monitor_call(&timers->duty);
}

static void unlock_and_tell(struct timers *timers, bool calls_monitor) {
  timers->has_changed = true;
  timers->is_awaited &= !calls_monitor;
  unlock(&timers->lock);
  if (calls_monitor)
    rota__monitor_call(&timers->duty);
}

void rota__timer_arm(struct timer *timer, uint64_t deadline) {
  struct timers *timers = timer->timers;
  timer->node.time = deadline;
  if (!lock_if_allowed(timers)) {
    atomic_store(&timer->state, TIMER_REQUESTED);
    request(timer);
    return;
  }
  rota__heap_add(&timers->heap, &timer->node);
  atomic_store(&timer->state, TIMER_ARMED);
  bool is_sooner = !timers->checked_by || deadline < timers->checked_by;
  if (is_sooner)
    timers->checked_by = deadline;
  unlock_and_tell(timers, is_sooner);
}

bool rota__timer_cut_short(struct timer *timer) {
  struct timers *timers = timer->timers;
  /* The heaps of the parent process are gone. */
  if (timer->generation != rota__generation)
    return atomic_exchange(&timer->state, TIMER_IDLE) != TIMER_IDLE;
  if (swap_state(timer, TIMER_REQUESTED, TIMER_CUT_SHORT) ||
      atomic_load(&timer->state) != TIMER_ARMED)
    return false;
  if (!lock_if_allowed(timers)) {
    if (swap_state(timer, TIMER_ARMED, TIMER_CUT_SHORT))
      request(timer);
    return false;
  }
  bool was_armed = swap_state(timer, TIMER_ARMED, TIMER_IDLE);
  /* So that an idle process is not woken later for nothing. */
  bool was_awaited = was_armed && timers->is_awaited && timers->heap.soonest == &timer->node;
  if (was_armed)
    rota__heap_remove(&timers->heap, &timer->node);
  unlock_and_tell(timers, was_awaited);
  return was_armed;
}
