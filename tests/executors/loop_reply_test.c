/* Offload and reply: tasks with no handle whose `done` runs on a loop, and which have no record
 * while they are queued. A task's argument is its number. */
#include "tests/executors/test_loop.h"

#include <string.h>

enum { TASKS = 2000, STARTERS = 3 };

static struct test_loop loop;
static rota_task_options reply_on_loop;
static struct gate gate;
static struct outcome outcomes[TASKS];
static size_t replies;

static void record_reply(int result, void *number) {
  CHECK(is_on_loop(&loop));
  record_outcome(result, &outcomes[as_number(number)]);
  replies++;
}

static void start(rota_keep_alive mode) {
  loop_open(&loop, mode);
  reply_on_loop = (rota_task_options){.done = record_reply, .done_executor = loop.executor};
  gate = (struct gate){0};
  memset(outcomes, 0, sizeof outcomes);
  replies = 0;
}

static int offload(rota_task_fn fn, size_t number) {
  return rota_task_start(NULL, fn, as_arg(number), &reply_on_loop);
}

static void offload_many(rota_task_fn fn, size_t count) {
  for (size_t i = 0; i < count; i++)
    assert_int_equal(offload(fn, i), 0);
}

/* Results of -1, 0 and 1 by turns, since a result of 0 travels another way. */
static int mixed_result(void *number) {
  return (int)(as_number(number) % 3) - 1;
}

static void assert_mixed_results(size_t count) {
  assert_int_equal(replies, count);
  for (size_t i = 0; i < count; i++) {
    assert_int_equal(outcomes[i].calls, 1);
    assert_int_equal(outcomes[i].result, mixed_result(as_arg(i)));
  }
}

static void each_done_gets_its_own_tasks_result_once(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  offload_many(mixed_result, TASKS);
  loop_run(&loop);
  assert_mixed_results(TASKS);
  loop_finish(&loop);
}

static int mixed_result_after_gate(void *number) {
  gate_wait(&gate);
  return mixed_result(number);
}

static int leave_a_child_running(void *number) {
  return rota_task_start(NULL, mixed_result_after_gate, number,
                         &(rota_task_options){.flags = ROTA_TASK_ATTACHED});
}

static void the_reply_waits_for_an_attached_child_and_takes_on_its_error(void **state) {
  const struct fixture *fixture = *state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  offload_many(leave_a_child_running, 3);
  eventually(stats_of(fixture->scheduler).completed >= 1);
  assert_true(loop_poll(&loop));
  assert_int_equal(replies, 0);
  gate_open(&gate);
  loop_run(&loop);
  assert_mixed_results(3);
  loop_finish(&loop);
}

static int outlive_a_child(void *number) {
  rota_task *child;
  int error = rota_task_start(&child, mixed_result, number,
                              &(rota_task_options){.flags = ROTA_TASK_ATTACHED});
  if (!error)
    CHECK_EQUAL(result_of(child), mixed_result(number));
  return error;
}

static void a_child_that_ends_first_still_passes_on_its_error(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  offload_many(outlive_a_child, 300);
  loop_run(&loop);
  assert_mixed_results(300);
  loop_finish(&loop);
}

