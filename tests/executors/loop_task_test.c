/* Tasks, continuations, `done` callbacks and delays that are bound for a loop. */
#include "tests/executors/test_loop.h"

#define AN_HOUR UINT64_C(3600000)

static struct test_loop loop;
static struct outcome outcome;
static struct gate gate;
static rota_task_options on_loop, reply_on_loop;

static void record_on_loop(int result, void *unused) {
  (void)unused;
  CHECK(is_on_loop(&loop));
  record_outcome(result, &outcome);
}

static void start(rota_keep_alive mode) {
  loop_open(&loop, mode);
  outcome = (struct outcome){0};
  gate = (struct gate){0};
  on_loop = (rota_task_options){.executor = loop.executor};
  reply_on_loop = (rota_task_options){.done = record_on_loop, .done_executor = loop.executor};
}

static int return_on_loop(void *number) {
  CHECK(is_on_loop(&loop));
  return return_arg(number);
}

static int return_after_gate(void *number) {
  CHECK(!is_on_loop(&loop));
  gate_wait(&gate);
  return return_arg(number);
}

static int add_one_on_loop(int result, void *unused) {
  (void)unused;
  CHECK(is_on_loop(&loop));
  return result + 1;
}

static int add_one_off_loop(int result, void *unused) {
  (void)unused;
  CHECK(!is_on_loop(&loop));
  return result + 1;
}

static void a_task_and_its_done_run_on_the_loop(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  on_loop.done = record_on_loop;
  rota_task *task;
  assert_int_equal(rota_task_start(&task, return_on_loop, as_arg(7), &on_loop), 0);
  assert_int_equal(rota_task_wait(task, 0, NULL), ROTA_ETIMEDOUT);
  loop_run(&loop);
  assert_int_equal(result_of(task), 7);
  assert_int_equal(outcome.calls, 1);
  assert_int_equal(outcome.result, 7);
  assert_int_equal(rota_current_id(), -1);
  loop_finish(&loop);
}

static void while_busy_the_loop_runs_until_every_done_has(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  gate_open(&gate);
  size_t started = 0;
  for (size_t burst = 1; burst <= scaled(100000); burst += burst / 4 + 1) {
    for (size_t i = 0; i < burst; i++, started++)
      assert_int_equal(rota_task_start(NULL, return_after_gate, as_arg(3), &reply_on_loop), 0);
    loop_run(&loop);
    assert_int_equal(outcome.calls, started);
  }
  assert_int_equal(outcome.result, 3);
  loop_finish(&loop);
}

static int start_another(void *left) {
  size_t count = as_number(left);
  return count ? rota_task_start(NULL, start_another, as_arg(count - 1), &reply_on_loop) : 0;
}

static void while_busy_work_that_outstanding_work_starts_counts_at_once(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  assert_int_equal(start_another(as_arg(scaled(10000))), 0);
  loop_run(&loop);
  assert_int_equal(outcome.calls, scaled(10000));
  loop_finish(&loop);
}

static void continuations_hop_between_the_loop_and_the_pool(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  rota_task *last;
  assert_int_equal(rota_task_start(&last, return_on_loop, as_arg(0), &on_loop), 0);
  for (size_t i = 0; i < 1000; i++) {
    rota_task *earlier = last;
    assert_int_equal(i % 2 ? rota_task_then(&last, earlier, add_one_on_loop, NULL, &on_loop)
                           : rota_task_then(&last, earlier, add_one_off_loop, NULL, NULL),
                     0);
    rota_task_release(earlier);
  }
  loop_run(&loop);
  assert_int_equal(result_of(last), 1000);
  loop_finish(&loop);
}

static void close_waits_for_dones_continuations_and_delays(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_task *first, *next, *delayed;
  assert_int_equal(rota_task_start(&first, return_after_gate, as_arg(1), &reply_on_loop), 0);
  assert_int_equal(rota_task_then(&next, first, add_one_on_loop, NULL, &on_loop), 0);
  on_loop.delay_ms = 20;
  assert_int_equal(rota_task_then(&delayed, next, add_one_on_loop, NULL, &on_loop), 0);
  rota_loop_release(loop.binding);
  assert_true(loop_poll(&loop));
  assert_true(loop_poll(&loop));
  uint64_t opened_at = now_ms();
  gate_open(&gate);
  loop_drain(&loop);
  assert_true(now_ms() - opened_at >= 20);
  assert_int_equal(outcome.calls, 1);
  assert_int_equal(result_of(first), 1);
  assert_int_equal(result_of(next), 2);
  assert_int_equal(result_of(delayed), 3);
}

