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

struct nap {
  uint64_t ms;
  uint64_t lateness;
};

/* It leaves more tasks queued than there are slots, and they end at once. */
static void sleep_before_a_backlog(struct errand *errand) {
  struct nap *nap = errand->arg;
  submit_many(errand->team, 4, NULL, NULL);
  uint64_t due = kernel.now + nap->ms * MILLISECOND;
  rota_sleep(nap->ms);
  expect_at_least(in_ms(kernel.now), in_ms(due), "the time at which a sleep ended");
  nap->lateness = kernel.now - due;
}

/* A busy pool keeps such timeouts itself, and an idle one has no other reason to look at them. */
static void a_sleep_ends_on_time_once_the_backlog_has_gone(enum kind unused) {
  (void)unused;
  struct team *team = new_team((rota_policy){.max_concurrency = 1});
  for (struct nap nap = {.ms = 1}; nap.ms < 100; nap.ms *= 3) {
    await(&submit(team, sleep_before_a_backlog, &nap)->ended_at, 1, "the end of a sleep");
    expect_at_most(in_ms(nap.lateness), 1.5, "ms that a sleep was late");
  }
}

const struct scenario timer_scenarios[] = {
    SCENARIO(beside_a_busy_default_scheduler, .lineups = ALL_LINEUPS,
             .kinds = KIND(ENDS) | KIND(RALLIES) | KIND(LOOPS) | KIND(NAPS) | KIND(LOCKS)),
    SCENARIO(beside_tasks_that_never_end, .lineups = ALL_LINEUPS),
    SCENARIO(a_sleep_ends_on_time_once_the_backlog_has_gone),
    {0},
};
