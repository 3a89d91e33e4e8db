/* The order in which continuations start, and what canceling one does. */
#include "tests/safety/executors.h"
#include "tests/safety/ways.h"

/* Order. */

static char *const words[] = {"a", "b", "c", "d", "e"};
enum { WORDS = COUNT_OF(words) };

/* `shape` has a digit for each continuation: how many when_alls lie between it and the task. */
static rota_task *add_words(rota_task *earlier, const char *shape) {
  rota_task *tasks[WORDS];
  for (size_t i = 0; i < WORDS; i++) {
    rota_task *after = earlier;
    rota_task_reference(after);
    for (int layers = shape[i] - '0'; layers > 0; layers--) {
      rota_task *inputs[] = {after, ended_task(0)};
      after = when_all(inputs, 2);
      rota_task_release(inputs[0]);
      rota_task_release(inputs[1]);
    }
    tasks[i] = continue_task(after, log_word_after, words[i], NULL);
    rota_task_release(after);
  }
  rota_task *all = when_all(tasks, WORDS);
  for (size_t i = 0; i < WORDS; i++)
    rota_task_release(tasks[i]);
  rota_task_release(earlier);
  return all;
}

static int follow_a_task(void *shape) {
  struct gate may_end = {0};
  rota_task *all = add_words(start_task(pass_gate, &may_end, NULL), shape);
  gate_open(&may_end);
  return await_task(all);
}

static int follow_a_promise(void *shape) {
  rota_promise *promise;
  rota_task *all = add_words(new_promise(&promise), shape);
  keep_promise(promise, 0);
  return await_task(all);
}

static int complete_promise(void *promise) {
  keep_promise(promise, 0);
  return 0;
}

static int follow_a_promise_that_a_task_keeps(void *shape) {
  rota_promise *promise;
  rota_task *all = add_words(new_promise(&promise), shape);
  launch_task(complete_promise, promise, NULL);
  return await_task(all);
}

/* From the main thread, and then from a task. */
static void check_order(rota_task_fn run, char *shape) {
  rota_scheduler *scheduler = new_scheduler_with_slots(1);
  CHECK_OK(rota_scheduler_attach(scheduler));
  CHECK_OK(run(shape));
  CHECK_LOG("a b c d e");
  CHECK_OK(await_task(start_task(run, shape, NULL)));
  CHECK_LOG("a b c d e");
  CHECK_OK(rota_current_detach());
  finish_scheduler(scheduler);
}

static void continuations_of_a_task_start_in_the_order_added(void **state) {
  check_order(follow_a_task, *state);
}

static void continuations_of_a_promise_start_in_the_order_added(void **state) {
  check_order(follow_a_promise, *state);
  check_order(follow_a_promise_that_a_task_keeps, *state);
}

/* Cancellation. The earlier task is a promise's, which stays open until the test is over. */

enum cancel { BY_HANDLE, BY_TOKEN, BY_DEADLINE, BY_TOKEN_BEFOREHAND };

static struct victim {
  enum cancel cancel;
  rota_promise *promise;
  rota_task *earlier, *task;
  rota_token *token;
  struct probe probe;
} victim;

static void prepare_victim(void **state) {
  victim = (struct victim){.cancel = (enum cancel)as_number(*state), .token = new_token()};
  victim.earlier = new_promise(&victim.promise);
  if (victim.cancel == BY_TOKEN_BEFOREHAND)
    rota_token_cancel(victim.token);
}

static void start_victim(rota_task_options options) {
  options.token = victim.cancel == BY_HANDLE ? NULL : victim.token;
  options.done = probe_done;
  victim.task = continue_task(victim.earlier, must_not_continue, &victim.probe, &options);
}

static void cancel_victim(void) {
  if (victim.cancel == BY_HANDLE)
    CHECK_OK(rota_task_cancel(victim.task));
  else if (victim.cancel == BY_TOKEN)
    rota_token_cancel(victim.token);
  else if (victim.cancel == BY_DEADLINE)
    CHECK_OK(rota_token_cancel_after(victim.token, 1));
  CHECK_EQUAL(result_of(victim.task), ROTA_ECANCELED);
  latch_wait(&victim.probe.dones, 1);
}

static void finish_victim(void) {
  keep_promise(victim.promise, FAILURE);
  CHECK_EQUAL(await_task(victim.earlier), FAILURE);
  CHECK_EQUAL(await_task(victim.task), ROTA_ECANCELED);
  rota_token_release(victim.token);
  CHECK_OK(rota_shutdown(patience_ms()));
  check_probe(&victim.probe, false);
}

static void canceled_continuation_ends_before_the_earlier_task(void **state) {
  for (uint64_t delay_ms = 0; delay_ms <= HOUR_MS; delay_ms += HOUR_MS) {
    prepare_victim(state);
    start_victim((rota_task_options){.delay_ms = delay_ms});
    cancel_victim();
    finish_victim();
  }
}

static void canceled_continuation_lets_its_schedulers_end(void **state) {
  rota_scheduler *scheduler = new_scheduler(NULL), *for_done = new_scheduler(NULL);
  rota_group *group = new_group(scheduler, &(rota_group_options){.max_concurrency = 1});
  prepare_victim(state);
  start_victim((rota_task_options){.executor = rota_group_executor(group),
                                   .done_executor = rota_scheduler_executor(for_done)});
  rota_group_release(group);
  cancel_victim();
  finish_scheduler(scheduler);
  finish_scheduler(for_done);
  CHECK_OK(rota_shutdown(patience_ms()));
  finish_victim();
}

