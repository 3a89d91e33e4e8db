/* A cancellation against everything else that can happen to a tree of tokens. */
#include "runtime/task/token.h"
#include "tests/model/scenarios/stage.h"

#include <stdlib.h>

enum { DEPTH = 3 };

static rota_token *tokens[DEPTH]; /* each is the parent of the next */
static bool written;              /* plain: before the cancellation */

static void create_chain(void) {
  for (unsigned i = 0; i < DEPTH; i++)
    CHECK(rota_token_create(&tokens[i], i ? tokens[i - 1] : NULL) == 0);
}

static void release(void *token) {
  rota_token_release(token);
}

static void join_and_release(unsigned thread) {
  model_join(thread);
  for (unsigned i = 0; i < DEPTH; i++)
    rota_token_release(tokens[i]);
}

static void write_and_cancel(void *token) {
  written = true;
  rota_token_cancel(token);
}

static rota_token *any_token(void) {
  return tokens[model_choose(DEPTH)];
}

SCENARIO(token_that_is_made_during_a_cancel_is_canceled, 1200) {
  rota_token *child;
  rota_token *grandchild;
  create_chain();
  unsigned canceler = model_spawn(write_and_cancel, tokens[0]);
  CHECK(rota_token_create(&child, any_token()) == 0);
  CHECK(rota_token_create(&grandchild, child) == 0);
  CHECK(!rota_token_is_canceled(grandchild) || written);
  rota_token_release(child);
  join_and_release(canceler);
  CHECK(rota_token_is_canceled(grandchild));
  rota_token_release(grandchild);
}

static void cancel_and_look(void *token) {
  rota_token_cancel(token);
  CHECK(rota_token_is_canceled(tokens[DEPTH - 1]));
}

SCENARIO(token_cancel_returns_with_the_subtree_marked_though_another_overlaps, 800) {
  create_chain();
  unsigned other = model_spawn(cancel_and_look, tokens[model_choose(2)]);
  cancel_and_look(tokens[0]);
  join_and_release(other);
}

SCENARIO(token_may_be_released_under_its_ancestors_cancel, 1200) {
  create_chain();
  unsigned threads[] = {model_spawn(release, tokens[1]), model_spawn(release, tokens[2])};
  rota_token_cancel(tokens[0]);
  rota_token_release(tokens[0]);
  model_join(threads[0]);
  model_join(threads[1]);
}

static void hear(struct token_listener *listener) {
  CHECK(written);
  free(listener);
}

/* The listener leaks, or is freed twice, unless exactly one side frees it. */
SCENARIO(token_listener_is_told_or_taken_back, 1200) {
  struct token_listener *listener = malloc(sizeof *listener);
  CHECK(listener);
  listener->canceled = hear;
  create_chain();
  rota_token *token = any_token();
  unsigned canceler = model_spawn(write_and_cancel, tokens[0]);
  if (!rota__token_listen(token, listener) ||
      (model_choose(2) && rota__token_unlisten(token, listener)))
    free(listener);
  join_and_release(canceler);
}

static void count_slowly(void *runs) {
  stage_dawdle();
  ++*(unsigned *)runs;
}

SCENARIO(token_callback_has_ended_or_never_starts_once_it_is_unregistered, 1200) {
  rota_token_callback *callbacks[2];
  unsigned runs[2] = {0};
  create_chain();
  CHECK(rota_token_register(any_token(), &callbacks[0], count_slowly, &runs[0]) == 0);
  unsigned canceler = model_spawn(write_and_cancel, tokens[0]);
  CHECK(rota_token_register(any_token(), &callbacks[1], count_slowly, &runs[1]) == 0);
  stage_dawdle();
  rota_token_unregister(callbacks[0]);
  CHECK(runs[0]-- <= 1);
  join_and_release(canceler);
  CHECK(runs[1] == 1);
  rota_token_unregister(callbacks[1]);
}

static rota_token_callback *pair[2];
static struct latch started, reports;

static void unregister_the_other(void *other) {
  model_signal(&started);
  model_await(&started, 2);
  rota_token_unregister(*(rota_token_callback **)other);
}

static void count_report(int code, const char *message, void *arg) {
  (void)message;
  (void)arg;
  CHECK(code == ROTA_EDEADLOCK);
  model_signal(&reports);
}

static void cancel_and_release(void *token) {
  rota_token_cancel(token);
  rota_token_release(token);
}

SCENARIO(token_callbacks_that_unregister_each_other_both_end, 600) {
  rota_set_report_handler(count_report, NULL);
  for (unsigned i = 0; i < 2; i++) {
    CHECK(rota_token_create(&tokens[i], NULL) == 0);
    CHECK(rota_token_register(tokens[i], &pair[i], unregister_the_other, &pair[!i]) == 0);
  }
  unsigned other = model_spawn(cancel_and_release, tokens[1]);
  cancel_and_release(tokens[0]);
  model_join(other);
  CHECK(reports.count == 1);
}

static void release_later(void *token) {
  stage_dawdle();
  if (model_choose(2))
    rota_token_cancel(token);
  rota_token_release(token);
}

SCENARIO(token_may_be_canceled_or_freed_as_its_deadline_passes, 600) {
  unsigned threads[2];
  create_chain();
  rota_token_release(tokens[0]);
  for (unsigned i = 0; i < 2; i++)
    CHECK(rota_token_cancel_after(tokens[1], model_choose(2)) == 0);
  for (unsigned i = 0; i < 2; i++)
    threads[i] = model_spawn(release_later, tokens[1 + i]);
  for (unsigned i = 0; i < 2; i++)
    model_join(threads[i]);
  stage_shut_down();
}

SCENARIO(token_deadline_runs_each_callback_once, 150) {
  rota_token_callback *callbacks[2];
  create_chain();
  model_allow_idle(MILLISECOND + BUSY_LOCK_ALLOWANCE);
  CHECK(rota_token_cancel_after(tokens[0], model_choose(2)) == 0);
  for (unsigned i = 0; i < 2; i++)
    CHECK(rota_token_register(any_token(), &callbacks[i], item_use, item_make()) == 0);
  model_await(&items_used, 2);
  for (unsigned i = 0; i < 2; i++)
    rota_token_unregister(callbacks[i]);
  join_and_release(model_spawn(release, NULL));
  stage_shut_down();
}