static void cancel_on_thread(void *token) {
  rota_token_cancel(token);
}

static void canceling_a_delay_lets_the_close_finish(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  on_loop.delay_ms = AN_HOUR;
  on_loop.done = record_on_loop;
  assert_int_equal(rota_token_create(&on_loop.token, NULL), 0);
  assert_int_equal(rota_task_start(NULL, return_on_loop, NULL, &on_loop), 0);
  rota_loop_close(loop.binding);
  assert_true(loop_poll(&loop));
  run_on_thread(cancel_on_thread, on_loop.token);
  loop_finish(&loop);
  rota_token_release(on_loop.token);
  assert_int_equal(outcome.calls, 1);
  assert_int_equal(outcome.result, ROTA_ECANCELED);
}

static void a_canceled_task_still_replies(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  assert_int_equal(rota_current_schedule(wait_at_gate, &gate), 0);
  rota_task *task;
  assert_int_equal(rota_task_start(&task, return_arg, NULL, &reply_on_loop), 0);
  assert_int_equal(rota_task_cancel(task), 0);
  gate_open(&gate);
  loop_run(&loop);
  assert_int_equal(outcome.calls, 1);
  assert_int_equal(outcome.result, ROTA_ECANCELED);
  rota_task_release(task);
  loop_finish(&loop);
}

static void a_refused_task_leaves_no_hold(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  rota_scheduler *scheduler = new_scheduler(NULL);
  rota_group *group = new_group(scheduler, NULL);
  finish_scheduler(scheduler);
  reply_on_loop.executor = rota_group_executor(group);
  assert_int_equal(rota_task_start(NULL, return_arg, NULL, &reply_on_loop), ROTA_ECLOSED);
  loop_run(&loop);
  assert_int_equal(outcome.calls, 0);
  rota_group_release(group);
  loop_finish(&loop);
}

static int tick_three_times(void *ticks) {
  CHECK(is_on_loop(&loop));
  return ++*(int *)ticks == 3 ? 3 : 0;
}

static void a_periodic_task_goes_on_after_the_close_until_it_ends(void **state) {
  (void)state;
  static int ticks;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_task *task;
  assert_int_equal(rota_task_every(&task, 1, tick_three_times, &ticks, &on_loop), 0);
  loop_finish(&loop);
  assert_int_equal(result_of(task), 3);
}

static void wait_in_vain(void *task) {
  CHECK_EQUAL(rota_task_wait(task, ROTA_FOREVER, NULL), ROTA_EDEADLOCK);
  CHECK_EQUAL(rota_task_wait(task, 1, NULL), ROTA_ETIMEDOUT);
}

static void the_loops_thread_cannot_wait_for_a_task_bound_for_it(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_task *first, *next;
  assert_int_equal(rota_task_start(&first, return_on_loop, as_arg(1), &on_loop), 0);
  assert_int_equal(rota_task_then(&next, first, add_one_on_loop, NULL, &on_loop), 0);
  assert_int_equal(rota_loop_post(loop.binding, wait_in_vain, next), 0);
  wait_in_vain(first);
  wait_in_vain(next);
  loop_finish(&loop);
  assert_int_equal(rota_task_wait(next, ROTA_FOREVER, NULL), 0);
  assert_int_equal(result_of(first), 1);
  assert_int_equal(result_of(next), 2);
}

static void the_loops_thread_can_wait_for_a_task_that_only_replies_to_it(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_task *task;
  assert_int_equal(rota_task_start(&task, return_arg, as_arg(5), &reply_on_loop), 0);
  assert_int_equal(result_of(task), 5);
  assert_int_equal(outcome.calls, 0);
  loop_finish(&loop);
  assert_int_equal(outcome.calls, 1);
}