static void canceled_continuation_lets_a_users_executor_go(void **state) {
  struct gate destroyed = {0};
  rota_executor *executor = new_executor(run_work_at_once, open_gate, &destroyed);
  prepare_victim(state);
  start_victim((rota_task_options){.executor = executor});
  rota_executor_release(executor);
  cancel_victim();
  gate_wait(&destroyed);
  finish_victim();
}

static int attach_victim(void *attached) {
  start_victim((rota_task_options){.flags = ROTA_TASK_ATTACHED});
  gate_open(attached);
  return 0;
}

static void canceled_continuation_lets_its_parent_end(void **state) {
  struct gate attached = {0};
  prepare_victim(state);
  rota_task *parent = start_task(attach_victim, &attached, NULL);
  gate_wait(&attached);
  cancel_victim();
  CHECK_EQUAL(await_task(parent), ROTA_ECANCELED);
  finish_victim();
}

static int check_earlier_has_ended(int result, void *earlier) {
  CHECK(has_ended(earlier));
  return result;
}

static rota_task *follow(rota_task *task) {
  return continue_task(task, check_earlier_has_ended, victim.earlier, NULL);
}

static void canceled_continuations_own_still_come_after_the_earlier_task(void **state) {
  CHECK_OK(rota_default_policy_set(&(rota_policy){.max_concurrency = 1}));
  prepare_victim(state);
  start_victim((rota_task_options){0});
  rota_task *also_canceled = continue_task(victim.task, must_not_continue, NULL, NULL);
  rota_task *followers[4] = {follow(victim.task), follow(also_canceled)};
  CHECK_OK(rota_task_cancel(also_canceled));
  CHECK_EQUAL(result_of(also_canceled), ROTA_ECANCELED);
  cancel_victim();
  followers[2] = follow(victim.task);
  followers[3] = follow(also_canceled);
  rota_task_release(also_canceled);

  by_task(&(struct call){.fn = succeed}); /* goes behind any that has been queued */
  for (size_t i = 0; i < COUNT_OF(followers); i++)
    CHECK(!has_ended(followers[i]));
  CHECK_OK(rota_promise_complete(victim.promise, FAILURE));
  for (size_t i = 0; i < COUNT_OF(followers); i++)
    CHECK_EQUAL(await_task(followers[i]), ROTA_ECANCELED);
  rota_promise_release(victim.promise);
  rota_task_release(victim.earlier);
  rota_task_release(victim.task);
  rota_token_release(victim.token);
}

static int probe_continue(int result UNUSED, void *probe) {
  return probe_run(probe);
}

static void cancel_that_races_the_earlier_tasks_end_gives_one_outcome(void **state UNUSED) {
  for (size_t round = 0; round < scaled(5000); round++) {
    struct probe probe = {0};
    rota_promise *promise;
    rota_token *token = new_token();
    rota_task *earlier = new_promise(&promise);
    rota_task *task =
        continue_task(earlier, probe_continue, &probe, OPTIONS(.token = token, .done = probe_done));
    rota_task *follower = continue_task(task, check_earlier_has_ended, earlier, NULL);
    launch_task(complete_promise, promise, NULL);
    spin_for_us(round / 2 % 16);
    if (round % 2)
      rota_token_cancel(token);
    else if (rota_task_cancel(task) == 0)
      CHECK_EQUAL(result_of(task), ROTA_ECANCELED);
    int result = await_task(follower);
    CHECK_EQUAL(await_task(task), result);
    check_probe(&probe, result != ROTA_ECANCELED);
    rota_task_release(earlier);
    rota_token_release(token);
  }
}

#define TEST_IN_EACH_SHAPE(test)                                                                   \
  TEST_WITH(test, "direct", "00000"), TEST_WITH(test, "when_all", "11111"),                        \
      TEST_WITH(test, "mixed", "10210")
#define TEST_EACH_CANCEL(test)                                                                     \
  TEST_WITH(test, "handle", as_arg(BY_HANDLE)), TEST_WITH(test, "token", as_arg(BY_TOKEN)),        \
      TEST_WITH(test, "deadline", as_arg(BY_DEADLINE)),                                            \
      TEST_WITH(test, "token_beforehand", as_arg(BY_TOKEN_BEFOREHAND))

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_IN_EACH_SHAPE(continuations_of_a_task_start_in_the_order_added),
      TEST_IN_EACH_SHAPE(continuations_of_a_promise_start_in_the_order_added),
      TEST_EACH_CANCEL(canceled_continuation_ends_before_the_earlier_task),
      TEST_EACH_CANCEL(canceled_continuation_lets_its_schedulers_end),
      TEST_EACH_CANCEL(canceled_continuation_lets_a_users_executor_go),
      TEST_EACH_CANCEL(canceled_continuation_lets_its_parent_end),
      TEST_EACH_CANCEL(canceled_continuations_own_still_come_after_the_earlier_task),
      TEST_WITH_WORKERS(cancel_that_races_the_earlier_tasks_end_gives_one_outcome, 2),
  };
  return RUN_TESTS(tests, argc, argv);
}
