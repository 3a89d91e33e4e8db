/* Tasks that do a bit of everything, for long enough that the monitor finds overdue work, sleepers
 * and stuck tasks. Idle time is allowed, so this is a search for races and broken invariants. */
#include "runtime/os/os.h"
#include "tests/model/scenarios/stage.h"

static rota_group *group;
static rota_mutex mutex;
static unsigned locked_steps; /* plain: under the mutex */

static void take_time(void) {
  uint64_t time = model_choose(16) ? model_choose(15) * MILLISECOND : STUCK_AFTER + TICK;
  if (model_choose(2))
    model_sleep(time);
  else
    for (uint64_t end = uv_hrtime() + time; uv_hrtime() < end;)
      rota__os_doze(later(time / 4, TICK));
}

static int use_slowly(void *item) {
  take_time();
  return item_task(item);
}

static void spawn_and_wait(void) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (unsigned i = 0; i < 3; i++)
    rota_scope_spawn(&scope, use_slowly, item_make());
  CHECK(rota_scope_wait(&scope) == 0);
}

static void hold_the_mutex(void) {
  CHECK(rota_mutex_lock(&mutex) == 0);
  locked_steps++;
  if (model_choose(2))
    rota_sleep(1);
  take_time();
  CHECK(rota_mutex_unlock(&mutex) == 0);
}

static void oversubscribe(void) {
  CHECK(rota_oversubscribe_begin() == 0);
  take_time();
  CHECK(rota_oversubscribe_end() == 0);
}

static void fork_two(void) {
  CHECK(rota_invoke(use_slowly, item_make(), use_slowly, item_make()) == 0);
}

static void start_a_task(void) {
  CHECK(rota_task_start(NULL, use_slowly, item_make(), NULL) == 0);
}

static void read_stats(void) {
  rota_stats stats;
  CHECK(rota_scheduler_stats(scheduler, &stats) == 0);
}

static void act_twice(void *item) {
  static void (*const acts[])(void) = {take_time, spawn_and_wait, hold_the_mutex, oversubscribe,
                                       fork_two,  start_a_task,   read_stats,     rota_yield};
  for (unsigned i = 0; i < 2; i++)
    acts[model_choose(sizeof acts / sizeof *acts)]();
  item_use(item);
}

SCENARIO_ON_BOTH_KINDS(mix_of_tasks_on_two_schedulers_keeps_every_invariant, 40) {
  rota_scheduler *other;
  rota_policy policy = {.max_threads = 3,
                        .priority = ROTA_PRIORITY_LOW,
                        .kind = stage_kind == ROTA_FIBERS && model_choose(2) ? ROTA_FIBERS
                                                                             : ROTA_THREADS};
  model_allow_idle(10 * SECOND);
  stage_open_with(
      (rota_policy){.max_concurrency = model_choose(3), .max_threads = 4, .retire_after_ms = 30});
  CHECK(rota_scheduler_create(&other, &policy) == 0);
  rota_group_options options = {.max_concurrency = model_choose(2)};
  CHECK(rota_scheduler_create_group(scheduler, &group, &options) == 0);
  for (unsigned i = 0; i < 2; i++) {
    stage_schedule(act_twice, item_make());
    CHECK(rota_group_schedule(group, act_twice, item_make()) == 0);
    CHECK(rota_scheduler_schedule(other, act_twice, item_make()) == 0);
  }
  CHECK(rota_group_release(group) == 0);
  CHECK(rota_scheduler_attach(scheduler) >= 0);
  act_twice(item_make());
  CHECK(rota_current_detach() >= 0);
  /* Its tasks read the stats of `scheduler`. */
  rota_event *ended;
  CHECK(rota_event_create(&ended) == 0);
  CHECK(rota_scheduler_register_shutdown_event(other, ended) == 0);
  CHECK(rota_scheduler_release(other) == 0);
  CHECK(rota_event_wait(ended, ROTA_FOREVER) == 0);
  rota_event_release(ended);
  CHECK(rota_scheduler_release(scheduler) >= 0);
  CHECK(rota_shutdown(ROTA_FOREVER) == 0);
  items_check_all_used();
}