static int ask_the_loop(void *number) {
  rota_task *task;
  int result = -1;
  if (CHECK_OK(rota_task_start(&task, return_on_loop, number, &on_loop))) {
    CHECK_OK(rota_task_wait(task, ROTA_FOREVER, &result));
    rota_task_release(task);
  }
  CHECK_EQUAL(result, as_number(number));
  return result;
}

static void workers_can_wait_for_the_loop(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  for (size_t i = 0; i < 50; i++)
    assert_int_equal(rota_task_start(NULL, ask_the_loop, as_arg(i), &reply_on_loop), 0);
  loop_run(&loop);
  assert_int_equal(outcome.calls, 50);
  loop_finish(&loop);
}

static int count_items_on_loop(size_t begin, size_t end, void *count) {
  CHECK(is_on_loop(&loop));
  *(size_t *)count += end - begin;
  return 0;
}

static int count_1000_on_loop(void *count) {
  return rota_parallel_for(0, 1000, count_items_on_loop, count,
                           &(rota_parallel_options){.executor = loop.executor});
}

static void an_algorithm_sent_to_the_loop_runs_there(void **state) {
  (void)state;
  static size_t count;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  assert_int_equal(count_1000_on_loop(&count), 0);
  assert_int_equal(count, 1000);
  assert_int_equal(rota_task_start(NULL, count_1000_on_loop, &count, &reply_on_loop), 0);
  loop_run(&loop);
  assert_int_equal(count, 2000);
  loop_finish(&loop);
}

static void check_current(void *scheduler) {
  CHECK(rota_current_get() == scheduler);
  outcome.calls++;
}

static void callbacks_see_the_scheduler_that_the_loops_thread_attached(void **state) {
  const struct fixture *fixture = *state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  assert_int_equal(rota_loop_post(loop.binding, check_current, fixture->scheduler), 0);
  loop_finish(&loop);
  assert_int_equal(outcome.calls, 1);
}

static void on_stat(uv_fs_t *request) {
  record_outcome((int)request->result, &outcome);
  uv_fs_req_cleanup(request);
}

static void a_full_scheduler_holds_up_neither_another_nor_libuvs_pool(void **state) {
  const struct fixture *fixture = *state;
  static uv_fs_t request;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  for (unsigned i = 0; i < fixture->workers; i++)
    assert_int_equal(rota_current_schedule(wait_at_gate, &gate), 0);
  eventually(stats_of(fixture->scheduler).running == fixture->workers);
  rota_scheduler *other = new_scheduler(NULL);
  reply_on_loop.executor = rota_scheduler_executor(other);
  assert_int_equal(rota_task_start(NULL, return_arg, NULL, &reply_on_loop), 0);
  assert_int_equal(uv_fs_stat(&loop.uv, &request, "/", on_stat), 0);
  loop_run(&loop);
  assert_int_equal(outcome.calls, 2);
  assert_int_equal(stats_of(fixture->scheduler).running, fixture->workers);
  gate_open(&gate);
  finish_scheduler(other);
  loop_finish(&loop);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(a_task_and_its_done_run_on_the_loop),
      TEST_AT_EACH_SIZE(while_busy_the_loop_runs_until_every_done_has),
      TEST_AT_EACH_SIZE(while_busy_work_that_outstanding_work_starts_counts_at_once),
      TEST_AT_EACH_SIZE(continuations_hop_between_the_loop_and_the_pool),
      TEST_AT_EACH_SIZE(close_waits_for_dones_continuations_and_delays),
      TEST(canceling_a_delay_lets_the_close_finish),
      TEST_WITH_WORKERS(a_canceled_task_still_replies, 1),
      TEST(a_refused_task_leaves_no_hold),
      TEST(a_periodic_task_goes_on_after_the_close_until_it_ends),
      TEST(the_loops_thread_cannot_wait_for_a_task_bound_for_it),
      TEST(the_loops_thread_can_wait_for_a_task_that_only_replies_to_it),
      TEST_AT_EACH_SIZE(workers_can_wait_for_the_loop),
      TEST(an_algorithm_sent_to_the_loop_runs_there),
      TEST_WITH_WORKERS(callbacks_see_the_scheduler_that_the_loops_thread_attached, 1),
      TEST_AT_EACH_SIZE(a_full_scheduler_holds_up_neither_another_nor_libuvs_pool),
  };
  return RUN_TESTS(tests, argc, argv);
}
