/* Starting a task and waiting for it: results, timeouts, references, refusals and `done`. */
#include "tests/task/tasks.h"

#include <limits.h>

static int return_int(void *value) {
  return *(int *)value;
}

static void wait_succeeds_and_gives_the_result_whatever_it_is(void **state) {
  (void)state;
  int results[] = {0, 1, INT_MAX, INT_MIN, ROTA_ETIMEDOUT, ROTA_ECANCELED};
  for (size_t i = 0; i < COUNT_OF(results); i++) {
    CHECK_EQUAL(join_task(start_task(return_int, &results[i], NULL)), results[i]);
    rota_task *task = start_task(return_int, &results[i], NULL);
    CHECK_EQUAL(result_of(task), results[i]);
    CHECK_OK(rota_task_wait(task, 0, NULL));
    CHECK_EQUAL(join_task(task), results[i]);
  }
}

static void wait_that_times_out_changes_nothing(void **state) {
  (void)state;
  rota_promise *promise;
  rota_task *signal = new_promise(&promise);
  rota_task *task = start_task(wait_for_task, signal, NULL);
  int result = NO_RESULT;
  CHECK_EQUAL(rota_task_wait(task, 0, &result), ROTA_ETIMEDOUT);
  uint64_t start = now_ms();
  CHECK_EQUAL(rota_task_wait(task, 15, &result), ROTA_ETIMEDOUT);
  CHECK(now_ms() - start >= 15);
  CHECK_EQUAL(result, NO_RESULT);
  keep_promise(promise, FAILURE);
  CHECK_EQUAL(await_task(task), FAILURE);
  rota_task_release(signal);
}

static void huge_timeout_does_not_expire_at_once(void **state) {
  (void)state;
  static const uint64_t timeouts[] = {ROTA_FOREVER - 1, UINT64_MAX / 1000000 + 1, INT64_MAX};
  for (size_t i = 0; i < COUNT_OF(timeouts); i++) {
    rota_task *task = start_task(return_arg, NULL, OPTIONS(.delay_ms = 5));
    CHECK_OK(rota_task_wait(task, timeouts[i], NULL));
    rota_task_release(task);
  }
}

static void every_waiter_is_woken(void **state) {
  struct fixture *fixture = *state;
  rota_promise *promise;
  rota_task *signal = new_promise(&promise);
  rota_task *waiters[50];
  for (size_t i = 0; i < COUNT_OF(waiters); i++)
    waiters[i] = start_task(wait_for_task, signal, NULL);
  CHECK_EVENTUALLY(stats_of(fixture->scheduler).blocked == COUNT_OF(waiters));
  keep_promise(promise, FAILURE);
  for (size_t i = 0; i < COUNT_OF(waiters); i++)
    CHECK_EQUAL(await_task(waiters[i]), FAILURE);
  rota_task_release(signal);
}

static int cancel_self(void *handle) {
  return rota_task_cancel(*(rota_task **)handle);
}

static void task_can_use_its_own_handle_from_the_start(void **state) {
  (void)state;
  for (int round = 0; round < 500; round++) {
    rota_task *task = NULL;
    CHECK_OK(rota_task_start(&task, cancel_self, &task, NULL));
    CHECK_EQUAL(await_task(task), ROTA_EBUSY);
  }
}

static void task_goes_on_without_a_handle_and_a_reference_keeps_the_result(void **state) {
  (void)state;
  struct holder holder;
  struct latch runs = {0};
  hold(&holder, NULL);
  launch_task(arrive, &runs, NULL);
  rota_task_release(start_task(arrive, &runs, NULL));
  rota_task *kept = start_task(return_arg, as_arg(FAILURE), NULL);
  rota_task_reference(kept);
  rota_task_release(kept);
  let_go(&holder);
  latch_wait(&runs, 2);
  for (int i = 0; i < 100; i++)
    CHECK_OK(await_task(start_task(return_arg, NULL, NULL)));
  CHECK_EQUAL(await_task(kept), FAILURE);
}

static int return_scheduler_id(void *unused) {
  (void)unused;
  return (int)rota_current_id();
}

static int return_group_id(void *unused) {
  (void)unused;
  return (int)rota_group_id(rota_context_group());
}

static void task_runs_on_the_current_scheduler_or_the_named_group(void **state) {
  (void)state;
  CHECK_EQUAL(join_task(start_task(return_scheduler_id, NULL, NULL)), rota_current_id());
  rota_group *group = new_current_group(0, 0);
  rota_task_options options = {.executor = rota_group_executor(group)};
  CHECK_EQUAL(join_task(start_task(return_group_id, NULL, &options)), rota_group_id(group));
  rota_group_release(group);
}

static void check_refused(const rota_task_options *options) {
  rota_task *after = ended_task(0);
  rota_task *task = after;
  CHECK_EQUAL(rota_task_start(&task, must_not_run, NULL, options), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_then(&task, after, must_not_continue, NULL, options), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_every(&task, 1, must_not_run, NULL, options), ROTA_EINVAL);
  CHECK(task == after || !task);
  rota_task_release(after);
}

static void must_not_be_done(int result, void *unused) {
  must_not_continue(result, unused);
}

