/* Workers that have no slot but are not asleep: searchers whose slot was taken, and workers in
 * their start hook. Each scenario ends by checking that the pool's counts have come back to 0. */
#include "runtime/scheduler/scheduler.h"
#include "tests/model/scenarios/stage.h"

#define RETRY_ALLOWANCE (50 * MILLISECOND) /* for two refused threads */

static struct latch hooks_entered, hooks_released, arrived;

static void start_quickly(void *arg) {
  (void)arg;
  model_yield();
}

static void hold_all_but_the_first(void *arg) {
  (void)arg;
  if (model_signal(&hooks_entered) > 1)
    model_await(&hooks_released, 1);
}

static rota_fn hook_or_none(void) {
  return model_choose(2) ? start_quickly : NULL;
}

/* Returns how many threads the scheduler has had. */
static uint64_t close_and_count_threads(void) {
  struct pool *pool = &scheduler->pool;
  const struct slot_counts *counts = &pool->counts;
  pool_retain(pool);
  stage_close();
  CHECK(counts->displaced == 0 && counts->in_hook == 0 &&
        atomic_load(&pool->state) < POOL_SEARCHER);
  CHECK(counts->held == 0 && counts->workers == 0 && counts->starting == 0);
  uint64_t started = atomic_load(&scheduler->threads.started);
  pool_unretain(pool);
  return started;
}

/* The caller's invoke takes the slot of a worker that is starting or searching. */
SCENARIO_ON_BOTH_KINDS(worker_whose_slot_was_taken_gets_the_next_one, 300) {
  stage_open_with((rota_policy){.max_concurrency = 1, .on_thread_start = hook_or_none()});
  CHECK(rota_scheduler_attach(scheduler) >= 0);
  for (unsigned round = 1; round <= 2; round++) {
    stage_schedule(item_use, item_make());
    CHECK(rota_invoke(item_task, item_make(), item_task, item_make()) == 0);
    model_await(&items_used, 3 * round);
  }
  CHECK(rota_current_detach() >= 0);
  CHECK(close_and_count_threads() == 1);
}

/* Holds its slot until another task has one too. */
static void meet(void *arg) {
  (void)arg;
  model_signal(&arrived);
  model_await(&arrived, 2);
}

SCENARIO_ON_BOTH_KINDS(worker_with_a_hook_joins_a_busy_one, 200) {
  stage_open_with((rota_policy){.max_concurrency = 2, .on_thread_start = start_quickly});
  stage_schedule(meet, NULL);
  stage_schedule(meet, NULL);
  model_await(&arrived, 2);
  CHECK(close_and_count_threads() == 2);
}

static void hold_until_a_second_hook_runs(void *arg) {
  (void)arg;
  stage_schedule(item_use, item_make());
  model_await(&hooks_entered, 2);
}

static void release_hooks_once_closed(void *arg) {
  (void)arg;
  while (!(atomic_load(&scheduler->pool.state) & POOL_CLOSED))
    model_sleep(MILLISECOND);
  model_signal(&hooks_released);
}

SCENARIO_ON_BOTH_KINDS(worker_in_its_hook_holds_up_neither_work_nor_the_close, 200) {
  stage_open_with((rota_policy){.max_concurrency = 2, .on_thread_start = hold_all_but_the_first});
  stage_run(hold_until_a_second_hook_runs);
  for (unsigned round = 1; round <= 2; round++) {
    model_await(&items_used, round);
    stage_schedule(item_use, item_make());
  }
  model_await(&items_used, 3);
  model_allow_idle(SHUTDOWN_ALLOWANCE);
  pool_retain(&scheduler->pool);
  unsigned releaser = model_spawn(release_hooks_once_closed, NULL);
  CHECK(close_and_count_threads() == 2);
  model_join(releaser);
  pool_unretain(&scheduler->pool);
}

static bool queued_task_has_run;

static void note_run(void *arg) {
  (void)arg;
  queued_task_has_run = true;
}

static void yield_to_a_queued_task(void *arg) {
  (void)arg;
  stage_schedule(note_run, NULL);
  rota_yield();
  CHECK(queued_task_has_run);
}

SCENARIO(worker_with_a_hook_starts_the_task_that_a_yield_is_for, 150) {
  stage_open_with((rota_policy){.max_concurrency = 1, .on_thread_start = start_quickly});
  stage_run(yield_to_a_queued_task);
  CHECK(close_and_count_threads() == 2);
}

static void yield_while_a_hook_waits(void *arg) {
  (void)arg;
  stage_schedule(item_use, item_make());
  model_allow_idle(STUCK_AFTER + pause_after(STUCK_AFTER) + TICK);
  rota_yield();
  model_signal(&hooks_released);
}

SCENARIO(worker_stuck_in_its_hook_does_not_keep_a_yielder, 50) {
  stage_open_with((rota_policy){.max_concurrency = 1, .on_thread_start = hold_all_but_the_first});
  stage_run(yield_while_a_hook_waits);
  CHECK(close_and_count_threads() == 2);
}

static void change_concurrency(void *arg) {
  (void)arg;
  CHECK(rota_scheduler_set_concurrency(scheduler, 1, 1) == 0);
  CHECK(rota_scheduler_set_concurrency(scheduler, 1, 1 + model_choose(2)) == 0);
}

SCENARIO_ON_BOTH_KINDS(worker_counts_survive_refusals_retirement_and_a_lower_limit, 200) {
  stage_open_with((rota_policy){.max_concurrency = 2,
                                .max_threads = 2,
                                .retire_after_ms = 1,
                                .on_thread_start = hook_or_none()});
  model_refuse_threads(model_choose(3));
  model_allow_idle(RETRY_ALLOWANCE);
  unsigned changer = model_spawn(change_concurrency, NULL);
  for (unsigned round = 1; round <= 2; round++) {
    stage_schedule(item_use, item_make());
    stage_schedule(item_use, item_make());
    model_await(&items_used, 2 * round);
    model_sleep(model_choose(1400) * MICROSECOND);
  }
  model_join(changer);
  (void)close_and_count_threads();
}
