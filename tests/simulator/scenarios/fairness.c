/* "Fairness is a share of time, not one task." Some long work has every slot, and the usual order
 * would pass the other work over for ever. */
#include "tests/simulator/scenario.h"

enum { TRIALS = 3 };

static struct team *busy_team(struct team *team, enum kind kind) {
  start_load(team, kind, kernel.cpus);
  let_pass(60 * MILLISECOND);
  return team;
}

static void expect_soon(const struct errand *errand) {
  expect_at_most(in_ms(await_start(errand)), ABOUT_20_MS, "ms until it started");
  let_pass(random_below(10 * MILLISECOND));
}

static void a_queued_task_starts_soon(enum kind kind) {
  struct team *team = busy_team(new_team((rota_policy){0}), kind);
  for (unsigned i = 0; i < TRIALS; i++)
    expect_soon(submit(team, NULL, NULL));
}

static void wait_for_errands(struct errand *errand) {
  for (struct errand *next; rota_channel_receive(errand->arg, &next, ROTA_FOREVER, NULL) == 0;)
    run_errand(next);
  rota_channel_release(errand->arg);
}

static void a_woken_task_resumes_soon(enum kind kind) {
  struct team *team = new_team((rota_policy){0});
  rota_channel *channel;
  OK(rota_channel_create(&channel, sizeof(struct errand *), 0));
  rota_channel_reference(channel);
  (void)await_start(submit(team, wait_for_errands, channel));
  (void)busy_team(team, kind);
  for (unsigned i = 0; i < TRIALS; i++) {
    struct errand *errand = new_errand(team, NULL, NULL);
    OK(rota_channel_send(channel, &errand, 0, NULL));
    expect_soon(errand);
  }
  rota_channel_close(channel);
  rota_channel_release(channel);
}

static void restart_locally(struct errand *errand) {
  struct team *team = errand->team;
  compute(team, team->step);
  if (!team->is_stopping)
    OK(rota_task_start(NULL, run_errand_task, new_errand(team, restart_locally, NULL), NULL));
}

static void bury(struct errand *errand) {
  struct errand *buried = errand->arg;
  buried->due_at = kernel.now;
  OK(rota_task_start(NULL, run_errand_task, buried, NULL));
  restart_locally(errand);
}

static void a_buried_local_task_starts_soon(enum kind kind) {
  struct team *team = busy_team(new_team((rota_policy){0}), kind);
  struct errand *buried = new_errand(team, NULL, NULL);
  (void)submit(team, bury, buried);
  expect_soon(buried);
}

/* A third of the time. */

static uint64_t backlog_work;

static void work_off(struct errand *errand) {
  if (!errand->team->is_stopping)
    compute(errand->team, errand->team->step);
  backlog_work += errand->team->step;
}

#define WATCHING (120 * MILLISECOND)

/* More than could be worked off meanwhile, at half of the time. */
static unsigned backlog_size(const struct team *team) {
  return (unsigned)(kernel.cpus * WATCHING / team->step);
}

static void expect_a_third(const struct team *team, uint64_t watching) {
  let_pass(25 * MILLISECOND);
  uint64_t before = backlog_work;
  double all = part_of_machine(team, watching) * kernel.cpus * (double)watching;
  double part = (double)(backlog_work - before) / all;
  expect_at_least(part, 0.27, "the backlog's part of the time");
  /* Once slots have moved to the backlog, it is the long work that is passed over. */
  expect_at_least(1 - part, 0.25, "the long work's part");
}

static void a_backlog_gets_a_third(enum kind kind) {
  struct team *team = busy_team(new_team((rota_policy){0}), kind);
  /* Time is shared out by the tick, so one CPU needs more of them for the same precision. */
  unsigned stretch = kernel.cpus == 1 ? 4 : 1;
  submit_many(team, stretch * backlog_size(team), work_off, NULL);
  expect_a_third(team, stretch * WATCHING);
}

static void a_backlog_gets_a_third_beside_long_steps(enum kind kind) {
  struct team *team = new_team((rota_policy){0});
  team->step = 4 * MILLISECOND;
  submit_many(busy_team(team, kind), 4 * backlog_size(team), work_off, NULL);
  expect_a_third(team, 4 * WATCHING);
}

static void bury_backlog(struct errand *errand) {
  struct team *team = errand->team;
  for (unsigned i = 0; i < backlog_size(team); i++)
    OK(rota_task_start(NULL, run_errand_task, new_errand(team, work_off, NULL), NULL));
  restart_locally(errand);
}

static void a_buried_backlog_gets_a_third(enum kind unused) {
  (void)unused;
  struct team *team = busy_team(new_team((rota_policy){0}), CHAINS);
  (void)await_start(submit(team, bury_backlog, NULL));
  expect_a_third(team, WATCHING);
}

/* Giving way costs a thread, so work must not give way to its own pieces. */
static void work_alone_fills_the_cpus_with_no_more_threads(enum kind kind) {
  const struct team *team = busy_team(new_team((rota_policy){0}), kind);
  expect_at_least(part_of_machine(team, WATCHING), 0.9, "its part of the machine");
  expect_at_most(threads_of(team), kernel.cpus * 1.5 + 1, "threads");
}

/* On many CPUs, these leave some fiber worker free to serve a backlog; see README.md. */
#define UNEVEN_KINDS (KIND(SLEEPS) | KIND(FORKS))

const struct scenario fairness_scenarios[] = {
    SCENARIO(a_queued_task_starts_soon, .kinds = COMPUTING_KINDS),
    SCENARIO(a_woken_task_resumes_soon, .kinds = COMPUTING_KINDS),
    SCENARIO(a_buried_local_task_starts_soon, .kinds = KIND(ENDS) | KIND(CHAINS) | KIND(RALLIES)),
    SCENARIO(a_backlog_gets_a_third, .kinds = COMPUTING_KINDS & ~KIND(YIELDS) & ~UNEVEN_KINDS),
    SCENARIO(a_backlog_gets_a_third, .kinds = UNEVEN_KINDS, .lineups = LINEUP(THREADS)),
    SCENARIO(a_backlog_gets_a_third, .kinds = UNEVEN_KINDS, .lineups = LINEUP(FIBERS),
             .most_cpus = 8),
    SCENARIO(a_backlog_gets_a_third_beside_long_steps,
             .kinds = KIND(ENDS) | KIND(CHAINS) | KIND(LOOPS)),
    SCENARIO(a_buried_backlog_gets_a_third),
    SCENARIO(work_alone_fills_the_cpus_with_no_more_threads,
             .kinds = KIND(ENDS) | KIND(FORKS) | KIND(LOOPS) | KIND(SCOPES)),
    {0},
};