static void bad_options_are_refused_and_done_is_not_called(void **state) {
  (void)state;
  rota_group *group = new_current_group(0, 0);
  check_refused(OPTIONS(.done = must_not_be_done, .flags = 1U << 20));
  check_refused(OPTIONS(.done = must_not_be_done, .reserved = {[3] = 1}));
  check_refused(OPTIONS(.done = must_not_be_done, .flags = ROTA_TASK_ATTACHED));
  check_refused(OPTIONS(.done = must_not_be_done, .flags = ROTA_TASK_LONG_RUNNING,
                        .executor = rota_group_executor(group)));
  rota_group_release(group);
}

static void missing_arguments_are_refused_or_ignored(void **state) {
  (void)state;
  rota_task *task = ended_task(0);
  CHECK_EQUAL(rota_task_start(NULL, NULL, NULL, NULL), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_then(NULL, NULL, must_not_continue, NULL, NULL), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_then(NULL, task, NULL, NULL, NULL), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_every(NULL, 1, NULL, NULL, NULL), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_every(NULL, 0, must_not_run, NULL, NULL), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_wait(NULL, 0, NULL), ROTA_EINVAL);
  CHECK_EQUAL(rota_task_cancel(NULL), ROTA_EINVAL);
  rota_task_reference(NULL);
  rota_task_release(NULL);
  rota_task_release(task);
}

static void done_has_run_once_with_the_result_when_a_wait_returns(void **state) {
  (void)state;
  for (int round = 0; round < 100; round++) {
    struct probe probe = {0};
    rota_task *task = start_task(probe_run, &probe, OPTIONS(.done = probe_done));
    CHECK_EQUAL(round % 2 ? join_task(task) : await_task(task), FAILURE);
    check_probe(&probe, true);
  }
}

struct slow_done {
  int64_t stack;
  struct gate entered, released;
};

static void linger_in_done(int result, void *arg) {
  struct slow_done *slow = arg;
  CHECK(slow->stack == this_stack());
  gate_open(&slow->entered);
  gate_wait(&slow->released);
  log_done(result, NULL);
}

static void done_runs_where_the_task_ran_before_waiters_and_continuations(void **state) {
  (void)state;
  struct slow_done slow = {0};
  rota_task *task = start_task(note_stack, &slow, OPTIONS(.done = linger_in_done));
  gate_wait(&slow.entered);
  rota_task *next = continue_task(task, log_word_after, "next", NULL);
  CHECK_EQUAL(rota_task_wait(task, 10, NULL), ROTA_ETIMEDOUT);
  gate_open(&slow.released);
  CHECK_OK(await_task(next));
  CHECK_OK(await_task(task));
  CHECK_LOG("done next");
}

static int64_t reply_scheduler_id;

static void reply(int result, void *probe) {
  CHECK_EQUAL(rota_current_id(), reply_scheduler_id);
  probe_done(result, probe);
}

static void done_executor_gets_the_outcome_of_run_and_canceled_tasks(void **state) {
  (void)state;
  rota_scheduler *other = new_scheduler_with_slots(1);
  reply_scheduler_id = rota_scheduler_id(other);
  struct probe ran = {0}, canceled = {0};
  rota_task_options options = {.done = reply, .done_executor = rota_scheduler_executor(other)};
  launch_task(probe_run, &ran, &options);
  options.delay_ms = HOUR_MS;
  rota_task *task = start_task(probe_run, &canceled, &options);
  CHECK_OK(rota_task_cancel(task));
  rota_task_release(task);
  finish_scheduler(other);
  check_probe(&ran, true);
  check_probe(&canceled, false);
}

static int compare_groups(void *unused) {
  int own = return_group_id(unused);
  CHECK_EQUAL(rota_invoke(return_arg, NULL, return_group_id, NULL), own);
  int of_child = join_task(start_task(return_group_id, NULL, NULL));
  CHECK_EQUAL(return_group_id(NULL), own);
  return of_child;
}

static void child_is_in_the_default_group_whatever_the_group_of_its_waiter(void **state) {
  (void)state;
  int default_group = await_task(start_task(return_group_id, NULL, NULL));
  rota_group *group = new_current_group(1, 0);
  rota_task_options options = {.executor = rota_group_executor(group)};
  CHECK_EQUAL(await_task(start_task(compare_groups, NULL, &options)), default_group);
  rota_group_release(group);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_EVERYWHERE(wait_succeeds_and_gives_the_result_whatever_it_is),
      TEST_FROM_EACH_CALLER(wait_that_times_out_changes_nothing, 1),
      TEST_FROM_EACH_CALLER(huge_timeout_does_not_expire_at_once, 1),
      TEST_AT_EACH_SIZE(every_waiter_is_woken),
      TEST_AT_EACH_SIZE(task_can_use_its_own_handle_from_the_start),
      TEST_WITH_WORKERS(task_goes_on_without_a_handle_and_a_reference_keeps_the_result, 1),
      TEST_FROM_EACH_CALLER(task_runs_on_the_current_scheduler_or_the_named_group, 1),
      TEST_WITH_WORKERS(bad_options_are_refused_and_done_is_not_called, 1),
      TEST_WITH_WORKERS(missing_arguments_are_refused_or_ignored, 1),
      TEST_EVERYWHERE(done_has_run_once_with_the_result_when_a_wait_returns),
      TEST_WITH_WORKERS(done_runs_where_the_task_ran_before_waiters_and_continuations, 2),
      TEST_WITH_WORKERS(done_executor_gets_the_outcome_of_run_and_canceled_tasks, 1),
      TEST_AT_EACH_SIZE(child_is_in_the_default_group_whatever_the_group_of_its_waiter),
  };
  return RUN_TESTS(tests, argc, argv);
}
