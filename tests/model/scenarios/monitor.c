/* The monitor with no scheduler: its duties, its chores and timers, and its start and stop. */
#include "runtime/scheduler/monitor.h"
#include "runtime/context/thread.h"
#include "runtime/scheduler/runtime.h"
#include "runtime/scheduler/timer.h"
#include "tests/model/scenarios/stage.h"

static struct latch answered[2];
static _Atomic unsigned asked[2]; /* relaxed: only the call orders these */
static unsigned callers[2] = {0, 1};

static uint64_t answer(struct duty *duty, uint64_t now) {
  (void)duty;
  (void)now;
  for (unsigned i = 0; i < 2; i++)
    if (load_relaxed(&asked[i]) > answered[i].count)
      model_signal(&answered[i]);
  return NEVER;
}

static struct duty answering = {.run = answer};

static void ask_twice(void *caller) {
  unsigned i = *(unsigned *)caller;
  for (unsigned round = 1; round <= 2; round++) {
    CHECK(rota__runtime_enter() == 0);
    store_relaxed(&asked[i], round);
    rota__monitor_call(&answering);
    model_await(&answered[i], round);
    rota__runtime_leave();
  }
}

SCENARIO(monitor_misses_no_call, 800) {
  unsigned other = model_spawn(ask_twice, &callers[1]);
  ask_twice(&callers[0]);
  model_join(other);
  stage_shut_down();
}

SCENARIO(monitor_is_not_stopped_under_a_user, 500) {
  CHECK(rota__runtime_enter() == 0);
  rota__runtime_leave();
  unsigned user = model_spawn(ask_twice, &callers[0]);
  for (unsigned i = 0; i < 2; i++)
    rota__runtime_stop_if_unused(0);
  model_join(user);
  stage_shut_down();
}

static struct errand {
  struct chore chore;
  struct item *item;
  unsigned failures;
} errands[2];

static void try_errand(struct chore *chore) {
  struct errand *errand = container_of(chore, struct errand, chore);
  if (errand->failures-- > 0)
    rota__retry_later(chore, try_errand);
  else
    item_use(errand->item);
}

static void post_errand(void *arg) {
  struct errand *errand = arg;
  *errand = (struct errand){.item = item_make(), .failures = model_choose(2)};
  rota__retry_later(&errand->chore, try_errand);
  rota__runtime_stop_if_unused(0);
}

SCENARIO(monitor_stays_for_a_chore, 200) {
  model_allow_idle(4 * QUICK_TICK);
  unsigned other = model_spawn(post_errand, &errands[1]);
  post_errand(&errands[0]);
  model_await(&items_used, 2);
  model_join(other);
  stage_shut_down();
}

/* Timers. */

struct alarm {
  struct timer timer;
  struct item *item;
  uint64_t earliest;
};

static void ring(struct timer *timer) {
  struct alarm *alarm = container_of(timer, struct alarm, timer);
  CHECK(uv_hrtime() >= alarm->earliest);
  item_use(alarm->item);
}

/* That decides which heaps it may lock. */
static void choose_rank(void) {
  this_thread()->rank = model_choose(2) ? ROTA_PRIORITY_NORMAL : ROTA_PRIORITY_LOW;
}

static void arm(struct alarm *alarm, uint64_t delay, bool may_be_cut) {
  uint64_t deadline = uv_hrtime() + delay;
  alarm->item = item_make();
  alarm->earliest = may_be_cut ? 0 : deadline;
  rota__timer_init(&alarm->timer, ring, model_choose(2));
  rota__timer_arm(&alarm->timer, deadline);
}

static void cut_short(void *arg) {
  struct alarm *alarm = arg;
  choose_rank();
  if (rota__timer_cut_short(&alarm->timer))
    item_use(alarm->item);
}

static void open_timers(uint64_t idle) {
  CHECK(rota__runtime_enter() == 0);
  choose_rank();
  model_allow_idle(idle + BUSY_LOCK_ALLOWANCE);
}

static void close_timers(void) {
  rota__runtime_leave();
  stage_shut_down();
}

SCENARIO(timer_that_is_cut_short_fires_at_once_or_never, 800) {
  struct alarm alarms[2];
  unsigned cutters[2];
  open_timers(0);
  for (unsigned i = 0; i < 2; i++) {
    arm(&alarms[i], model_choose(2) ? SECOND : model_choose(400) * MICROSECOND, true);
    cutters[i] = model_spawn(cut_short, &alarms[i]);
  }
  model_await(&items_used, 2);
  for (unsigned i = 0; i < 2; i++)
    model_join(cutters[i]);
  close_timers();
}

SCENARIO(timer_is_on_time_whatever_the_monitor_was_waiting_for, 500) {
  struct alarm alarms[3];
  open_timers(2 * MILLISECOND);
  arm(&alarms[0], SECOND, true);
  for (unsigned round = 1; round <= 2; round++) {
    arm(&alarms[round], model_choose(1000) * MICROSECOND, false);
    model_await(&items_used, round);
  }
  cut_short(&alarms[0]);
  model_await(&items_used, 3);
  close_timers();
}
