/* Schedule groups: their handles, their limits on concurrency, and serial groups. */
#include "tests/runtime/scene.h"

#include <stdlib.h>

static void limit_group_to(unsigned limit) {
  scene.group = new_group(scene.scheduler, &(rota_group_options){.max_concurrency = limit});
}

static void fill_group(size_t count, rota_fn fn) {
  for (size_t i = 0; i < count; i++)
    CHECK_OK(rota_group_schedule(scene.group, fn, as_arg(i)));
}

static void reference_and_release_return_the_new_count(void **state UNUSED) {
  rota_group *group = new_group(scene.scheduler, NULL);
  assert_int_equal(rota_group_reference(group), 2);
  assert_int_equal(rota_group_release(group), 1);
  assert_int_equal(rota_group_release(group), 0);
}

static void group_ids_are_not_reused(void **state UNUSED) {
  int64_t ids[20];
  for (size_t i = 0; i < COUNT_OF(ids); i++) {
    rota_scheduler *scheduler = new_scheduler(NULL);
    rota_group *group = new_group(scheduler, NULL);
    ids[i] = rota_group_id(group);
    rota_group_release(group);
    finish_scheduler(scheduler);
    assert_true(ids[i] >= 0);
    for (size_t earlier = 0; earlier < i; earlier++)
      assert_int_not_equal(ids[earlier], ids[i]);
  }
}

static void a_released_group_still_runs_what_it_accepted(void **state UNUSED) {
  occupy(scene.scheduler, scene.workers);
  for (unsigned limit = 0; limit < 3; limit++) {
    limit_group_to(limit);
    fill_group(100, finish);
    assert_int_equal(rota_group_release(scene.group), 0);
    scene.group = NULL;
  }
  gate_open(&scene.go);
  assert_true(latch_wait(&scene.finished, scene.workers + 300));
}

static void store_group(void *out) {
  *(rota_group **)out = rota_context_group();
  latch_arrive(&scene.finished);
}

static void a_task_knows_the_group_that_it_was_sent_to(void **state UNUSED) {
  static rota_group *seen[3];
  limit_group_to(0);
  assert_null(rota_context_group());
  CHECK_OK(rota_group_schedule(scene.group, store_group, (void *)&seen[0]));
  CHECK_OK(rota_scheduler_schedule(scene.scheduler, store_group, (void *)&seen[1]));
  CHECK_OK(rota_scheduler_schedule(scene.scheduler, store_group, (void *)&seen[2]));
  assert_true(latch_wait(&scene.finished, 3));
  assert_ptr_equal(seen[0], scene.group);
  assert_non_null(seen[1]);
  assert_ptr_not_equal(seen[1], scene.group);
  assert_ptr_equal(seen[1], seen[2]);
}

static void release_borrowed_group(void *unused UNUSED) {
  CHECK_EQUAL(rota_group_release(rota_context_group()), ROTA_EUNBALANCED);
}

static void the_default_group_cannot_be_released_away(void **state UNUSED) {
  run_as_task(scene.scheduler, release_borrowed_group, NULL);
  run_as_task(scene.scheduler, do_nothing, NULL);
}

static void a_limited_group_reaches_its_limit_and_stops_there(void **state UNUSED) {
  limit_group_to(3);
  fill_group(10, hold_asleep);
  assert_true(latch_wait(&scene.started, 3));
  run_as_task(scene.scheduler, do_nothing, NULL);
  assert_stays(latch_count(&scene.started) == 3);
  gate_open(&scene.go);
  assert_true(latch_wait(&scene.finished, 10));
}

static void a_limited_group_never_passes_its_limit(void **state UNUSED) {
  limit_group_to(3);
  fill_group(200, work_briefly);
  assert_true(latch_wait(&scene.finished, 200));
  assert_in_range(scene.meter.peak, 1, 3);
}

static void wait_if_among_first_three(void *number) {
  CHECK(as_number(number) < 3 || rota_event_wait(scene.event, 0) == 0);
  wait_for_event(NULL);
}

static void waiters_count_against_the_limit_and_the_rest_hold_no_thread(void **state UNUSED) {
  limit_group_to(3);
  fill_group(500, wait_if_among_first_three);
  eventually(stats_of(scene.scheduler).blocked == 3);
  run_as_task(scene.scheduler, do_nothing, NULL);
  assert_stays(latch_count(&scene.started) == 3);
  assert_int_equal(stats_of(scene.scheduler).queued, 497);
  assert_in_range(stats_of(scene.scheduler).threads, threads_of_waiters(3),
                  threads_of_waiters(3) + scene.workers);
  rota_event_set(scene.event);
  assert_true(latch_wait(&scene.finished, 500));
}

/* With the first task stuck in one of two places, the rest pass through the other one by one. */
static void run_in_turn_behind_the_first(void *number) {
  if (as_number(number) == 0)
    CHECK_OK(rota_event_wait(scene.event, patience_ms()));
  else
    CHECK_EQUAL(as_number(number), latch_count(&scene.finished) + 1);
  latch_arrive(&scene.finished);
}

static void a_limited_group_starts_tasks_in_fifo_order(void **state UNUSED) {
  limit_group_to(2);
  fill_group(300, run_in_turn_behind_the_first);
  assert_true(latch_wait(&scene.finished, 299));
}

