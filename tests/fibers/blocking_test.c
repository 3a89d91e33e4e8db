/* A blocking call holds up the fibers of its thread, and nothing else. */
#include "tests/fibers/stage.h"

enum { REPORT_MS = 1000 };

static bool take_report(void) {
  return reports_take(ROTA_ETHREAD, "ready");
}

/* Lets the fibers go. On a slow machine they may have been held up for long enough to report. */
static void end_the_holdup(void) {
  gate_open(&scene.go);
  rota_event_set(scene.event);
  finish_scheduler(scene.scheduler);
  scene.scheduler = NULL;
  (void)take_report();
}

/* The only thread has a task in `wait`, and is then taken by `hold`. */
static void wait_behind(rota_fn wait, rota_fn hold) {
  schedule_many(scene.scheduler, 1, wait);
  await_blocked(1);
  unsigned started = latch_count(&scene.started);
  schedule_many(scene.scheduler, 1, hold);
  assert_true(latch_wait(&scene.started, started + 1));
  assert_int_equal(stats_of(scene.scheduler).threads, 1);
}

static void nap(void *unused UNUSED) {
  rota_sleep(1);
}

static void injection_serves_unstarted_work(void **state UNUSED) {
  scene.scheduler = new_fibers(0);
  wait_behind(wait_for_event, hold_asleep);
  rota_event_set(scene.event);
  run_as_task(scene.scheduler, nap, NULL);
  assert_int_equal(latch_count(&scene.finished), 0);
  end_the_holdup();
  assert_int_equal(latch_count(&scene.finished), 2);
}

/* A wake-up goes to someone who can run. */

static rota_mutex mutex;
static rota_channel *channel;
static struct latch served;

/* The first in line is held up, so the second must be served by one `release`. */
static void assert_is_passed_on(rota_fn wait, rota_fn hold, void (*release)(void)) {
  served = (struct latch){0};
  wait_behind(wait, hold);
  assert_int_equal(rota_scheduler_set_concurrency(scene.scheduler, 2, 2), 0);
  schedule_many(scene.scheduler, 1, wait);
  await_blocked(2);
  uv_sleep(2); /* so that the first is old enough for a reservation */
  release();
  latch_wait(&served, 1);
  if (channel)
    rota_channel_close(channel);
  end_the_holdup();
  rota_channel_release(channel);
  channel = NULL;
}

static void lock_mutex(void *unused UNUSED) {
  CHECK_OK(rota_mutex_lock(&mutex));
  CHECK_OK(rota_mutex_unlock(&mutex));
  latch_arrive(&served);
}

static void unlock_mutex(void) {
  CHECK_OK(rota_mutex_unlock(&mutex));
}

static void a_mutex_passes_a_waiter_whose_thread_sleeps(void **state UNUSED) {
  assert_int_equal(rota_mutex_lock(&mutex), 0);
  assert_is_passed_on(lock_mutex, hold_asleep, unlock_mutex);
}

static void a_mutex_passes_a_waiter_whose_thread_computes(void **state UNUSED) {
  assert_int_equal(rota_mutex_lock(&mutex), 0);
  assert_is_passed_on(lock_mutex, compute_until_go, unlock_mutex);
}

static void receive_if_open(void *unused UNUSED) {
  if (rota_channel_receive(channel, &(char){0}, ROTA_FOREVER, NULL) == 0)
    latch_arrive(&served);
}

static void send_if_open(void *unused UNUSED) {
  if (rota_channel_send(channel, "", ROTA_FOREVER, NULL) == 0)
    latch_arrive(&served);
}

static void send_one(void) {
  CHECK_OK(rota_channel_send(channel, "", 0, NULL));
}

static void receive_one(void) {
  CHECK_OK(rota_channel_receive(channel, &(char){0}, 0, NULL));
}

static void a_message_passes_a_waiter_whose_thread_sleeps(void **state UNUSED) {
  assert_int_equal(rota_channel_create(&channel, 1, 1), 0);
  assert_is_passed_on(receive_if_open, hold_asleep, send_one);
}