/* More `done` functions than a binding has routes for. */
#define EIGHT(each, row)                                                                           \
  each(row##0) each(row##1) each(row##2) each(row##3) each(row##4) each(row##5) each(row##6)       \
      each(row##7)
#define FORTY(each) EIGHT(each, 00) EIGHT(each, 01) EIGHT(each, 02) EIGHT(each, 03) EIGHT(each, 04)
#define DEFINE_DONE(octal)                                                                         \
  static void done_##octal(int result, void *number) {                                             \
    CHECK_EQUAL(as_number(number) % 40, octal);                                                    \
    record_reply(result, number);                                                                  \
  }
#define NAME_DONE(octal) done_##octal,
FORTY(DEFINE_DONE)
static const rota_done_fn dones[] = {FORTY(NAME_DONE)};

static int offload_a_share(size_t begin, size_t end, void *unused) {
  (void)unused;
  rota_task_options options = reply_on_loop;
  for (size_t i = begin; i < end; i++) {
    options.done = dones[i % COUNT_OF(dones)];
    CHECK_OK(rota_task_start(NULL, mixed_result, as_arg(i), &options));
  }
  return 0;
}

static void any_number_of_different_done_functions_can_be_used(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  assert_int_equal(rota_parallel_for(0, TASKS, offload_a_share, NULL, NULL), 0);
  loop_finish(&loop);
  assert_mixed_results(TASKS);
}

static void record_reply_in_turn(int result, void *number) {
  CHECK_EQUAL(as_number(number), replies);
  record_reply(result, number);
}

static int mixed_result_in_group(void *number) {
  CHECK(rota_group_executor(rota_context_group()) == reply_on_loop.executor);
  return mixed_result(number);
}

static rota_group *offload_to_group(void **state, const rota_group_options *options) {
  rota_group *group = new_group(((struct fixture *)*state)->scheduler, options);
  reply_on_loop.executor = rota_group_executor(group);
  return group;
}

static void a_serial_groups_replies_come_in_order(void **state) {
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  rota_group *group = offload_to_group(state, &(rota_group_options){.max_concurrency = 1});
  reply_on_loop.done = record_reply_in_turn;
  offload_many(mixed_result_in_group, TASKS);
  rota_group_release(group);
  loop_run(&loop);
  assert_mixed_results(TASKS);
  loop_finish(&loop);
}

static int wait_for_a_later_task(void *number) {
  rota_task *later;
  rota_task_options options = {.executor = reply_on_loop.executor};
  int error = rota_task_start(&later, return_arg, number, &options);
  if (error)
    return error;
  error = rota_task_wait(later, ROTA_FOREVER, NULL);
  rota_task_release(later);
  return error;
}

static void an_offloaded_task_cannot_wait_for_its_own_serial_group(void **state) {
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  rota_group *group = offload_to_group(state, &(rota_group_options){.max_concurrency = 1});
  offload_many(wait_for_a_later_task, 1);
  loop_finish(&loop);
  rota_group_release(group);
  assert_int_equal(outcomes[0].result, ROTA_EDEADLOCK);
}

static void a_refused_start_never_replies_and_does_not_hold_up_the_close(void **state) {
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_group *group =
      offload_to_group(state, &(rota_group_options){.max_concurrency = 1, .max_queued = 1});
  assert_int_equal(offload(mixed_result_after_gate, 0), 0);
  eventually(offload(mixed_result, 1) == 0);
  assert_int_equal(offload(mixed_result, 2), ROTA_EFULL);
  rota_loop_close(loop.binding);
  reply_on_loop.executor = NULL;
  assert_int_equal(offload(mixed_result, 3), ROTA_ECLOSED);
  gate_open(&gate);
  loop_finish(&loop);
  rota_group_release(group);
  assert_mixed_results(2);
}

static void replies_outlive_the_last_reference(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  offload_many(mixed_result_after_gate, 100);
  rota_loop_release(loop.binding);
  assert_true(loop_poll(&loop));
  assert_true(loop_poll(&loop));
  gate_open(&gate);
  loop_drain(&loop);
  assert_mixed_results(100);
}

static bool is_accepted[TASKS];

static void offload_until_refused(void *first) {
  for (size_t i = as_number(first); i < TASKS; i += STARTERS) {
    int error = offload(mixed_result, i);
    is_accepted[i] = error == 0;
    if (error) {
      CHECK_EQUAL(error, ROTA_ECLOSED);
      return;
    }
  }
}

static void close_and_release(void *binding) {
  rota_loop_close(binding);
  rota_loop_release(binding);
}

static void a_start_that_races_the_close_is_refused_or_replies_once(void **state) {
  rota_executor *pool = rota_scheduler_executor(((struct fixture *)*state)->scheduler);
  for (size_t round = 0; round < scaled(100); round++) {
    start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
    reply_on_loop.executor = pool;
    memset(is_accepted, 0, sizeof is_accepted);
    uv_thread_t starters[STARTERS];
    for (size_t i = 0; i < STARTERS; i++)
      assert_int_equal(uv_thread_create(&starters[i], offload_until_refused, as_arg(i)), 0);
    loop_run_until(&loop, &replies, round);
    rota_loop_reference(loop.binding);
    assert_int_equal(rota_current_schedule(close_and_release, loop.binding), 0);
    loop_drain(&loop);
    for (size_t i = 0; i < STARTERS; i++)
      uv_thread_join(&starters[i]);
    rota_loop_release(loop.binding);
    for (size_t i = 0; i < TASKS; i++)
      assert_int_equal(outcomes[i].calls, is_accepted[i]);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_AT_EACH_SIZE(each_done_gets_its_own_tasks_result_once),
      TEST_AT_EACH_SIZE(the_reply_waits_for_an_attached_child_and_takes_on_its_error),
      TEST_AT_EACH_SIZE(a_child_that_ends_first_still_passes_on_its_error),
      TEST_AT_EACH_SIZE(any_number_of_different_done_functions_can_be_used),
      TEST_AT_EACH_SIZE(a_serial_groups_replies_come_in_order),
      TEST_WITH_WORKERS(an_offloaded_task_cannot_wait_for_its_own_serial_group, 2),
      TEST_WITH_WORKERS(a_refused_start_never_replies_and_does_not_hold_up_the_close, 2),
      TEST_AT_EACH_SIZE(replies_outlive_the_last_reference),
      TEST_AT_EACH_SIZE(a_start_that_races_the_close_is_refused_or_replies_once),
  };
  return RUN_TESTS(tests, argc, argv);
}
