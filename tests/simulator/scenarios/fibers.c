/* What only fiber schedulers promise. A resident is a task that has waited, and so keeps its
 * thread.
 */
#include "policy/counts.h"
#include "tests/simulator/scenario.h"

static rota_event *go;
static uint64_t waiting;
static unsigned residents[MOST_THREADS + 1]; /* by thread */

static struct team *team_with_event(rota_policy policy) {
  OK(rota_event_create(&go));
  return new_team(policy);
}

/* Then goes on as the errand that is its argument, if there is one. */
static void wait_to_go(struct errand *errand) {
  const struct sim_thread *thread = kernel.current;
  residents[thread->id]++;
  waiting++;
  OK(rota_event_wait(go, ROTA_FOREVER));
  if (kernel.current != thread)
    fail_run("a task has changed thread");
  if (errand->arg)
    run_errand(errand->arg);
}

static void settle(struct team *team, unsigned count, void (*then)(struct errand *errand)) {
  uint64_t goal = waiting + count;
  for (unsigned i = 0; i < count; i++)
    (void)submit(team, wait_to_go, then ? new_errand(team, then, NULL) : NULL);
  await(&waiting, goal, "the tasks to wait");
  let_pass(MILLISECOND);
}

/* Spreading. */

enum { MANY = 24 }; /* for each CPU */

static void expect_spread(const struct team *team, unsigned each) {
  await(&waiting, (uint64_t)each * kernel.cpus, "the tasks to wait");
  unsigned most_residents = 0;
  for (unsigned id = 1; id <= kernel.thread_count; id++)
    most_residents = most(most_residents, residents[id]);
  expect_at_most(most_residents, 1.5 * each, "residents of one thread");
  expect_at_most(threads_of(team), kernel.cpus, "threads");
  rota_event_set(go);
}

static void submit_and_expect_spread(unsigned each, uint64_t pause) {
  struct team *team = team_with_event((rota_policy){0});
  for (unsigned i = 0; i < each * kernel.cpus; i++) {
    (void)submit(team, wait_to_go, NULL);
    if (pause)
      let_pass(pause);
  }
  expect_spread(team, each);
}

static void spreading_a_burst_of_few(enum kind unused) {
  (void)unused;
  submit_and_expect_spread(1, 0);
}

static void spreading_a_burst_of_many(enum kind unused) {
  (void)unused;
  submit_and_expect_spread(MANY, 0);
}

static void spreading_a_trickle_of_few(enum kind unused) {
  (void)unused;
  submit_and_expect_spread(1, 15 * MILLISECOND);
}

static void spreading_a_trickle_of_many(enum kind unused) {
  (void)unused;
  submit_and_expect_spread(MANY, 300 * MICROSECOND);
}

static void start_many(struct errand *errand) {
  for (unsigned i = 0; i < MANY * kernel.cpus; i++)
    OK(rota_task_start(NULL, run_errand_task, new_errand(errand->team, wait_to_go, NULL), NULL));
}

static void spreading_what_a_task_starts(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  (void)submit(team, start_many, NULL);
  expect_spread(team, MANY);
}

static void spawn_many(struct errand *errand) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (unsigned i = 0; i < MANY * kernel.cpus; i++)
    rota_scope_spawn(&scope, run_errand_task, new_errand(errand->team, wait_to_go, NULL));
  OK(rota_scope_wait(&scope));
}

static void spreading_a_scope(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  (void)submit(team, spawn_many, NULL);
  expect_spread(team, MANY);
}

/* As the stages of a sieve do. */
static void start_next_and_wait(struct errand *errand) {
  if (waiting + 1 < MANY * kernel.cpus)
    OK(rota_task_start(NULL, run_errand_task, new_errand(errand->team, start_next_and_wait, NULL),
                       NULL));
  wait_to_go(errand);
}

static void spreading_tasks_that_start_each_other(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  (void)submit(team, start_next_and_wait, NULL);
  expect_spread(team, MANY);
}

static void spreading_does_not_wait_for_busy_workers(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  submit_many(team, kernel.cpus - 1, spin_until_stop, NULL);
  let_pass(30 * MILLISECOND);
  uint64_t began = kernel.now;
  settle(team, 500, NULL);
  expect_at_most(in_ms(kernel.now - began), PROMPT_MS, "ms until all had started");
  rota_event_set(go);
}

