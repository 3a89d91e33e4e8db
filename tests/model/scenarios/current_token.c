/* A frame's token, which is made on demand, agrees with the frame however that is stopped. */
#include "tests/model/scenarios/stage.h"

enum { FAILURE = 7 };

static rota_scope scope;
static rota_token *followed; /* by `scope`; may be NULL */
static bool written;         /* plain: before the stop */

static void cancel_scope(void *arg) {
  (void)arg;
  stage_dawdle();
  written = true;
  rota_scope_cancel(&scope);
}

static void cancel_followed(void *arg) {
  (void)arg;
  stage_dawdle();
  written = true;
  rota_token_cancel(followed);
}

static void run_on_stage(rota_fn fn) {
  stage_open(2);
  model_allow_idle(SECOND_LOOK_ALLOWANCE);
  stage_run(fn);
  stage_close();
  rota_token_release(followed);
}

static int await_cancel(void *arg) {
  (void)arg;
  if (model_choose(2) && rota_is_canceled())
    CHECK(rota_token_is_canceled(rota_current_token()));
  rota_token *token = followed && model_choose(2) ? followed : rota_current_token();
  CHECK(rota_select(NULL, 0, ROTA_FOREVER, token) == ROTA_ECANCELED);
  CHECK(written && rota_is_canceled());
  return 0;
}

static int await_cancel_in_a_nested_scope(void *arg) {
  rota_scope nested;
  rota_scope_init(&nested, NULL);
  rota_scope_spawn(&nested, await_cancel, arg);
  CHECK(rota_scope_wait(&nested) == ROTA_ECANCELED);
  return 0;
}

static int fail(void *arg) {
  (void)arg;
  stage_dawdle();
  written = true;
  return FAILURE;
}

static void stop_waiting_tasks(void *arg) {
  if (model_choose(2))
    CHECK(rota_token_create(&followed, NULL) == 0);
  rota_scope_init(&scope, followed);
  bool fails = model_choose(2);
  unsigned canceler = fails ? 0 : model_spawn(cancel_scope, NULL);
  rota_scope_spawn(&scope, fails ? fail : await_cancel, arg);
  rota_scope_spawn(&scope, model_choose(2) ? await_cancel : await_cancel_in_a_nested_scope, arg);
  CHECK(rota_scope_wait(&scope) == (fails ? FAILURE : ROTA_ECANCELED));
  if (!fails)
    model_join(canceler);
}

SCENARIO_ON_BOTH_KINDS(current_token_that_is_made_during_a_stop_is_canceled, 240) {
  run_on_stage(stop_waiting_tasks);
}

static int ask_for_the_token(void *arg) {
  (void)arg;
  if (model_choose(4))
    CHECK(rota_current_token());
  return 0;
}

static int compare_after_the_cancel(void *canceler) {
  rota_token *token = rota_current_token();
  CHECK(!rota_token_is_canceled(token) || rota_is_canceled());
  model_await(canceler, 1);
  return 0;
}

static void cancel_scope_and_signal(void *latch) {
  rota_scope_cancel(&scope);
  model_signal(latch);
}

static void use_scope_again_and_again(void *arg) {
  static struct latch has_canceled;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, ask_for_the_token, arg);
  unsigned canceler = model_spawn(cancel_scope_and_signal, &has_canceled);
  unsigned canceled_rounds = rota_scope_wait(&scope) != 0;
  rota_scope_spawn(&scope, compare_after_the_cancel, &has_canceled);
  canceled_rounds += rota_scope_wait(&scope) != 0;
  model_join(canceler);
  rota_scope_spawn(&scope, compare_after_the_cancel, &has_canceled);
  canceled_rounds += rota_scope_wait(&scope) != 0;
  CHECK(canceled_rounds == 1);
}

SCENARIO(current_token_of_a_scopes_next_round_escapes_the_cancel_of_the_last, 400) {
  stage_open(1);
  stage_run(use_scope_again_and_again);
  stage_close();
}

static int poll_with_followed(void *arg) {
  (void)arg;
  CHECK(rota_current_token());
  unsigned canceler = model_spawn(cancel_followed, NULL);
  while (!rota_token_is_canceled(followed))
    model_yield();
  CHECK(rota_select(NULL, 0, 0, followed) == ROTA_ECANCELED);
  model_join(canceler);
  return 0;
}

static void poll_in_a_scope(void *arg) {
  CHECK(rota_token_create(&followed, NULL) == 0);
  rota_scope_init(&scope, followed);
  rota_scope_spawn(&scope, poll_with_followed, arg);
  CHECK(rota_scope_wait(&scope) == ROTA_ECANCELED);
}

/* The wait listens to the current token in its place, which is marked a moment later. */
SCENARIO(current_token_does_not_hide_the_cancel_of_a_given_one, 100) {
  run_on_stage(poll_in_a_scope);
}
