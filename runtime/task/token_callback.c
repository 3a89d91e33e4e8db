/* Users' callbacks on tokens. A cancellation moves them to a chain of its own and runs them one by
 * one with no lock held. Unregistering cannot take a callback out of that chain, so it marks the
 * callback as abandoned and the chain's runner frees it. */
#include "runtime/os/generation.h"
#include "runtime/task/token_tree.h"
#include "runtime/context/waiter.h"

#include <stdlib.h>

enum callback_state {
  CALLBACK_REGISTERED, /* in its token's list */
  CALLBACK_DUE,        /* in a chain */
  CALLBACK_RUNNING,
  CALLBACK_FINISHED,
  CALLBACK_ABANDONED, /* unregistered while due or running */
};

struct rota_token_callback {
  /* Fixed. */
  rota_fn fn;
  void *arg;
  rota_token *token; /* referenced until it is unregistered */
  uv_mutex_t *lock;  /* the tree's */

  /* Under the lock. */
  enum callback_state state;
  unsigned runner_forks;
  const struct context *runner;
  struct waiter *unregisterer;
  struct list link;
  rota_token_callback *next_due;
};

void rota__token_take_callbacks(rota_token *token, struct token_notices *notices) {
  while (!list_is_empty(&token->callbacks)) {
    rota_token_callback *callback = container_of(token->callbacks.next, rota_token_callback, link);
    list_remove(&callback->link);
    callback->state = CALLBACK_DUE;
    *notices->callbacks_end = callback;
    notices->callbacks_end = &callback->next_due;
  }
}

static void run_callback(rota_token_callback *callback) {
  const struct context *context = this_context();
  uv_mutex_t *lock = callback->lock;
  uv_mutex_lock(lock);
  if (callback->state == CALLBACK_DUE) {
    callback->state = CALLBACK_RUNNING;
    callback->runner = context;
    callback->runner_forks = rota__generation;
    uv_mutex_unlock(lock);
    callback->fn(callback->arg);
    uv_mutex_lock(lock);
  }
  bool is_abandoned = callback->state == CALLBACK_ABANDONED;
  struct waiter *unregisterer = callback->unregisterer;
  callback->state = CALLBACK_FINISHED;
  uv_mutex_unlock(lock);

  if (is_abandoned)
    free(callback);
  else if (unregisterer && waiter_claim(unregisterer, 0))
    rota__waiter_wake(unregisterer);
}

void rota__token_run_callbacks(void *chain) {
  for (rota_token_callback *callback = chain, *next; callback; callback = next) {
    next = callback->next_due;
    run_callback(callback);
  }
}

int rota_token_register(rota_token *token, rota_token_callback **out, rota_fn fn, void *arg) {
  if (!token || !out || !fn)
    return ROTA_EINVAL;
  rota_token_callback *callback = malloc(sizeof *callback);
  if (!callback)
    return ROTA_ENOMEM;
  *callback = (rota_token_callback){.fn = fn, .arg = arg, .token = token, .lock = token->lock};
  rota_token_reference(token);
  *out = callback; /* first, so that the callback can unregister itself */

  uv_mutex_lock(token->lock);
  bool is_due = load_relaxed(&token->is_canceled);
  callback->state = is_due ? CALLBACK_DUE : CALLBACK_REGISTERED;
  if (!is_due)
    list_append(&token->callbacks, &callback->link);
  uv_mutex_unlock(token->lock);
  if (is_due)
    run_callback(callback);
  return 0;
}

/* In a forked child, a runner from the parent is gone. */
static bool runs_on_another_thread(const rota_token_callback *callback,
                                   const struct context *context) {
  return callback->state == CALLBACK_RUNNING && callback->runner != context &&
         callback->runner_forks == rota__generation;
}

void rota_token_unregister(rota_token_callback *callback) {
  if (!callback)
    return;
  rota_token *token = callback->token;
  struct waiter waiter;
  waiter_init(&waiter, this_context());

  uv_mutex_lock(token->lock);
  bool must_wait = runs_on_another_thread(callback, waiter.context);
  bool runner_frees = false;
  if (must_wait) {
    callback->unregisterer = &waiter;
  } else if (callback->state == CALLBACK_REGISTERED) {
    list_remove(&callback->link);
  } else if (callback->state != CALLBACK_FINISHED) {
    callback->state = CALLBACK_ABANDONED;
    runner_frees = true;
  }
  uv_mutex_unlock(token->lock);

  if (must_wait)
    rota__waiter_wait(&waiter, NEVER, (struct wait_reason){"token callback", token});
  if (!runner_frees)
    free(callback);
  rota_token_release(token);
}
