/* "Threads are added only when they help", and what they cost while there is nothing to do. */
#include "tests/simulator/scenario.h"

static uint64_t started, finished;

/* Locks whose holder is running. */

static void work_under_rota_mutex(struct errand *errand) {
  struct team *team = errand->team;
  compute(team, 20 * MICROSECOND);
  OK(rota_mutex_lock(&team->mutex));
  if (!team->is_stopping)
    compute(team, 200 * MICROSECOND);
  OK(rota_mutex_unlock(&team->mutex));
}

static uint64_t held_for = 200 * MICROSECOND;

static void work_under_system_mutex(struct errand *errand) {
  static bool is_locked;
  struct team *team = errand->team;
  compute(team, 20 * MICROSECOND);
  while (is_locked)
    (void)kernel_block(&is_locked, NEVER);
  is_locked = true;
  if (!team->is_stopping)
    compute(team, held_for);
  is_locked = false;
  kernel_wake(&is_locked);
}

static void expect_no_crowd(void (*job)(struct errand *errand), uint64_t watching) {
  struct team *team = new_team((rota_policy){0});
  submit_many(team, 4000 + 16 * kernel.cpus, job, NULL);
  let_pass(watching);
  expect_at_most(threads_of(team), 16 * kernel.cpus, "threads");
}

static void a_rota_mutex_draws_no_crowd(enum kind unused) {
  (void)unused;
  expect_no_crowd(work_under_rota_mutex, 400 * MILLISECOND);
}

static void a_system_mutex_draws_no_crowd(enum kind unused) {
  (void)unused;
  expect_no_crowd(work_under_system_mutex, 800 * MILLISECOND);
}

/* Those at the back of the line sleep for so long that they look blocked for good. */
static void a_slow_system_mutex_draws_no_crowd(enum kind unused) {
  (void)unused;
  held_for = 20 * MILLISECOND;
  expect_no_crowd(work_under_system_mutex, 4 * SECOND);
}

static void hold_asleep(struct errand *errand) {
  OK(rota_mutex_lock(&errand->team->mutex));
  block_until_stop(errand);
  OK(rota_mutex_unlock(&errand->team->mutex));
}

static void start_then_lock(struct errand *errand) {
  started++;
  OK(rota_mutex_lock(&errand->team->mutex));
  OK(rota_mutex_unlock(&errand->team->mutex));
}

/* The holder may be waiting for the last of them. */
static void every_task_starts_behind_a_sleeping_holder(enum kind unused) {
  (void)unused;
  struct team *team = new_team((rota_policy){0});
  unsigned count = 100 + 4 * kernel.cpus;
  uint64_t began = kernel.now;
  (void)await_start(submit(team, hold_asleep, NULL));
  submit_many(team, count, start_then_lock, NULL);
  await(&started, count, "every task to start");
  expect_at_most(in_ms(kernel.now - began), 500, "ms until all had started");
}

/* Injection. */

static void start_then_block(struct errand *errand) {
  started++;
  block_until_stop(errand);
}

static void injection_goes_on_to_max_threads(enum kind unused) {
  (void)unused;
  enum { MAX_THREADS = 700 };
  struct team *team = new_team((rota_policy){.max_threads = MAX_THREADS});
  uint64_t began = kernel.now;
  submit_many(team, MAX_THREADS + 10, start_then_block, NULL);
  await(&started, MAX_THREADS, "max_threads tasks to start");
  expect_at_most(in_ms(kernel.now - began), 100 + 3.0 * MAX_THREADS / kernel.cpus,
                 "ms until they had started, with the CPUs idle");
  let_pass(500 * MILLISECOND);
  expect_at_most(cpus_used_during(2 * SECOND), 0.01, "CPUs used for long sleepers");
  expect_at_most(threads_of(team), MAX_THREADS, "threads");
  expect_exactly(stalls_reported, 1, "reports");
}

static uint64_t nap_length;

static void nap(struct errand *errand) {
  if (!errand->team->is_stopping) {
    block(errand->team, nap_length);
    compute(errand->team, 100 * MICROSECOND);
    (void)submit(errand->team, nap, NULL);
  }
  finished++;
}

static unsigned napper_count(void) {
  return 24 + (kernel.cpus > 8 ? 6 : 16) * kernel.cpus;
}

static struct team *start_nappers(void) {
  struct team *team = new_team((rota_policy){0});
  submit_many(team, napper_count(), nap, NULL);
  return team;
}

static void expect_all_to_nap_at_once(uint64_t length) {
  enum { NAPS_WATCHED = 6 };
  nap_length = length;
  let_pass(150 * MILLISECOND + 12 * length);
  uint64_t before = finished;
  let_pass(NAPS_WATCHED * length);
  expect_at_least((double)(finished - before) / NAPS_WATCHED / napper_count(), 0.8,
                  "part of the best throughput");
}

static void injection_grows_while_throughput_does(enum kind unused) {
  (void)unused;
  (void)start_nappers();
  expect_all_to_nap_at_once(10 * MILLISECOND);
}

