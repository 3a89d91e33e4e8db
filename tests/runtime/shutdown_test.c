/* rota_shutdown: what it waits for, when it refuses, and life afterwards. */
#include "tests/runtime/census.h"
#include "tests/runtime/scene.h"

static void shutdown_of_an_unused_runtime_needs_no_wait(void **state UNUSED) {
  assert_int_equal(rota_shutdown(0), 0);
  assert_int_equal(rota_shutdown(ROTA_FOREVER), 0);
  assert_int_equal(take_census().threads, 0);
}

static void sleep_then_finish(void *unused) {
  rota_sleep(10);
  finish(unused);
}

static void shutdown_waits_for_every_scheduler_and_leaves_no_thread(void **state UNUSED) {
  schedule_many(scene.scheduler, 20, sleep_then_finish);
  schedule_many(rota_current_get(), 20, sleep_then_finish);
  assert_int_equal(rota_current_register_shutdown_event(scene.event), 0);
  release_scheduler();
  assert_int_equal(rota_shutdown(patience_ms()), 0);
  assert_int_equal(latch_count(&scene.finished), 40);
  assert_int_equal(rota_event_wait(scene.event, 0), 0);
  assert_int_equal(rota_event_wait(scene.ended, 0), 0);
  eventually(take_census().threads == 0);
}

static void shutdown_times_out_on_a_referenced_scheduler_which_still_works(void **state UNUSED) {
  assert_int_equal(rota_shutdown(0), ROTA_ETIMEDOUT);
  uint64_t start = now_ms();
  assert_int_equal(rota_shutdown(QUIET_MS), ROTA_ETIMEDOUT);
  assert_true(now_ms() - start >= QUIET_MS);
  run_as_task(scene.scheduler, sleep_then_finish, NULL);
}

static void shutdown_times_out_on_a_running_task_and_can_be_repeated(void **state UNUSED) {
  occupy(rota_current_get(), 1);
  assert_int_equal(rota_shutdown(QUIET_MS), ROTA_ETIMEDOUT);
  assert_int_equal(rota_current_schedule(finish, NULL), 0);
  gate_open(&scene.go);
  assert_int_equal(rota_shutdown(patience_ms()), 0);
  assert_int_equal(latch_count(&scene.finished), 2);
}

static void check_shutdown_is_refused(void *unused UNUSED) {
  CHECK_EQUAL(rota_shutdown(0), ROTA_EDEADLOCK);
  CHECK_EQUAL(rota_shutdown(patience_ms()), ROTA_EDEADLOCK);
}

static void shutdown_from_a_task_is_refused(void **state UNUSED) {
  run_as_task(scene.scheduler, check_shutdown_is_refused, NULL);
}

static void shutdown_with_an_attachment_is_refused_and_keeps_the_default(void **state UNUSED) {
  int64_t default_id = rota_scheduler_id(rota_current_get());
  CHECK_OK(rota_scheduler_attach(scene.scheduler));
  check_shutdown_is_refused(NULL);
  CHECK_OK(rota_current_detach());
  assert_int_equal(rota_scheduler_id(rota_current_get()), default_id);
}

static void use_default_before_and_after_go(void *unused UNUSED) {
  int64_t first_id = rota_scheduler_id(rota_current_get());
  latch_arrive(&scene.started);
  gate_wait(&scene.go);
  CHECK_EQUAL(rota_current_id(), -1);
  CHECK_OK(rota_current_schedule(finish, NULL));
  CHECK(rota_current_id() > first_id);
}

static void a_thread_that_used_the_old_default_gets_a_new_one(void **state UNUSED) {
  uv_thread_t thread = start_thread(use_default_before_and_after_go, NULL);
  latch_wait(&scene.started, 1);
  CHECK_OK(rota_shutdown(patience_ms()));
  gate_open(&scene.go);
  join_thread(thread);
  assert_true(latch_wait(&scene.finished, 1));
}

static void spawn_descendants(void *depth) {
  if (as_number(depth) > 0)
    CHECK_OK(rota_current_schedule(spawn_descendants, as_arg(as_number(depth) - 1)));
  finish(NULL);
}

