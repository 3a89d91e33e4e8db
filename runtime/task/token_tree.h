/* What token.c, token_callback.c and token_deadline.c share. */
#ifndef ROTA_RUNTIME_TASK_TOKEN_TREE_H
#define ROTA_RUNTIME_TASK_TOKEN_TREE_H

#include "groups/base/common.h"
#include "runtime/task/token.h"

#include <uv.h>

struct rota_token {
  atomic_bool is_canceled; /* set under the lock; read anywhere */
  _Atomic size_t references;
  uv_mutex_t *lock;   /* fixed; the whole tree's, and it outlives the tree */
  rota_token *parent; /* fixed; referenced */

  /* The rest is under the lock. */
  struct list sibling_link;
  struct list children;
  struct list callbacks;
  struct list watches;
  unsigned watch_forks; /* rota__generation when `watches` was last used */
  struct token_deadline *deadline;
};

/* What a cancellation has left to do once the tree is unlocked. */
struct token_notices {
  struct list watches;
  rota_token_callback *callbacks; /* a chain, oldest first */
  rota_token_callback **callbacks_end;
};

/* Cancels `top` and its descendants, unlocks the tree, which the caller has locked, and tells the
 * watches. Returns the callbacks that are now due. `top` may be NULL. */
rota_token_callback *rota__token_cancel_and_unlock(uv_mutex_t *lock, rota_token *top);

/* Moves the token's callbacks to `notices`. Needs the lock. */
void rota__token_take_callbacks(rota_token *token, struct token_notices *notices);

/* Parts the token from its deadline, if it has one. Returns NULL, or a watch that the caller tells
 * after unlocking, which disarms the timer. Needs the lock. */
struct token_watch *rota__token_take_deadline(rota_token *token);

/* Runs a chain of due callbacks. A rota_fn. */
void rota__token_run_callbacks(void *chain);

#endif