static void injection_follows_naps_that_get_longer(enum kind unused) {
  (void)unused;
  (void)start_nappers();
  expect_all_to_nap_at_once(8 * MILLISECOND);
  expect_all_to_nap_at_once(70 * MILLISECOND);
  expect_all_to_nap_at_once(300 * MILLISECOND);
}

static void injection_serves_nappers_beside_blocked_tasks(enum kind unused) {
  (void)unused;
  struct team *team = start_nappers();
  expect_all_to_nap_at_once(60 * MILLISECOND);
  submit_many(team, 4 * napper_count(), block_until_stop, NULL);
  let_pass(SECOND);
  expect_all_to_nap_at_once(60 * MILLISECOND);
}

static unsigned programs, most_programs;

static void program_main(void *arg) {
  const struct errand *errand = arg;
  if (++programs > most_programs)
    most_programs = programs;
  for (unsigned i = 0; i < 10 && !errand->team->is_stopping; i++)
    kernel_compute(*(const uint64_t *)errand->arg / 10);
  programs--;
}

static void run_program(struct errand *errand) {
  if (!errand->team->is_stopping)
    kernel_join(kernel_start(program_main, errand));
}

static void expect_few_programs(uint64_t length, uint64_t watching) {
  static uint64_t each;
  each = length;
  submit_many(new_team((rota_policy){0}), 40 * kernel.cpus + 40, run_program, &each);
  let_pass(watching);
  expect_at_most(most_programs, 3 * kernel.cpus + 4, "programs at once");
}

static void injection_is_slow_while_programs_fill_the_cpus(enum kind unused) {
  (void)unused;
  expect_few_programs(30 * MILLISECOND, 400 * MILLISECOND);
}

static void injection_is_slow_while_long_programs_fill_the_cpus(enum kind unused) {
  (void)unused;
  expect_few_programs(2 * SECOND, SECOND);
}

static void compute_until_stop(void *team) {
  while (!((const struct team *)team)->is_stopping)
    kernel_compute(5 * MILLISECOND);
}

static struct sim_thread *neighbours[2 * ROTA_MAX_CPUS];

static void start_neighbours(struct team *team) {
  for (unsigned i = 0; i < 2 * kernel.cpus; i++)
    neighbours[i] = kernel_start(compute_until_stop, team);
}

static void stop_neighbours(struct team *team) {
  stop_team(team);
  for (unsigned i = 0; i < 2 * kernel.cpus; i++)
    kernel_join(neighbours[i]);
}

static void injection_goes_on_when_nothing_moves(enum kind unused) {
  (void)unused;
  struct team *team = new_team((rota_policy){0});
  submit_many(team, kernel.cpus, start_then_block, NULL);
  await(&started, kernel.cpus, "the first tasks");
  start_neighbours(team);
  submit_many(team, kernel.cpus + 10, start_then_block, NULL);
  await(&started, 2 * kernel.cpus + 10, "every task to start beside other programs");
  stop_neighbours(team);
}

static void preempted_workers_are_not_replaced(enum kind unused) {
  (void)unused;
  struct team *team = new_team((rota_policy){.priority = ROTA_PRIORITY_LOW});
  start_neighbours(team);
  start_load(team, ENDS, kernel.cpus);
  let_pass(400 * MILLISECOND);
  expect_at_most(threads_of(team), kernel.cpus, "threads");
  stop_neighbours(team);
}

/* Idleness. */

static void meet_then_end(struct errand *errand) {
  const uint64_t *end = errand->arg;
  compute(errand->team, later(*end, kernel.now) - kernel.now);
}

/* rules.c counts the searchers, when all the workers run out of work at once. */
static void an_idle_scheduler_uses_no_cpu(enum kind unused) {
  (void)unused;
  static uint64_t end;
  end = kernel.now + 40 * MILLISECOND;
  submit_many(new_team((rota_policy){.spin = ROTA_SPIN_ALWAYS}), kernel.cpus + 1, meet_then_end,
              &end);
  /* The stacks of fibers go back to the system after a second or two. */
  let_pass(lineup == FIBERS ? 3 * SECOND : 150 * MILLISECOND);
  expect_at_most(cpus_used_during(5 * SECOND), 0, "CPUs used");
}

const struct scenario thread_scenarios[] = {
    SCENARIO(a_rota_mutex_draws_no_crowd),
    SCENARIO(a_system_mutex_draws_no_crowd),
    SCENARIO(a_slow_system_mutex_draws_no_crowd),
    SCENARIO(every_task_starts_behind_a_sleeping_holder),
    SCENARIO(injection_goes_on_to_max_threads),
    SCENARIO(injection_grows_while_throughput_does),
    SCENARIO(injection_follows_naps_that_get_longer, .most_cpus = 64),
    SCENARIO(injection_serves_nappers_beside_blocked_tasks, .most_cpus = 64),
    SCENARIO(injection_is_slow_while_programs_fill_the_cpus),
    SCENARIO(injection_is_slow_while_long_programs_fill_the_cpus),
    SCENARIO(injection_goes_on_when_nothing_moves),
    SCENARIO(preempted_workers_are_not_replaced),
    SCENARIO(an_idle_scheduler_uses_no_cpu),
    {0},
};