static void a_message_passes_a_waiter_whose_thread_computes(void **state UNUSED) {
  assert_int_equal(rota_channel_create(&channel, 1, 1), 0);
  assert_is_passed_on(receive_if_open, compute_until_go, send_one);
}

static void room_passes_a_waiter_whose_thread_sleeps(void **state UNUSED) {
  assert_int_equal(rota_channel_create(&channel, 1, 1), 0);
  send_one();
  assert_is_passed_on(send_if_open, hold_asleep, receive_one);
}

static struct gate may_send;

/* Here the waker is itself what holds the first waiter up. */
static void send_then_block(void *unused UNUSED) {
  latch_arrive(&scene.started);
  gate_wait(&may_send);
  send_one();
  gate_wait(&scene.go);
}

static void let_it_send(void) {
  gate_open(&may_send);
}

static void a_message_passes_a_waiter_whose_waker_goes_on_to_block(void **state UNUSED) {
  assert_int_equal(rota_channel_create(&channel, 1, 1), 0);
  assert_is_passed_on(receive_if_open, send_then_block, let_it_send);
}

/* The rescue: the only slot is with another thread, which sleeps. */

static struct gate may_wait;

static void hold_then_wait(void *unused) {
  latch_arrive(&scene.started);
  gate_spin(&may_wait);
  wait_for_event(unused);
}

static void a_woken_fiber_goes_on_past_another_threads_sleeping_holder(void **state UNUSED) {
  schedule_many(scene.scheduler, 1, hold_then_wait);
  schedule_many(scene.scheduler, 1, hold_asleep);
  assert_true(latch_wait(&scene.started, 2));
  gate_open(&may_wait);
  await_blocked(1);
  assert_int_equal(rota_scheduler_set_concurrency(scene.scheduler, 1, 1), 0);
  rota_event_set(scene.event);
  assert_true(latch_wait(&scene.finished, 1));
}

/* The report. */

static void a_fiber_that_is_ready_behind_a_sleeping_thread_is_reported_once(void **state UNUSED) {
  wait_behind(wait_for_event, hold_asleep);
  uint64_t start = now_ms();
  rota_event_set(scene.event);
  eventually(take_report());
  assert_true(now_ms() - start >= REPORT_MS);
  uv_sleep(REPORT_MS + 200);
  assert_int_equal(reports_count(), 0);
  gate_open(&scene.go);
  assert_true(latch_wait(&scene.finished, 2));
}

static void nap_until_go(void *unused) {
  while (!gate_is_open(&scene.go))
    rota_sleep(QUIET_MS);
  finish(unused);
}

static void a_fiber_whose_sleep_ends_behind_a_sleeping_thread_is_reported(void **state UNUSED) {
  wait_behind(nap_until_go, hold_asleep);
  eventually(take_report());
}

static void a_sleeping_thread_whose_fibers_all_wait_is_not_reported(void **state UNUSED) {
  wait_behind(wait_for_event, hold_asleep);
  uv_sleep(REPORT_MS + 200);
  assert_int_equal(reports_count(), 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_CPUS(injection_serves_unstarted_work, 1),
      ON_FIBERS(a_mutex_passes_a_waiter_whose_thread_sleeps, 1),
      ON_FIBERS(a_mutex_passes_a_waiter_whose_thread_computes, 1),
      ON_FIBERS(a_message_passes_a_waiter_whose_thread_sleeps, 1),
      ON_FIBERS(a_message_passes_a_waiter_whose_thread_computes, 1),
      ON_FIBERS(room_passes_a_waiter_whose_thread_sleeps, 1),
      ON_FIBERS(a_message_passes_a_waiter_whose_waker_goes_on_to_block, 1),
      ON_FIBERS(a_woken_fiber_goes_on_past_another_threads_sleeping_holder, 2),
      ON_FIBERS(a_fiber_that_is_ready_behind_a_sleeping_thread_is_reported_once, 1),
      ON_FIBERS(a_fiber_whose_sleep_ends_behind_a_sleeping_thread_is_reported, 1),
      ON_FIBERS(a_sleeping_thread_whose_fibers_all_wait_is_not_reported, 1),
  };
  return RUN_TESTS(tests, argc, argv);
}