static void waiting_adds_no_threads(enum kind kind) {
  struct team *team = new_team((rota_policy){0});
  start_load(team, kind, kernel.cpus);
  let_pass(40 * MILLISECOND);
  expect_at_least(part_of_machine(team, 40 * MILLISECOND), 0.8, "its part of the machine");
  expect_at_most(threads_of(team), kernel.cpus, "threads");
}

/* More threads with residents than slots. */

static uint64_t longest_pause, short_steps;

static void yield_between_short_steps(struct errand *errand) {
  for (uint64_t since = errand->due_at;; rota_yield()) {
    longest_pause = later(longest_pause, kernel.now - since);
    if (errand->team->is_stopping)
      return;
    compute(errand->team, errand->team->step / 8);
    short_steps += errand->team->step / 8;
    since = kernel.now;
  }
}

static void threads_take_turns_in_slices(enum kind unused) {
  (void)unused;
  unsigned slots = most(kernel.cpus / 3, 1);
  struct team *team = team_with_event((rota_policy){.spin = ROTA_SPIN_NEVER});
  team->step = 200 * MICROSECOND;
  settle(team, 4 * kernel.cpus, yield_between_short_steps);
  OK(rota_scheduler_set_concurrency(team->scheduler, 0, slots));
  rota_event_set(go);
  unsigned wakeups = wakeups_of_others();
  expect_at_least(part_of_machine(team, 40 * MILLISECOND) * kernel.cpus / slots, 0.8,
                  "its part of its slots");
  expect_at_most((wakeups_of_others() - wakeups) / 40.0 / slots, 4, "wake-ups for a slot in a ms");
  stop_team(team);
  let_pass(20 * MILLISECOND);
  expect_at_most(in_ms(longest_pause), 2 * PROMPT_MS, "ms of the longest pause");
}

static void sleep_between_steps(struct errand *errand) {
  for (; !errand->team->is_stopping; rota_sleep(1))
    compute(errand->team, errand->team->step);
}

static void threads_that_take_turns_start_the_queued_tasks(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  settle(team, 2 * kernel.cpus, sleep_between_steps);
  OK(rota_scheduler_set_concurrency(team->scheduler, 0, 1));
  rota_event_set(go);
  start_load(team, ENDS, 1);
  let_pass(200 * MILLISECOND);
  expect_at_most(threads_of(team), kernel.cpus, "threads");
}

/* A thread wakes once for its timeout, and once for the slot. */
static void threads_use_each_slot_that_they_get(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){.spin = ROTA_SPIN_NEVER});
  settle(team, kernel.cpus, sleep_between_steps);
  OK(rota_scheduler_set_concurrency(team->scheduler, 0, 1));
  rota_event_set(go);
  unsigned wakeups = wakeups_of_others();
  let_pass(200 * MILLISECOND);
  expect_at_most((wakeups_of_others() - wakeups) / ((double)team->work / (double)team->step), 2.2,
                 "wake-ups for a step");
}

static uint64_t rescued;

static void count_rescue(struct errand *errand) {
  compute(errand->team, MILLISECOND);
  rescued++;
}

/* Only the residents of the holder's own thread must wait for it. */
static void threads_pass_a_stuck_holder(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  settle(team, kernel.cpus, count_rescue);
  OK(rota_scheduler_set_concurrency(team->scheduler, 0, 1));
  (void)await_start(submit(team, block_until_stop, NULL));
  uint64_t woken_at = kernel.now;
  rota_event_set(go);
  await(&rescued, kernel.cpus - 1, "the rescue");
  expect_at_most(in_ms(kernel.now - woken_at), 150, "ms until the woken tasks were done");
}

/* Timeouts. */

static uint64_t latest;

static void keep_timing_out(struct errand *errand) {
  while (!errand->team->is_stopping) {
    uint64_t ms = 1 + random_below(30);
    uint64_t due_at = kernel.now + ms * MILLISECOND;
    if (rota_event_wait(go, ms) != ROTA_ETIMEDOUT || kernel.now < due_at)
      fail_run("a wait ends early");
    latest = later(latest, kernel.now - due_at);
  }
}

static struct team *team_that_times_out(void) {
  struct team *team = team_with_event((rota_policy){0});
  submit_many(team, 3 * kernel.cpus, keep_timing_out, NULL);
  let_pass(20 * MILLISECOND);
  return team;
}

