/* What token.c, token_callback.c and token_deadline.c share. */
#ifndef ROTA_RUNTIME_TASK_TOKEN_TREE_H
#define ROTA_RUNTIME_TASK_TOKEN_TREE_H

#include "runtime/scheduler/runtime.h"
#include "runtime/task/token.h"

#include <stdlib.h>

enum token_origin {
  TOKEN_OF_USER,
  TOKEN_OF_FRAME, /* see current_token.h; users cannot cancel it */
  TOKEN_CONSTANT, /* static, and shared by everybody, so nothing in it is ever written */
};

/* Locks are taken in this order: a parent's, its child's, that one's deadline's. */
struct rota_token {
  atomic_bool is_canceled; /* set under the lock; read anywhere */
  uint8_t origin;          /* fixed: an enum token_origin */
  unsigned generation;     /* under the lock: in which its lists were last used */
  _Atomic size_t references;
  rota_token *parent;       /* fixed; referenced */
  struct wait_list waiters; /* has the token's lock */

  /* Under the lock. */
  struct list children; /* those that may be, or have, a token that is not canceled */
  struct list listeners;
  struct list callbacks;
  struct token_deadline *deadline;

  struct list sibling; /* under the parent's lock; `prev` is NULL if it is not among `children` */
  union {
    struct chore chore;      /* of whoever drops the last reference */
    struct frame *meant_for; /* its maker's, until it is that frame's */
  };
};

/* Gives a token that nobody else has seen its parent, which may be NULL. */
void rota__token_adopt(rota_token *token, rota_token *parent);

/* For one of its lists. These do nothing, and return false, if the token is canceled. */
bool rota__token_list(rota_token *token, struct list *list, struct list *link);
bool rota__token_unlist(rota_token *token, struct list *link);

/* rota_token_cancel for a token of any origin. */
void rota__token_cancel(rota_token *token);

/* Leaves a gap after the object, so that no two of them share a cache line. aligned_alloc would
 * cost several times as much. */
static inline void *alloc_apart(size_t size) {
  return malloc(size + CACHE_LINE - _Alignof(max_align_t));
}

/* For the first use of the token's lists in the child of a fork(). Needs the lock. */
static inline void token_mend_if_inherited(rota_token *token) {
  if (unlikely(token->generation != rota__generation)) {
    list_mend(&token->children);
    list_mend(&token->callbacks);
    list_init(&token->listeners);
    token->generation = rota__generation;
  }
}

static inline void token_lock(rota_token *token) {
  wait_list_lock(&token->waiters);
  token_mend_if_inherited(token);
}

static inline void token_unlock(rota_token *token) {
  wait_list_unlock(&token->waiters);
}

/* One cancellation of a subtree, which can be carried out a few steps at a time. */
struct cancellation {
  rota_token *top; /* its starter keeps this alive until `at` is NULL */
  rota_token *at;  /* referenced, as is the path from here to `top`; NULL once all are marked */

  /* Taken from the tokens that it has marked, and yet to be told. */
  struct waiter *waiters, **waiters_end;
  struct list listeners;
  struct list callbacks;
};

static inline void cancellation_init(struct cancellation *cancellation, rota_token *top) {
  cancellation->top = cancellation->at = top;
  cancellation->waiters = NULL;
  cancellation->waiters_end = &cancellation->waiters;
  list_init(&cancellation->listeners);
  list_init(&cancellation->callbacks);
}

/* Takes up to `steps` short steps. Returns 0 when only the callbacks are left, ROTA_ETIMEDOUT when
 * the steps have run out, or ROTA_EBUSY if the caller is the monitor and has met a held lock. */
int rota__cancellation_advance(struct cancellation *cancellation, size_t steps);

/* Runs the callback that `link` belongs to, unless it has been unregistered. The caller has taken
 * it out of a cancellation's list. */
void rota__token_run_callback(struct list *link);

/* Parts a token from its deadline, under the token's lock or after its last reference. Returns a
 * listener, which the caller tells once it holds no lock, to disarm the timer. */
struct token_listener *rota__token_take_deadline(rota_token *token);

#endif
