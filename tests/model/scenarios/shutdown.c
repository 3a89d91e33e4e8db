/* Work and references that race a scheduler's end. Whatever is accepted runs once, before the
 * shutdown event; whatever is refused never runs; and the scheduler does end. */
#include "tests/model/scenarios/stage.h"

static rota_event *ended;
static rota_group *group;

static void open_with_group(void) {
  stage_open(1 + model_choose(2));
  CHECK(rota_event_create(&ended) == 0);
  CHECK(rota_scheduler_register_shutdown_event(scheduler, ended) == 0);
  CHECK(rota_scheduler_create_group(scheduler, &group, NULL) == 0);
  model_allow_idle(SHUTDOWN_ALLOWANCE);
}

static void close_beside(void (*rival)(void *arg)) {
  unsigned thread = model_spawn(rival, NULL);
  CHECK(rota_scheduler_release(scheduler) >= 0);
  CHECK(rota_event_wait(ended, ROTA_FOREVER) == 0);
  model_join(thread);
  CHECK(rota_group_release(group) == 0);
  stage_shut_down();
  rota_event_release(ended);
}

static void use_before_the_end(void *item) {
  item_use(item);
  CHECK(rota_event_wait(ended, 0) == ROTA_ETIMEDOUT);
}

static void settle(int error, struct item *item) {
  CHECK(error == 0 || error == ROTA_ECLOSED);
  if (error)
    item_withdraw(item);
}

static void submit(void *arg) {
  (void)arg;
  for (unsigned left = 1 + model_choose(2); left > 0; left--) {
    struct item *item = item_make();
    settle(rota_group_schedule(group, use_before_the_end, item), item);
  }
}

SCENARIO_ON_BOTH_KINDS(shutdown_refuses_a_racing_submit_or_runs_it, 1200) {
  open_with_group();
  close_beside(submit);
}

static int follow(int result, void *item) {
  use_before_the_end(item);
  return result;
}

static void hold_with_a_continuation(void *arg) {
  (void)arg;
  rota_promise *promise;
  rota_task *task;
  struct item *item = item_make();
  CHECK(rota_promise_create(&promise, &task) == 0);
  rota_task_options options = {.executor = rota_group_executor(group)};
  settle(rota_task_then(NULL, task, follow, item, &options), item);
  CHECK(rota_promise_complete(promise, 0) == 0);
  rota_promise_release(promise);
  rota_task_release(task);
}

SCENARIO_ON_BOTH_KINDS(shutdown_waits_for_an_accepted_continuation, 800) {
  open_with_group();
  close_beside(hold_with_a_continuation);
}

static rota_event *revived;

static void revive(void *arg) {
  (void)arg;
  CHECK(rota_scheduler_reference(scheduler) > 0);
  rota_event_set(revived);
}

static void use_the_revived_reference(void *arg) {
  (void)arg;
  CHECK(rota_event_wait(revived, ROTA_FOREVER) == 0);
  stage_schedule(use_before_the_end, item_make());
  CHECK(rota_scheduler_release(scheduler) >= 0);
}

SCENARIO_ON_BOTH_KINDS(shutdown_is_put_off_by_a_task_that_revives, 400) {
  open_with_group();
  CHECK(rota_event_create(&revived) == 0);
  stage_schedule(revive, NULL);
  close_beside(use_the_revived_reference);
  rota_event_release(revived);
}

static int revive_and_return(void *arg) {
  revive(arg);
  return 0;
}

/* Such a task has no slot, so it can come and go in the middle of a dispatch. */
static void revive_on_a_thread_of_its_own(void *arg) {
  rota_task_options options = {.executor = rota_scheduler_executor(scheduler),
                               .flags = ROTA_TASK_LONG_RUNNING};
  int error = rota_task_start(NULL, revive_and_return, NULL, &options);
  CHECK(error == 0 || error == ROTA_ECLOSED);
  if (!error)
    use_the_revived_reference(arg);
}

SCENARIO_ON_BOTH_KINDS(shutdown_is_put_off_by_a_long_running_task_that_revives, 200) {
  open_with_group();
  CHECK(rota_event_create(&revived) == 0);
  close_beside(revive_on_a_thread_of_its_own);
  rota_event_release(revived);
}

static void reference_from_outside(void *arg) {
  (void)arg;
  int count = rota_scheduler_reference(scheduler);
  CHECK(count > 0 || count == ROTA_EREFERENCE);
  if (count > 0) {
    stage_schedule(use_before_the_end, item_make());
    CHECK(rota_scheduler_release(scheduler) >= 0);
  }
}

SCENARIO_ON_BOTH_KINDS(shutdown_refuses_a_racing_reference_or_honours_it, 400) {
  open_with_group();
  close_beside(reference_from_outside);
}

static void use_the_default_scheduler(void *arg) {
  (void)arg;
  CHECK(rota_current_schedule(item_use, item_make()) == 0);
}

SCENARIO(shutdown_of_the_runtime_loses_no_racing_task, 300) {
  model_allow_idle(SHUTDOWN_ALLOWANCE);
  use_the_default_scheduler(NULL);
  unsigned thread = model_spawn(use_the_default_scheduler, NULL);
  CHECK(rota_shutdown(ROTA_FOREVER) == 0);
  model_join(thread);
  stage_shut_down();
}