static void expect_timeouts_within(double ms) {
  let_pass(80 * MILLISECOND);
  stop_team(&teams[0]);
  let_pass(40 * MILLISECOND);
  expect_at_most(in_ms(latest), ms, "ms that a timeout was late");
}

static void timeouts_are_on_time_when_idle(enum kind unused) {
  (void)unused;
  (void)team_that_times_out();
  expect_timeouts_within(1);
}

static void timeouts_are_on_time_beside(enum kind kind) {
  start_load(team_that_times_out(), kind, kernel.cpus);
  expect_timeouts_within(ABOUT_20_MS);
}

static void take_one_step(struct errand *errand) {
  if (!errand->team->is_stopping)
    compute(errand->team, errand->team->step);
}

/* The other workers are in long tasks, so this one is always behind with the backlog's third. */
static void timeouts_are_on_time_while_a_backlog_catches_up(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  submit_many(team, kernel.cpus - 1, spin_until_stop, NULL);
  submit_many(team, 3, keep_timing_out, NULL);
  start_load(team, CHAINS, 1);
  let_pass(5 * MILLISECOND);
  submit_many(team, 1000, take_one_step, NULL);
  expect_timeouts_within(ABOUT_20_MS);
}

/* Long tasks that have boundaries. */

static void residents_get_a_third_beside(enum kind kind) {
  struct team *team = team_with_event((rota_policy){0});
  settle(team, 2 * kernel.cpus, yield_between_short_steps);
  start_load(team, kind, kernel.cpus);
  let_pass(30 * MILLISECOND);
  rota_event_set(go);
  let_pass(25 * MILLISECOND);
  uint64_t before = short_steps;
  double all = part_of_machine(team, 80 * MILLISECOND) * kernel.cpus * 80 * MILLISECOND;
  double part = (double)(short_steps - before) / all;
  expect_at_least(part, 0.27, "the residents' part of the time");
  expect_at_least(1 - part, 0.25, "the long work's part");
}

/* A fork is part of a task that is running already, so it is worth no stack of its own. */
static void a_tree_that_gives_way_does_not_start_its_own_forks(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  settle(team, 2 * kernel.cpus, yield_between_short_steps);
  start_load(team, FORKS, kernel.cpus);
  rota_event_set(go);
  unsigned most_residents = 0;
  for (unsigned ms = 0; ms < 300; ms++) {
    let_pass(MILLISECOND);
    most_residents = most(most_residents, load_relaxed(&team->pool->residents));
  }
  expect_at_most((double)most_residents / kernel.cpus, 2 + 2, "residents for a CPU");
}

static uint64_t long_tasks, stepped_at;

static int take_timed_step(void *arg) {
  struct team *team = arg;
  longest_pause = later(longest_pause, stepped_at ? kernel.now - stepped_at : 0);
  compute(team, team->step);
  stepped_at = kernel.now;
  return 0;
}

static int do_nothing(void *unused) {
  (void)unused;
  return 0;
}

static void keep_reaching_boundaries(struct errand *errand) {
  long_tasks++;
  while (!errand->team->is_stopping)
    OK(rota_invoke(take_timed_step, errand->team, do_nothing, NULL));
}

static void yield_to_a_backlog(struct errand *errand) {
  submit_many(errand->team, 2000, take_one_step, NULL);
  rota_yield();
}

static void a_long_task_is_not_held_up_by_anothers_yield(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){0});
  settle(team, 1, yield_to_a_backlog);
  (void)await_start(submit(team, keep_reaching_boundaries, NULL));
  rota_event_set(go);
  let_pass(600 * MILLISECOND);
  expect_at_most(in_ms(longest_pause), ABOUT_20_MS, "ms of its longest pause");
}

static void a_backlog_of_long_tasks_does_not_all_start(enum kind unused) {
  (void)unused;
  submit_many(new_team((rota_policy){0}), 100 * kernel.cpus, keep_reaching_boundaries, NULL);
  let_pass(600 * MILLISECOND);
  expect_at_most((double)long_tasks / kernel.cpus, 12, "tasks under way for a CPU");
}

/* Limits. */

