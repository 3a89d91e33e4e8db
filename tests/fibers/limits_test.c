/* max_fibers and the limits of groups, while tasks wait; and the counters that show them. */
#include "tests/fibers/stage.h"

enum { STALL_MS = 1000, TASKS = 40 };

static void limit_fibers(unsigned max_fibers, unsigned slots) {
  scene.scheduler = new_scheduler(&(rota_policy){.kind = ROTA_FIBERS,
                                                 .min_concurrency = slots,
                                                 .max_concurrency = slots,
                                                 .max_fibers = max_fibers});
}

static void assert_stalls_and_loses_nothing(unsigned max_fibers, unsigned slots) {
  limit_fibers(max_fibers, slots);
  uint64_t start = now_ms();
  schedule_many(scene.scheduler, TASKS, wait_for_event);
  eventually(reports_take(ROTA_ETHREAD, "max_fibers"));
  assert_true(now_ms() - start >= STALL_MS);
  rota_stats stats = stats_of(scene.scheduler);
  assert_int_equal(stats.blocked, max_fibers);
  assert_int_equal(stats.queued, TASKS - max_fibers);
  assert_int_equal(latch_count(&scene.started), max_fibers);
  rota_event_set(scene.event);
  assert_true(latch_wait(&scene.finished, TASKS));
}

static void a_stall_at_max_fibers_is_reported_and_loses_nothing(void **state UNUSED) {
  assert_stalls_and_loses_nothing(8, 2);
}

static void a_stall_with_one_fiber_for_many_slots_is_the_same(void **state UNUSED) {
  assert_stalls_and_loses_nothing(1, 4);
}

static void nap_in_the_meter(void *ms) {
  meter_enter(&scene.meter);
  rota_sleep(as_number(ms));
  meter_leave(&scene.meter);
  finish(NULL);
}

static int fork_and_nap(void *depth) {
  if (as_number(depth) == 0) {
    nap_in_the_meter(as_arg(latch_count(&scene.finished) % 8 == 0));
    return 0;
  }
  void *below = as_arg(as_number(depth) - 1);
  return rota_invoke(fork_and_nap, below, fork_and_nap, below);
}

static void run_a_tree(void *unused UNUSED) {
  CHECK_OK(fork_and_nap(as_arg(5)));
}

static void fork_trees_that_wait_finish_with_any_number_of_fibers(void **state UNUSED) {
  for (unsigned max_fibers = 1; max_fibers <= 6; max_fibers++) {
    limit_fibers(max_fibers, 1 + max_fibers % 3);
    schedule_many(scene.scheduler, 4, run_a_tree);
    assert_true(latch_wait(&scene.finished, (size_t)max_fibers * 4 << 5));
    assert_in_range(scene.meter.peak, 1, max_fibers);
    finish_scheduler(scene.scheduler);
    scene.scheduler = NULL;
  }
}

static void a_stall_at_max_threads_names_fibers_as_a_remedy(void **state UNUSED) {
  scene.scheduler = new_scheduler(&(rota_policy){.max_threads = 1});
  schedule_many(scene.scheduler, 2, wait_for_event);
  eventually(reports_take(ROTA_ETHREAD, "ROTA_FIBERS"));
}

/* Groups. */

static void send_to_group(size_t count, rota_fn fn, void *arg) {
  for (size_t i = 0; i < count; i++)
    assert_int_equal(rota_group_schedule(scene.group, fn, arg), 0);
}

static rota_group_counters group_counters(void) {
  rota_group_counters counters = {0};
  CHECK_OK(rota_group_stats(scene.group, &counters));
  return counters;
}

static void a_waiting_task_keeps_its_place_in_a_limited_group(void **state UNUSED) {
  scene.group = new_group(scene.scheduler, &(rota_group_options){.max_concurrency = 3});
  send_to_group(TASKS, wait_for_event, NULL);
  await_blocked(3);
  run_as_task(scene.scheduler, do_nothing, NULL);
  assert_stays(latch_count(&scene.started) == 3);
  assert_int_equal(group_counters().blocked, 3);
  assert_int_equal(group_counters().queued, TASKS - 3);
  rota_event_set(scene.event);
  assert_true(latch_wait(&scene.finished, TASKS));
}

static void a_group_keeps_its_limit_while_tasks_sleep_and_yield(void **state UNUSED) {
  scene.group = new_group(scene.scheduler, &(rota_group_options){.max_concurrency = 3});
  for (size_t i = 0; i < 200; i++)
    send_to_group(1, nap_in_the_meter, as_arg(i % 2));
  assert_true(latch_wait(&scene.finished, 200));
  assert_in_range(scene.meter.peak, 2, 3);
}

