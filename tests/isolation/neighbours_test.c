/* Shares hold whatever tasks do. One scheduler has many tasks that never end, but give up their
 * slot after each step; its neighbour has short tasks that do end. */
#include "tests/isolation/load.h"

enum { CPUS = 2, TASKS = 64, STEP_US = 1000, MEASURED_US = 600 * 1000 };

static struct load neighbour;
static _Atomic uint64_t done_us;

static void wait_for_the_others(void) {
  latch_arrive(&scene.started);
  CHECK_OK(rota_event_wait(scene.event, patience_ms()));
}

static bool take_step(void) {
  if (gate_is_open(&scene.go))
    return false;
  meter_enter(&scene.meter);
  compute_for_us(STEP_US);
  meter_leave(&scene.meter);
  done_us += STEP_US;
  return true;
}

static void step_and_yield(void *unused UNUSED) {
  wait_for_the_others();
  while (take_step())
    rota_yield();
}

static void step_and_sleep(void *unused UNUSED) {
  wait_for_the_others();
  while (take_step())
    rota_sleep(1);
}

/* Tasks 2n and 2n + 1 pass a ball to and fro. */
static rota_event *has_ball[TASKS];

static void step_and_wake_partner(void *number) {
  rota_event *own = has_ball[as_number(number)];
  wait_for_the_others();
  for (bool goes_on = true; goes_on;) {
    CHECK_OK(rota_event_wait(own, 2 * patience_ms()));
    rota_event_reset(own);
    goes_on = take_step();
    rota_event_set(has_ball[as_number(number) ^ 1]);
  }
}

static void assert_neighbour_keeps_its_share(rota_fn task, rota_priority priority) {
  start_load(&neighbour, &(rota_policy){.priority = priority});
  scene.scheduler = new_scheduler(NULL);
  schedule_many(scene.scheduler, TASKS, task);
  assert_true(latch_wait(&scene.started, TASKS));
  rota_event_set(scene.event);

  uint64_t neighbour_before = neighbour.done_us;
  uint64_t both_before = neighbour_before + done_us;
  eventually(neighbour.done_us + done_us - both_before >= MEASURED_US);
  /* Its share is a half or more. The kernel decides what a slot is worth, hence the margin. */
  assert_in_range(neighbour.done_us - neighbour_before, MEASURED_US / 6, UINT64_MAX);
  /* A worker that is caught asleep in the kernel, as it starts a thread, may be replaced. */
  assert_in_range(scene.meter.peak, 1, 2 * CPUS);
}

static void tasks_that_yield_take_nothing_from_an_equal(void **state UNUSED) {
  assert_neighbour_keeps_its_share(step_and_yield, ROTA_PRIORITY_NORMAL);
}

static void tasks_that_yield_take_nothing_from_a_higher_priority(void **state UNUSED) {
  assert_neighbour_keeps_its_share(step_and_yield, ROTA_PRIORITY_HIGH);
}

static void tasks_that_sleep_take_nothing_from_an_equal(void **state UNUSED) {
  assert_neighbour_keeps_its_share(step_and_sleep, ROTA_PRIORITY_NORMAL);
}

static void tasks_that_wake_each_other_take_nothing_from_an_equal(void **state UNUSED) {
  for (size_t i = 0; i < TASKS; i++) {
    has_ball[i] = new_event();
    if (i % 2 == 0)
      rota_event_set(has_ball[i]);
  }
  assert_neighbour_keeps_its_share(step_and_wake_partner, ROTA_PRIORITY_NORMAL);
  gate_open(&scene.go);
  release_scheduler();
  assert_event_comes(scene.ended);
  for (size_t i = 0; i < TASKS; i++)
    rota_event_release(has_ball[i]);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_CPUS(tasks_that_yield_take_nothing_from_an_equal, 2),
      ON_CPUS(tasks_that_yield_take_nothing_from_a_higher_priority, 2),
      ON_CPUS(tasks_that_sleep_take_nothing_from_an_equal, 2),
      ON_CPUS(tasks_that_wake_each_other_take_nothing_from_an_equal, 2),
  };
  return RUN_TESTS(tests, argc, argv);
}
