/* A task that waits for a mutex lends its CPU to a holder of lower priority. How soon the holder
 * then runs is up to the kernel, so these tests look at slots and at the order of tasks. */
#include "tests/isolation/load.h"

enum { CPUS = 4 };

static rota_mutex mutex;
static struct gate locked, may_unlock, acquired;

static void start_holder(rota_priority priority, rota_fn hold) {
  scene.other = new_scheduler(&(rota_policy){.priority = priority});
  scene.scheduler = new_scheduler(&(rota_policy){.priority = ROTA_PRIORITY_HIGH});
  schedule_on(scene.other, hold, NULL);
  assert_true(gate_wait(&locked));
}

static void hold_while_busy(void *unused UNUSED) {
  uint64_t deadline = now_ms() + 2 * patience_ms();
  CHECK_OK(rota_mutex_lock(&mutex));
  gate_open(&locked);
  while (!gate_is_open(&may_unlock) && CHECK(now_ms() < deadline))
    continue;
  CHECK_OK(rota_mutex_unlock(&mutex));
}

static void hold_while_waiting(void *unused UNUSED) {
  CHECK_OK(rota_mutex_lock(&mutex));
  gate_open(&locked);
  CHECK_OK(rota_event_wait(scene.event, 2 * patience_ms()));
  CHECK_OK(rota_mutex_unlock(&mutex));
}

static void acquire(void *unused UNUSED) {
  if (CHECK_OK(rota_mutex_lock_for(&mutex, 2 * patience_ms())))
    CHECK_OK(rota_mutex_unlock(&mutex));
  gate_open(&acquired);
}

static void start_waiter(void) {
  schedule_on(scene.scheduler, acquire, NULL);
  eventually(stats_of(scene.scheduler).blocked == 1);
}

/* The schedulers in between. */

static struct load between;

static void fill_the_cpus(unsigned min_concurrency) {
  start_load(&between, &(rota_policy){.min_concurrency = min_concurrency});
  eventually(slots_stay_at(between.scheduler, CPUS));
}

static void a_cpu_is_kept_from_those_between_until_the_unlock(void **state UNUSED) {
  start_holder(ROTA_PRIORITY_LOW, hold_while_busy);
  fill_the_cpus(1);
  start_waiter();
  eventually(slots_stay_at(between.scheduler, CPUS - 1));
  gate_open(&may_unlock);
  assert_true(gate_wait(&acquired));
  eventually(slots_stay_at(between.scheduler, CPUS));
}

/* Beside the load an IDLE thread would take seconds to unlock, so the load stops first. */
static void a_cpu_is_kept_for_an_idle_priority_holder_too(void **state UNUSED) {
  start_holder(ROTA_PRIORITY_IDLE, hold_while_busy);
  fill_the_cpus(1);
  start_waiter();
  eventually(slots_stay_at(between.scheduler, CPUS - 1));
  gate_open(&scene.go);
  gate_open(&may_unlock);
  assert_true(gate_wait(&acquired));
}

static void give_up_on_the_mutex(void *unused UNUSED) {
  CHECK_EQUAL(rota_mutex_lock_for(&mutex, QUIET_MS), ROTA_ETIMEDOUT);
}

static void the_loan_ends_when_the_waiter_times_out(void **state UNUSED) {
  start_holder(ROTA_PRIORITY_LOW, hold_while_busy);
  fill_the_cpus(1);
  run_as_task(scene.scheduler, give_up_on_the_mutex, NULL);
  eventually(slots_stay_at(between.scheduler, CPUS));
  gate_open(&may_unlock);
}

static void hold_and_stay_busy(void *unused) {
  hold_while_busy(unused);
  while (!gate_is_open(&acquired) && !gate_is_open(&scene.go))
    continue;
}

/* The second waiter sleeps through the change of hands. */
static void no_cpu_is_kept_for_a_former_holder(void **state UNUSED) {
  start_holder(ROTA_PRIORITY_LOW, hold_and_stay_busy);
  fill_the_cpus(1);
  schedule_on(scene.scheduler, hold_while_waiting, NULL);
  eventually(stats_of(scene.scheduler).blocked == 1);
  schedule_on(scene.scheduler, acquire, NULL);
  eventually(stats_of(scene.scheduler).blocked == 2);
  eventually(slots_stay_at(between.scheduler, CPUS - 1));
  gate_open(&may_unlock);
  assert_true(latch_wait(&locked.opened, 2));
  eventually(slots_stay_at(between.scheduler, CPUS));
}

