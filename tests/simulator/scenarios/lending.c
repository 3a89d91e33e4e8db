/* "A waiter lends its CPU to the holder", with no privilege. */
#include "tests/simulator/scenario.h"

enum { HELD_MS = 20 };

static rota_mutex mutex;
static rota_event *go;
static uint64_t locked_at;

static void hold(struct errand *errand) {
  OK(rota_mutex_lock(&mutex));
  locked_at = kernel.now;
  OK(rota_event_wait(go, ROTA_FOREVER));
  for (unsigned i = 0; i < HELD_MS; i++)
    compute(errand->team, MILLISECOND);
  OK(rota_mutex_unlock(&mutex));
}

static void acquire(struct errand *errand) {
  (void)errand;
  OK(rota_mutex_lock(&mutex));
  OK(rota_mutex_unlock(&mutex));
}

static struct team *start_holder(rota_policy policy) {
  struct team *low = new_team(policy);
  OK(rota_event_create(&go));
  (void)submit(low, hold, NULL);
  await(&locked_at, 1, "the holder");
  return low;
}

static const struct errand *start_waiter(void) {
  return submit(new_team((rota_policy){.priority = ROTA_PRIORITY_HIGH}), acquire, NULL);
}

static void expect_acquired_within(const struct errand *waiter, double ms) {
  await(&waiter->ended_at, 1, "the mutex");
  expect_at_most(in_ms(waiter->ended_at - waiter->due_at), ms, "ms until it had the mutex");
}

static void expect_cpu_kept(rota_priority priority, enum kind kind) {
  (void)start_holder((rota_policy){.priority = priority});
  struct team *between = new_team((rota_policy){0});
  start_load(between, kind, kernel.cpus);
  let_pass(40 * MILLISECOND);
  rota_event_set(go);
  expect_acquired_within(start_waiter(), HELD_MS + 2 * PROMPT_MS);
  let_pass(20 * MILLISECOND);
  expect_at_least(between->pool->counts.share, kernel.cpus, "slots in between, after the loan");
}

static void a_cpu_is_kept_for_a_low_holder(enum kind kind) {
  expect_cpu_kept(ROTA_PRIORITY_LOW, kind);
}

static void a_cpu_is_kept_for_an_idle_holder(enum kind kind) {
  expect_cpu_kept(ROTA_PRIORITY_IDLE, kind);
}

static void expect_slot_above_share(bool is_woken_first) {
  struct team *low =
      start_holder((rota_policy){.priority = ROTA_PRIORITY_LOW, .max_concurrency = 1});
  (void)await_start(submit(low, spin_until_stop, NULL));
  if (is_woken_first)
    rota_event_set(go);
  const struct errand *waiter = start_waiter();
  let_pass(2 * MILLISECOND);
  rota_event_set(go);
  /* On one CPU it shares that with the task that has the slot. */
  expect_acquired_within(waiter, (kernel.cpus == 1 ? 2 : 1) * HELD_MS + 2 * PROMPT_MS);
}

static void a_holder_gets_a_slot_above_its_share(enum kind unused) {
  (void)unused;
  expect_slot_above_share(true);
}

static void a_holder_that_is_woken_later_does_too(enum kind unused) {
  (void)unused;
  expect_slot_above_share(false);
}

static void a_cpu_is_kept_from_tasks_that_hand_over(enum kind kind) {
  expect_cpu_kept(ROTA_PRIORITY_IDLE, kind);
}

/* A fiber cannot pass a task that spins on its thread. */
#define THREAD_HOLDERS (LINEUP(THREADS) | LINEUP(THREADS_FIRST))

/* On one CPU the scheduler in between keeps it, as its minimum. Two threads overlap for a moment
 * when one hands its slot to the other, and on many CPUs those moments add up to the free one. */
const struct scenario lending_scenarios[] = {
    SCENARIO(a_cpu_is_kept_for_a_low_holder, .lineups = ALL_LINEUPS,
             .kinds = KIND(ENDS) | KIND(FORKS), .fewest_cpus = 2),
    SCENARIO(a_cpu_is_kept_for_an_idle_holder, .lineups = ALL_LINEUPS,
             .kinds = KIND(CHAINS) | KIND(LOOPS), .fewest_cpus = 2),
    SCENARIO(a_cpu_is_kept_from_tasks_that_hand_over, .lineups = ALL_LINEUPS,
             .kinds = KIND(YIELDS) | KIND(RALLIES), .fewest_cpus = 2, .most_cpus = 8),
    SCENARIO(a_holder_gets_a_slot_above_its_share, .lineups = THREAD_HOLDERS),
    SCENARIO(a_holder_that_is_woken_later_does_too, .lineups = THREAD_HOLDERS),
    {0},
};