static void max_fibers_stalls_cheaply_and_loses_nothing(enum kind unused) {
  (void)unused;
  unsigned max_fibers = 1 + (unsigned)random_below(UINT64_C(3) * kernel.cpus);
  struct team *team = team_with_event((rota_policy){.max_fibers = max_fibers});
  submit_many(team, max_fibers + 2 * kernel.cpus, wait_to_go, NULL);
  let_pass(300 * MILLISECOND);
  expect_at_most(cpus_used_during(2 * SECOND), 0.01, "CPUs used meanwhile");
  expect_exactly((double)waiting, max_fibers, "tasks that wait");
  expect_exactly(stalls_reported, 1, "reports");
  expect_at_most(threads_of(team), kernel.cpus, "threads");
  uint64_t woken_at = kernel.now;
  rota_event_set(go);
  await(&waiting, max_fibers + 2 * kernel.cpus, "the queued tasks");
  expect_at_most(in_ms(kernel.now - woken_at), PROMPT_MS, "ms until the rest had started");
}

static void max_fibers_stops_no_work_that_can_go_on(enum kind kind) {
  struct team *team = new_team((rota_policy){.max_fibers = 1 + kernel.cpus / 2});
  start_load(team, kind, kernel.cpus);
  let_pass(30 * MILLISECOND);
  expect_at_least(part_of_machine(team, 30 * MILLISECOND), 0.2, "its part of the machine");
}

static void a_blocked_thread_is_reported_once(enum kind unused) {
  (void)unused;
  struct team *team = team_with_event((rota_policy){.max_concurrency = 1});
  settle(team, 1, NULL);
  (void)await_start(submit(team, block_until_stop, NULL));
  let_pass(2 * SECOND);
  expect_exactly(stalls_reported, 0, "reports while no fiber is ready");
  rota_event_set(go);
  let_pass(3 * SECOND);
  expect_exactly(stalls_reported, 1, "reports");
}

#define FIBER_SCENARIO(...) SCENARIO(__VA_ARGS__, .lineups = LINEUP(FIBERS))
#define LONG_KINDS (KIND(FORKS) | KIND(LOOPS))

const struct scenario fiber_scenarios[] = {
    FIBER_SCENARIO(spreading_a_burst_of_few),
    FIBER_SCENARIO(spreading_a_burst_of_many),
    FIBER_SCENARIO(spreading_a_trickle_of_few),
    FIBER_SCENARIO(spreading_a_trickle_of_many),
    FIBER_SCENARIO(spreading_what_a_task_starts),
    FIBER_SCENARIO(spreading_a_scope),
    FIBER_SCENARIO(spreading_tasks_that_start_each_other),
    FIBER_SCENARIO(spreading_does_not_wait_for_busy_workers),
    FIBER_SCENARIO(waiting_adds_no_threads, .kinds = KIND(YIELDS) | KIND(SLEEPS) | KIND(RALLIES)),
    FIBER_SCENARIO(threads_take_turns_in_slices, .fewest_cpus = 2),
    FIBER_SCENARIO(threads_that_take_turns_start_the_queued_tasks, .fewest_cpus = 2,
                   .most_cpus = 8),
    FIBER_SCENARIO(threads_use_each_slot_that_they_get, .fewest_cpus = 8, .most_cpus = 8),
    FIBER_SCENARIO(threads_pass_a_stuck_holder, .fewest_cpus = 2, .most_cpus = 8),
    FIBER_SCENARIO(timeouts_are_on_time_when_idle),
    FIBER_SCENARIO(timeouts_are_on_time_beside, .kinds = COMPUTING_KINDS),
    FIBER_SCENARIO(timeouts_are_on_time_while_a_backlog_catches_up, .most_cpus = 8),
    FIBER_SCENARIO(residents_get_a_third_beside, .kinds = LONG_KINDS),
    FIBER_SCENARIO(a_tree_that_gives_way_does_not_start_its_own_forks, .most_cpus = 8),
    FIBER_SCENARIO(a_long_task_is_not_held_up_by_anothers_yield, .most_cpus = 1),
    FIBER_SCENARIO(a_backlog_of_long_tasks_does_not_all_start, .most_cpus = 8),
    FIBER_SCENARIO(max_fibers_stalls_cheaply_and_loses_nothing),
    FIBER_SCENARIO(max_fibers_stops_no_work_that_can_go_on,
                   .kinds = LONG_KINDS | KIND(SCOPES) | KIND(YIELDS) | KIND(SLEEPS)),
    FIBER_SCENARIO(a_blocked_thread_is_reported_once, .most_cpus = 2),
    {0},
};