static void a_loan_takes_nothing_from_a_minimum(void **state UNUSED) {
  start_holder(ROTA_PRIORITY_LOW, hold_while_busy);
  fill_the_cpus(CPUS);
  start_waiter();
  for (uint64_t end = now_ms() + WATCH_MS; now_ms() < end; uv_sleep(1))
    assert_true(stats_of(between.scheduler).slots >= CPUS);
  gate_open(&may_unlock);
}

static void no_cpu_is_kept_for_a_holder_that_waits(void **state UNUSED) {
  start_holder(ROTA_PRIORITY_LOW, hold_while_waiting);
  fill_the_cpus(1);
  start_waiter();
  uv_sleep(QUIET_MS);
  eventually(slots_stay_at(between.scheduler, CPUS));
}

/* A holder that needs a slot. Its scheduler has one, and a crowd is woken just before it. */

enum { CROWD = 30 };

static rota_event *crowd_may_go;

static void wait_then_compute(void *unused) {
  CHECK_OK(rota_event_wait(crowd_may_go, 2 * patience_ms()));
  if (gate_is_open(&acquired))
    return;
  compute_for_us(5000);
  finish(unused);
}

static void start_holder_and_crowd(void) {
  start_holder(ROTA_PRIORITY_LOW, hold_while_waiting);
  crowd_may_go = new_event();
  schedule_many(scene.other, CROWD, wait_then_compute);
  eventually(stats_of(scene.other).blocked == CROWD + 1);
}

static void wake_crowd_then_holder(void) {
  rota_event_set(crowd_may_go);
  rota_event_set(scene.event);
}

static void assert_holder_passes_the_crowd(void) {
  assert_true(gate_wait(&acquired));
  finish_scheduler(scene.other);
  scene.other = NULL;
  rota_event_release(crowd_may_go);
  assert_in_range(latch_count(&scene.finished), 0, CROWD * 2 / 3);
}

static void wake_them_and_acquire(void *unused) {
  wake_crowd_then_holder();
  acquire(unused);
}

static void a_holder_that_waits_for_a_slot_gets_one_above_its_share(void **state UNUSED) {
  start_holder_and_crowd();
  schedule_on(scene.scheduler, wake_them_and_acquire, NULL);
  assert_holder_passes_the_crowd();
}

static void a_holder_that_is_woken_later_gets_a_slot_above_its_share(void **state UNUSED) {
  start_holder_and_crowd();
  start_waiter();
  wake_crowd_then_holder();
  assert_holder_passes_the_crowd();
}

/* Under an explicit maximum only a borrower passes a busy task. */
static void a_holder_whose_waiter_has_given_up_waits_for_a_slot(void **state UNUSED) {
  scene.other = new_scheduler(&(rota_policy){.priority = ROTA_PRIORITY_LOW, .max_concurrency = 1});
  scene.scheduler = new_scheduler(NULL);
  schedule_on(scene.other, hold_while_waiting, NULL);
  assert_true(gate_wait(&locked));
  run_as_task(scene.scheduler, give_up_on_the_mutex, NULL);
  schedule_many(scene.other, 1, compute_until_go);
  assert_true(latch_wait(&scene.started, 1));
  rota_event_set(scene.event);
  uv_sleep(QUIET_MS);
  assert_int_equal(rota_mutex_try_lock(&mutex), ROTA_EBUSY);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_CPUS(a_cpu_is_kept_from_those_between_until_the_unlock, 4),
      ON_CPUS(a_cpu_is_kept_for_an_idle_priority_holder_too, 4),
      ON_CPUS(the_loan_ends_when_the_waiter_times_out, 4),
      ON_CPUS(no_cpu_is_kept_for_a_former_holder, 4),
      ON_CPUS(a_loan_takes_nothing_from_a_minimum, 4),
      ON_CPUS(no_cpu_is_kept_for_a_holder_that_waits, 4),
      ON_CPUS(a_holder_that_waits_for_a_slot_gets_one_above_its_share, 1),
      ON_CPUS(a_holder_that_is_woken_later_gets_a_slot_above_its_share, 1),
      ON_CPUS(a_holder_whose_waiter_has_given_up_waits_for_a_slot, 4),
  };
  return RUN_TESTS(tests, argc, argv);
}