/* Plain memory: only the serial group protects it. */
static size_t turns_taken;

static void take_turn(void *number) {
  meter_enter(&scene.meter);
  CHECK_EQUAL(as_number(number), turns_taken);
  if (turns_taken % 50 == 7)
    rota_yield();
  if (turns_taken % 250 == 9)
    rota_sleep(1);
  turns_taken++;
  meter_leave(&scene.meter);
}

static void a_serial_group_runs_in_order_and_never_overlaps(void **state UNUSED) {
  turns_taken = 0;
  limit_group_to(1);
  fill_group(1000, take_turn);
  release_scheduler();
  assert_event_comes(scene.ended);
  assert_int_equal(turns_taken, 1000);
  assert_int_equal(scene.meter.peak, 1);
}

enum { SUBMITTERS = 4, PER_SUBMITTER = 5000 };
static size_t seen_from[SUBMITTERS];

static void check_submitters_order(void *number) {
  CHECK_EQUAL(as_number(number) / SUBMITTERS, seen_from[as_number(number) % SUBMITTERS]++);
  turns_taken++;
}

static void submit_numbered_tasks(void *submitter) {
  for (size_t i = 0; i < scaled(PER_SUBMITTER); i++)
    CHECK_OK(rota_group_schedule(scene.group, check_submitters_order,
                                 as_arg(i * SUBMITTERS + as_number(submitter))));
}

static void a_serial_group_keeps_each_submitters_order(void **state UNUSED) {
  turns_taken = 0;
  limit_group_to(1);
  uv_thread_t threads[SUBMITTERS];
  for (size_t i = 0; i < SUBMITTERS; i++) {
    seen_from[i] = 0;
    threads[i] = start_thread(submit_numbered_tasks, as_arg(i));
  }
  for (size_t i = 0; i < SUBMITTERS; i++)
    join_thread(threads[i]);
  release_scheduler();
  assert_event_comes(scene.ended);
  assert_int_equal(turns_taken, SUBMITTERS * scaled(PER_SUBMITTER));
}

static void queue_successor_then_linger(void *unused UNUSED) {
  CHECK_OK(rota_group_schedule(scene.group, log_word, "successor"));
  rota_sleep(5);
  log_word("first");
}

static void a_serial_task_that_queues_on_its_own_group_finishes_first(void **state UNUSED) {
  limit_group_to(1);
  fill_group(1, queue_successor_then_linger);
  assert_true(latch_wait(&scene.finished, 2));
  assert_string_equal(order_log_text(&scene.log), "first successor");
}

struct strand {
  rota_group *group;
  unsigned steps; /* protected by the group */
};
static struct strand *strands;
enum { STEPS = 3 };

static void take_step(void *number) {
  CHECK_EQUAL(strands[as_number(number) / STEPS].steps++, as_number(number) % STEPS);
}

static void a_hundred_thousand_serial_groups_share_the_workers(void **state UNUSED) {
  size_t count = scaled(100000);
  strands = calloc(count, sizeof *strands);
  assert_non_null(strands);
  for (size_t i = 0; i < count; i++)
    strands[i].group = new_group(scene.scheduler, &(rota_group_options){.max_concurrency = 1});
  for (size_t step = 0; step < STEPS; step++)
    for (size_t i = 0; i < count; i++)
      CHECK_OK(rota_group_schedule(strands[i].group, take_step, as_arg(i * STEPS + step)));
  assert_in_range(stats_of(scene.scheduler).threads, 0, scene.workers);
  release_scheduler();
  assert_event_comes(scene.ended);
  for (size_t i = 0; i < count; i++) {
    assert_int_equal(strands[i].steps, STEPS);
    assert_int_equal(rota_group_release(strands[i].group), 0);
  }
  free(strands);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      SCENE_WITH_WORKERS(reference_and_release_return_the_new_count, 1),
      SCENE_TEST(group_ids_are_not_reused),
      SCENE_AT_EACH_SIZE(a_released_group_still_runs_what_it_accepted),
      SCENE_WITH_WORKERS(a_task_knows_the_group_that_it_was_sent_to, 1),
      SCENE_WITH_WORKERS(the_default_group_cannot_be_released_away, 1),
      SCENE_WITH_WORKERS(a_limited_group_reaches_its_limit_and_stops_there, 4),
      SCENE_WITH_WORKERS(a_limited_group_reaches_its_limit_and_stops_there, 64),
      SCENE_AT_EACH_SIZE(a_limited_group_never_passes_its_limit),
      SCENE_AT_EACH_SIZE(waiters_count_against_the_limit_and_the_rest_hold_no_thread),
      SCENE_AT_EACH_SIZE(a_limited_group_starts_tasks_in_fifo_order),
      SCENE_AT_EACH_SIZE(a_serial_group_runs_in_order_and_never_overlaps),
      SCENE_AT_EACH_SIZE(a_serial_group_keeps_each_submitters_order),
      SCENE_AT_EACH_SIZE(a_serial_task_that_queues_on_its_own_group_finishes_first),
      SCENE_AT_EACH_SIZE(a_hundred_thousand_serial_groups_share_the_workers),
  };
  return RUN_TESTS(tests, argc, argv);
}
