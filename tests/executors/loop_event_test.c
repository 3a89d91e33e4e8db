/* Events delivered to a loop: plain ones, shutdown events and room events. */
#include "tests/executors/test_loop.h"

static struct test_loop loop;
static struct outcome outcome;
static rota_event *event;

static void start(rota_keep_alive mode) {
  loop_open(&loop, mode);
  outcome = (struct outcome){0};
  event = new_event();
}

static void finish_expecting(size_t calls, int result) {
  rota_event_release(event);
  loop_finish(&loop);
  assert_int_equal(outcome.calls, calls);
  assert_int_equal(outcome.result, result);
}

static void record_on_loop(int result, void *record) {
  CHECK(is_on_loop(&loop));
  record_outcome(result, record);
}

static void watch(void *watched) {
  CHECK_OK(rota_loop_on_event(loop.binding, watched, record_on_loop, &outcome));
}

static void pulse(void *pulsed) {
  rota_event_set(pulsed);
  rota_event_reset(pulsed);
}

static void a_set_is_delivered_once_even_if_a_reset_follows(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  watch(event);
  loop_poll(&loop);
  assert_int_equal(outcome.calls, 0);
  run_on_thread(pulse, event);
  pulse(event);
  finish_expecting(1, 0);
}

static void an_event_that_is_already_set_is_delivered_by_the_loop(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_event_set(event);
  watch(event);
  run_on_thread(watch, event);
  assert_int_equal(outcome.calls, 0);
  finish_expecting(2, 0);
}

static void close_cancels_every_unfired_callback(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  for (size_t i = 0; i < 10000; i++)
    watch(event);
  run_on_thread(close_binding, loop.binding);
  rota_event_set(event);
  finish_expecting(10000, ROTA_ECANCELED);
}

static void the_watch_keeps_its_event(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  watch(event);
  finish_expecting(1, ROTA_ECANCELED);
}

static void expect_calls(void *count) {
  CHECK_EQUAL(outcome.calls, as_number(count));
}

static void a_callback_takes_its_place_among_the_posts(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  watch(event);
  assert_int_equal(rota_loop_post(loop.binding, expect_calls, as_arg(0)), 0);
  rota_event_set(event);
  assert_int_equal(rota_loop_post(loop.binding, expect_calls, as_arg(1)), 0);
  finish_expecting(1, 0);
}

static void while_busy_an_unfired_callback_keeps_the_loop_alive(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  loop_run(&loop);
  watch(event);
  assert_true(loop_poll(&loop));
  assert_true(loop_poll(&loop));
  run_on_thread(pulse, event);
  loop_run(&loop);
  assert_int_equal(outcome.calls, 1);
  finish_expecting(1, 0);
}

static void while_busy_the_next_poll_notices_another_threads_watch(void **state) {
  (void)state;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  loop_run(&loop);
  run_on_thread(watch, event);
  uv_ref((uv_handle_t *)&loop.watchdog); /* stands for the loop's other business */
  loop_poll(&loop);
  uv_unref((uv_handle_t *)&loop.watchdog);
  assert_true(loop_poll(&loop));
  pulse(event);
  loop_run(&loop);
  finish_expecting(1, 0);
}

static void a_set_that_races_the_close_gives_one_outcome(void **state) {
  (void)state;
  for (size_t round = 0; round < scaled(1000); round++) {
    start(ROTA_KEEP_ALIVE_UNTIL_CLOSED);
    for (size_t i = 0; i < 50; i++)
      watch(event);
    uv_thread_t thread;
    assert_int_equal(uv_thread_create(&thread, pulse, event), 0);
    spin_for_us(round % 100);
    loop_finish(&loop);
    uv_thread_join(&thread);
    rota_event_release(event);
    assert_int_equal(outcome.calls, 50);
    assert_true(outcome.result == 0 || outcome.result == ROTA_ECANCELED);
  }
}

static size_t replies;

static void reply(void *unused) {
  (void)unused;
  CHECK_OK(rota_loop_post(loop.binding, add_one, &replies));
}

static void release_scheduler(void *scheduler) {
  CHECK_EQUAL(rota_scheduler_release(scheduler), 0);
}

static void the_last_reference_to_a_scheduler_can_go_in_a_loop_callback(void **state) {
  (void)state;
  static struct gate released;
  start(ROTA_KEEP_ALIVE_WHILE_BUSY);
  rota_scheduler *scheduler = new_scheduler_with_slots(1);
  assert_int_equal(rota_scheduler_register_shutdown_event(scheduler, event), 0);
  watch(event);
  assert_int_equal(rota_scheduler_schedule(scheduler, wait_at_gate, &released), 0);
  for (size_t i = 0; i < 1000; i++)
    assert_int_equal(rota_scheduler_schedule(scheduler, reply, NULL), 0);
  assert_int_equal(rota_loop_post(loop.binding, release_scheduler, scheduler), 0);
  assert_int_equal(rota_loop_post(loop.binding, open_gate, &released), 0);
  loop_run_until(&loop, &outcome.calls, 1);
  assert_int_equal(replies, 1000);
  finish_expecting(1, 0);
}

static struct {
  rota_executor *executor;
  size_t left, pauses;
} feed;

static void feed_until_full(int result, void *unused) {
  CHECK_OK(result);
  int error = 0;
  while (feed.left > 0 && (error = rota_executor_schedule(feed.executor, reply, NULL, 0)) == 0)
    feed.left--;
  if (error && CHECK_EQUAL(error, ROTA_EFULL)) {
    feed.pauses++;
    rota_event *room = rota_executor_room_event(feed.executor);
    CHECK_OK(rota_loop_on_event(loop.binding, room, feed_until_full, unused));
  }
}

static void a_loop_learns_that_a_bounded_group_has_room_again(void **state) {
  const struct fixture *fixture = *state;
  static struct gate full;
  full = (struct gate){0};
  loop_open(&loop, ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_group *group =
      new_group(fixture->scheduler, &(rota_group_options){.max_concurrency = 1, .max_queued = 4});
  replies = feed.pauses = 0;
  feed.executor = rota_group_executor(group);
  feed.left = scaled(10000);
  assert_int_equal(rota_group_schedule(group, wait_at_gate, &full), 0);
  feed_until_full(0, NULL);
  assert_int_equal(feed.pauses, 1);
  gate_open(&full);
  loop_run_until(&loop, &replies, scaled(10000));
  loop_finish(&loop);
  rota_group_release(group);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(a_set_is_delivered_once_even_if_a_reset_follows),
      TEST(an_event_that_is_already_set_is_delivered_by_the_loop),
      TEST(close_cancels_every_unfired_callback),
      TEST(the_watch_keeps_its_event),
      TEST(a_callback_takes_its_place_among_the_posts),
      TEST(while_busy_an_unfired_callback_keeps_the_loop_alive),
      TEST(while_busy_the_next_poll_notices_another_threads_watch),
      TEST(a_set_that_races_the_close_gives_one_outcome),
      TEST(the_last_reference_to_a_scheduler_can_go_in_a_loop_callback),
      TEST_AT_EACH_SIZE(a_loop_learns_that_a_bounded_group_has_room_again),
  };
  return RUN_TESTS(tests, argc, argv);
}
