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

const struct scenario timer_scenarios[] = {
    SCENARIO(beside_a_busy_default_scheduler, .lineups = ALL_LINEUPS,
             .kinds = KIND(ENDS) | KIND(RALLIES) | KIND(LOOPS) | KIND(NAPS) | KIND(LOCKS)),
    SCENARIO(beside_tasks_that_never_end, .lineups = ALL_LINEUPS),
    {0},
};
