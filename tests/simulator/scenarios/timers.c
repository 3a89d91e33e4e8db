/* "Timers are on time, however busy any scheduler is." */
#include "tests/simulator/scenario.h"

enum { DELAY_MS = 15, TRIALS = 2 };

static struct errand *errand_for_later(struct team *team, void (*fn)(struct errand *errand)) {
  struct errand *errand = new_errand(team, fn, NULL);
  errand->due_at += DELAY_MS * MILLISECOND;
  return errand;
}

static void hear_deadline(struct errand *errand) {
  errand->team->deadlines--;
}

static void expect_deadline_on_time(struct team *busy) {
  rota_token *token;
  rota_token_callback *callback;
  struct errand *errand = errand_for_later(busy, hear_deadline);
  busy->deadlines++;
  OK(rota_token_create(&token, NULL));
  OK(rota_token_register(token, &callback, run_errand, errand));
  OK(rota_token_cancel_after(token, DELAY_MS));
  expect_at_most(in_ms(await_start(errand)), PROMPT_MS, "ms that a deadline's callback was late");
  rota_token_unregister(callback);
  rota_token_release(token);
}

static void expect_delay_on_time(struct team *team) {
  struct errand *errand = errand_for_later(team, NULL);
  rota_task_options options = {rota_scheduler_executor(team->scheduler), .delay_ms = DELAY_MS};
  OK(rota_task_start(NULL, run_errand_task, errand, &options));
  expect_at_most(in_ms(await_start(errand)), PROMPT_MS, "ms that a delayed task was late");
}

static void expect_timers_on_time(struct team *busy) {
  struct team *other = new_team((rota_policy){0});
  let_pass(20 * MILLISECOND);
  for (unsigned i = 0; i < TRIALS; i++) {
    expect_deadline_on_time(busy);
    expect_delay_on_time(other);
  }
}

static void beside_a_busy_default_scheduler(enum kind kind) {
  struct team *busy = default_team();
  start_load(busy, kind, kernel.cpus);
  expect_timers_on_time(busy);
}

static void beside_tasks_that_never_end(enum kind unused) {
  (void)unused;
  struct team *busy = default_team();
  submit_many(busy, 2 * kernel.cpus, spin_until_stop, NULL);
  expect_timers_on_time(busy);
}

static uint64_t sleep_ms;
static bool is_cut_short; /* the shorter wait is, by the task with the longer one */
static rota_semaphore permit;

static void expect_sleep_on_time(uint64_t ms) {
  uint64_t began = kernel.now;
  rota_sleep(ms);
  expect_at_least(in_ms(kernel.now - began), (double)ms, "ms that a sleep lasted");
  expect_at_most(in_ms(kernel.now - began) - (double)ms, 1, "ms that a sleep was late");
}

static void sleep_for_longer(struct errand *errand) {
  (void)errand;
  OK(rota_semaphore_release(&permit, is_cut_short));
  expect_sleep_on_time(3 * sleep_ms);
}

/* The backlog waits until the monitor's ticks are far apart, and then ends at once. */
static void sleep_before_a_backlog(struct errand *errand) {
  *(struct errand **)errand->arg = submit(errand->team, sleep_for_longer, NULL);
  submit_many(errand->team, 4, NULL, NULL);
  compute(errand->team, 6 * MILLISECOND);
  if (is_cut_short)
    OK(rota_semaphore_acquire(&permit, 1, sleep_ms, NULL));
  else
    expect_sleep_on_time(sleep_ms);
}

/* A busy pool keeps such timeouts itself, and an idle one has no other reason to look at them. */
static void a_sleep_ends_on_time_once_the_backlog_has_gone(enum kind unused) {
  (void)unused;
  struct team *team = new_team((rota_policy){.max_concurrency = 1});
  static const uint64_t lengths[] = {1, 3, 9, 27, 27};
  for (unsigned i = 0; i < 5; i++) {
    sleep_ms = lengths[i];
    is_cut_short = i == 4;
    struct errand *second;
    await(&submit(team, sleep_before_a_backlog, (void *)&second)->ended_at, 1, "a sleep's end");
    await(&second->ended_at, 1, "a longer sleep's end");
  }
}

const struct scenario timer_scenarios[] = {
    SCENARIO(beside_a_busy_default_scheduler, .lineups = ALL_LINEUPS,
             .kinds = KIND(ENDS) | KIND(RALLIES) | KIND(LOOPS) | KIND(NAPS) | KIND(LOCKS)),
    SCENARIO(beside_tasks_that_never_end, .lineups = ALL_LINEUPS),
    SCENARIO(a_sleep_ends_on_time_once_the_backlog_has_gone),
    {0},
};