static size_t next_in_series; /* only the serial group's tasks use it */

static void wait_in_series(void *number) {
  CHECK_EQUAL(next_in_series, as_number(number));
  rota_sleep(as_number(number) % 2);
  CHECK_EQUAL(next_in_series++, as_number(number));
  finish(NULL);
}

static void a_serial_group_keeps_its_order_while_tasks_wait(void **state UNUSED) {
  next_in_series = 0;
  scene.group = new_group(scene.scheduler, &(rota_group_options){.max_concurrency = 1});
  for (size_t i = 0; i < TASKS; i++)
    send_to_group(1, wait_in_series, as_arg(i));
  assert_true(latch_wait(&scene.finished, TASKS));
}

static void submit_waiting_for_room(void *unused UNUSED) {
  for (size_t i = 0; i < 20; i++)
    CHECK_OK(rota_executor_schedule(rota_group_executor(scene.group), finish, NULL, patience_ms()));
}

static void fibers_wait_for_room_in_a_bounded_group(void **state UNUSED) {
  scene.group = new_group(scene.scheduler, &(rota_group_options){.max_queued = 2});
  schedule_many(scene.scheduler, TASKS, submit_waiting_for_room);
  assert_true(latch_wait(&scene.finished, (size_t)TASKS * 20));
}

/* Counters. */

static void stats_count_each_waiting_task_for_its_own_group(void **state UNUSED) {
  scene.group = new_group(scene.scheduler, NULL);
  send_to_group(10, wait_for_event, NULL);
  schedule_many(scene.scheduler, 20, wait_for_event);
  eventually(stats_of(scene.scheduler).blocked == 30 && stats_of(scene.scheduler).running == 0);
  assert_int_equal(stats_of(scene.scheduler).completed, 0);
  assert_int_equal(group_counters().blocked, 10);
  assert_int_equal(group_counters().running, 0);

  send_to_group(1, hold_busy, NULL);
  assert_true(latch_wait(&scene.started, 31));
  eventually(stats_of(scene.scheduler).running == 1);
  assert_int_equal(stats_of(scene.scheduler).blocked, 30);
  assert_int_equal(group_counters().running, 1);
  assert_int_equal(group_counters().blocked, 10);

  gate_open(&scene.go);
  rota_event_set(scene.event);
  eventually(stats_of(scene.scheduler).completed == 31 && group_counters().completed == 11);
  eventually(stats_of(scene.scheduler).running == 0 && group_counters().running == 0);
  assert_int_equal(stats_of(scene.scheduler).blocked, 0);
  assert_int_equal(group_counters().blocked, 0);
}

static void wait_then_hold(void *unused) {
  await_event(scene.event);
  hold_busy(unused);
}

static void a_task_that_resumes_runs_for_its_own_group(void **state UNUSED) {
  scene.group = new_group(scene.scheduler, NULL);
  send_to_group(1, wait_then_hold, NULL);
  await_blocked(1);
  run_as_task(scene.scheduler, do_nothing, NULL);
  rota_event_set(scene.event);
  assert_true(latch_wait(&scene.started, 1));
  assert_int_equal(group_counters().running, 1);
  assert_int_equal(group_counters().blocked, 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      SCENE_TEST(a_stall_at_max_fibers_is_reported_and_loses_nothing),
      SCENE_TEST(a_stall_with_one_fiber_for_many_slots_is_the_same),
      SCENE_TEST(fork_trees_that_wait_finish_with_any_number_of_fibers),
      SCENE_TEST(a_stall_at_max_threads_names_fibers_as_a_remedy),
      ON_FIBERS_AT_EACH_SIZE(a_waiting_task_keeps_its_place_in_a_limited_group),
      ON_FIBERS_AT_EACH_SIZE(a_group_keeps_its_limit_while_tasks_sleep_and_yield),
      ON_FIBERS_AT_EACH_SIZE(a_serial_group_keeps_its_order_while_tasks_wait),
      ON_FIBERS_AT_EACH_SIZE(fibers_wait_for_room_in_a_bounded_group),
      ON_FIBERS_AT_EACH_SIZE(stats_count_each_waiting_task_for_its_own_group),
      ON_ONE_THREAD(a_task_that_resumes_runs_for_its_own_group),
  };
  return RUN_TESTS(tests, argc, argv);
}
