/* A task never changes thread, so tasks that wait must be spread over the threads as they start.
 * A worker leaves them to others only for a few milliseconds, so how even that comes out depends on
 * the kernel. The simulator checks it; these check that more workers are called, and no more than
 * there are slots. */
#include "tests/fibers/stage.h"

enum { SLOTS = 4, FEW = 4 * SLOTS, MANY = 1000 };

static void assert_spread(size_t count) {
  assert_true(latch_wait(&scene.started, count));
  eventually(stats_of(scene.scheduler).threads_started >= 2);
  assert_true(stats_of(scene.scheduler).threads_started <= SLOTS);
}

static void start_together(void *count) {
  schedule_many(scene.scheduler, as_number(count), wait_for_event);
}

static int wait_as_task(void *number) {
  wait_for_event(number);
  return 0;
}

static void start_locally(void *count) {
  for (size_t i = 0; i < as_number(count); i++)
    CHECK_OK(rota_task_start(NULL, wait_as_task, as_arg(i), NULL));
}

static void start_in_a_scope(void *count) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (size_t i = 0; i < as_number(count); i++)
    rota_scope_spawn(&scope, wait_as_task, as_arg(i));
  CHECK_OK(rota_scope_wait(&scope));
}

static void start_one_by_one(void *count) {
  for (size_t i = 0; i < as_number(count); i++) {
    schedule_on(scene.scheduler, wait_for_event, as_arg(i));
    latch_wait(&scene.started, i + 1);
  }
}

/* Each task starts the next, as the stages of a sieve do. */
static int start_next_and_wait(void *number) {
  if (as_number(number) > 0)
    CHECK_OK(rota_task_start(NULL, start_next_and_wait, as_arg(as_number(number) - 1), NULL));
  return wait_as_task(number);
}

static void start_in_a_chain(void *count) {
  start_next_and_wait(as_arg(as_number(count) - 1));
}

static void from_outside(rota_fn start, size_t count) {
  start(as_arg(count));
  assert_spread(count);
}

static void from_a_task(rota_fn start, size_t count) {
  schedule_on(scene.scheduler, start, as_arg(count));
  assert_spread(count);
}

#define SPREADING_TESTS(name, from, start)                                                         \
  static void few_##name(void **state UNUSED) {                                                    \
    from(start, FEW);                                                                              \
  }                                                                                                \
  static void many_##name(void **state UNUSED) {                                                   \
    from(start, MANY);                                                                             \
  }
SPREADING_TESTS(tasks_from_outside_are_spread, from_outside, start_together)
SPREADING_TESTS(tasks_that_trickle_in_are_spread, from_outside, start_one_by_one)
SPREADING_TESTS(tasks_that_a_task_queues_are_spread, from_a_task, start_together)
SPREADING_TESTS(tasks_in_a_local_queue_are_spread, from_a_task, start_locally)
SPREADING_TESTS(tasks_of_a_scope_are_spread, from_a_task, start_in_a_scope)
SPREADING_TESTS(tasks_that_start_each_other_are_spread, from_a_task, start_in_a_chain)

/* The worker that owns too many leaves tasks to the others only while they can take them. */
static void tasks_start_although_the_other_workers_are_busy(void **state UNUSED) {
  occupy(scene.scheduler, SLOTS - 1);
  start_together(as_arg(MANY));
  assert_true(latch_wait(&scene.started, SLOTS - 1 + MANY));
}

static void tasks_start_although_no_other_thread_can_be_had(void **state UNUSED) {
  scene.scheduler = new_scheduler(
      &(rota_policy){.kind = ROTA_FIBERS, .max_concurrency = SLOTS, .max_threads = 1});
  start_together(as_arg(MANY));
  assert_true(latch_wait(&scene.started, MANY));
}

#define FEW_AND_MANY(name) ON_FIBERS(few_##name, SLOTS), ON_FIBERS(many_##name, SLOTS)

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      FEW_AND_MANY(tasks_from_outside_are_spread),
      FEW_AND_MANY(tasks_that_trickle_in_are_spread),
      FEW_AND_MANY(tasks_that_a_task_queues_are_spread),
      FEW_AND_MANY(tasks_in_a_local_queue_are_spread),
      FEW_AND_MANY(tasks_of_a_scope_are_spread),
      FEW_AND_MANY(tasks_that_start_each_other_are_spread),
      ON_FIBERS(tasks_start_although_the_other_workers_are_busy, SLOTS),
      SCENE_TEST(tasks_start_although_no_other_thread_can_be_had),
  };
  return RUN_TESTS(tests, argc, argv);
}