static void tasks_go_on_scheduling_during_shutdown(void **state UNUSED) {
  assert_int_equal(rota_current_schedule(spawn_descendants, as_arg(999)), 0);
  assert_int_equal(rota_shutdown(patience_ms()), 0);
  assert_int_equal(latch_count(&scene.finished), 1000);
}

static void shut_down_after_tasks(void *unused UNUSED) {
  CHECK_OK(rota_shutdown(patience_ms()));
  CHECK_EQUAL(latch_count(&scene.finished), 4);
}

static void several_threads_can_shut_down_at_once(void **state UNUSED) {
  schedule_many(rota_current_get(), 4, sleep_then_finish);
  uv_thread_t threads[4];
  for (size_t i = 0; i < COUNT_OF(threads); i++)
    threads[i] = start_thread(shut_down_after_tasks, NULL);
  for (size_t i = 0; i < COUNT_OF(threads); i++)
    join_thread(threads[i]);
}

static int end_input(void *item UNUSED, void *unused UNUSED) {
  finish(NULL);
  return ROTA_ECLOSED;
}

/* Each of these finishes one task on the default scheduler. */

static void schedule_one(void) {
  CHECK_OK(rota_current_schedule(finish, NULL));
}

static void run_one_pipeline(void) {
  CHECK_OK(rota_pipeline_run(&(rota_pipeline){.item_size = 1,
                                              .source = end_input,
                                              .stages = &(rota_stage){.fn = end_input},
                                              .stage_count = 1}));
}

static void start_one_agent(void) {
  rota_channel *channel = NULL;
  CHECK_OK(rota_channel_create(&channel, 1, 1));
  CHECK_OK(rota_channel_send(channel, "", 0, NULL));
  CHECK_OK(rota_agent_start(NULL, channel, end_input, NULL, NULL));
  rota_channel_release(channel);
}

static void use_default_now_and_then(void *unused UNUSED) {
  static void (*const ways[])(void) = {schedule_one, run_one_pipeline, start_one_agent};
  for (size_t i = 0; i < scaled(900); i++) {
    ways[i % COUNT_OF(ways)]();
    spin_for_us(i % 200);
  }
  gate_open(&scene.go);
}

/* The submitter can make a new default at any moment, which a shutdown may then wait for. */
static void
work_for_the_default_that_races_shutdown_is_neither_refused_nor_lost(void **state UNUSED) {
  uv_thread_t thread = start_thread(use_default_now_and_then, NULL);
  while (!gate_is_open(&scene.go)) {
    int result = rota_shutdown(1);
    CHECK(result == 0 || result == ROTA_ETIMEDOUT);
  }
  join_thread(thread);
  assert_int_equal(rota_shutdown(patience_ms()), 0);
  assert_int_equal(latch_count(&scene.finished), scaled(900));
}

static void the_runtime_restarts_any_number_of_times(void **state UNUSED) {
  for (size_t round = 1; round <= scaled(200); round++) {
    assert_int_equal(rota_current_schedule(finish, NULL), 0);
    assert_int_equal(rota_shutdown(patience_ms()), 0);
    assert_int_equal(latch_count(&scene.finished), round);
  }
  eventually(take_census().threads == 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      SCENE_TEST(shutdown_of_an_unused_runtime_needs_no_wait),
      SCENE_AT_EACH_SIZE(shutdown_waits_for_every_scheduler_and_leaves_no_thread),
      SCENE_WITH_WORKERS(shutdown_times_out_on_a_referenced_scheduler_which_still_works, 1),
      SCENE_TEST(shutdown_times_out_on_a_running_task_and_can_be_repeated),
      SCENE_WITH_WORKERS(shutdown_from_a_task_is_refused, 1),
      SCENE_WITH_WORKERS(shutdown_with_an_attachment_is_refused_and_keeps_the_default, 1),
      SCENE_TEST(a_thread_that_used_the_old_default_gets_a_new_one),
      SCENE_TEST(tasks_go_on_scheduling_during_shutdown),
      SCENE_TEST(several_threads_can_shut_down_at_once),
      SCENE_TEST(work_for_the_default_that_races_shutdown_is_neither_refused_nor_lost),
      SCENE_TEST(the_runtime_restarts_any_number_of_times),
  };
  return RUN_TESTS(tests, argc, argv);
}
