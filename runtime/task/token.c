/* Trees of tokens. A cancellation marks the whole subtree under the tree's lock, so a poll is one
 * load, and whoever finds a token canceled under that lock knows that its descendants are too.
 * Watches and callbacks are taken out in the same step and run after the unlock.
 *
 * New trees take their locks in turn from a fixed table. A lock of its own for each tree could not
 * be held across fork(), and the child would find trees half changed. No other lock is ever taken
 * under one of these. */
#include "runtime/os/generation.h"
#include "runtime/task/cancel.h"
#include "runtime/task/token_tree.h"

#include <stdlib.h>

/* ThreadSanitizer follows only 64 locks held at once, and fork() holds others besides these. */
#define TREE_LOCKS 16

/* All zeros is PTHREAD_MUTEX_INITIALIZER on Linux. */
static struct { _Alignas(CACHE_LINE) uv_mutex_t mutex; } tree_locks[TREE_LOCKS];

static void lock_all_trees(void) {
  for (size_t i = 0; i < TREE_LOCKS; i++)
    uv_mutex_lock(&tree_locks[i].mutex);
}

static void unlock_all_trees(void) {
  for (size_t i = 0; i < TREE_LOCKS; i++)
    uv_mutex_unlock(&tree_locks[i].mutex);
}

AT_FORK(lock_all_trees, unlock_all_trees, unlock_all_trees)

static uv_mutex_t *next_tree_lock(void) {
  static atomic_uint trees;
  return &tree_locks[atomic_fetch_add_explicit(&trees, 1, memory_order_relaxed) % TREE_LOCKS].mutex;
}

int rota_token_create(rota_token **out, rota_token *parent) {
  if (!out)
    return ROTA_EINVAL;
  rota_token *token = malloc(sizeof *token);
  if (!token)
    return ROTA_ENOMEM;
  *token = (rota_token){
      .references = 1, .lock = parent ? parent->lock : next_tree_lock(), .parent = parent};
  list_init(&token->sibling_link);
  list_init(&token->children);
  list_init(&token->callbacks);
  list_init(&token->watches);
  if (parent) {
    rota_token_reference(parent);
    uv_mutex_lock(token->lock);
    store_relaxed(&token->is_canceled, load_relaxed(&parent->is_canceled));
    list_append(&parent->children, &token->sibling_link);
    uv_mutex_unlock(token->lock);
  }
  *out = token;
  return 0;
}

void rota_token_reference(rota_token *token) {
  if (token)
    atomic_fetch_add_explicit(&token->references, 1, memory_order_relaxed);
}

void rota_token_release(rota_token *token) {
  while (token && atomic_fetch_sub(&token->references, 1) == 1) {
    /* Until this unlock, an ancestor's cancellation or the deadline can still reach the token. */
    uv_mutex_lock(token->lock);
    list_remove(&token->sibling_link);
    struct token_watch *deadline = rota__token_take_deadline(token);
    uv_mutex_unlock(token->lock);
    if (deadline)
      deadline->canceled(deadline);
    rota_token *parent = token->parent;
    free(token);
    token = parent;
  }
}

bool rota_token_is_canceled(const rota_token *token) {
  /* Acquire: pairs with the release in `mark`, so what the canceler wrote before is seen. */
  return token && atomic_load_explicit(&token->is_canceled, memory_order_acquire);
}

/* A forked child forgets the parent's watches, which lie in threads and tasks that it lacks. */
static struct list *watches_of(rota_token *token) {
  if (token->watch_forks != rota__generation) {
    token->watch_forks = rota__generation;
    list_init(&token->watches);
  }
  return &token->watches;
}

bool rota__token_watch(rota_token *token, struct token_watch *watch) {
  uv_mutex_lock(token->lock);
  bool is_live = !load_relaxed(&token->is_canceled);
  if (is_live)
    list_append(watches_of(token), &watch->link);
  uv_mutex_unlock(token->lock);
  return is_live;
}

bool rota__token_unwatch(rota_token *token, struct token_watch *watch) {
  uv_mutex_lock(token->lock);
  bool is_live = !load_relaxed(&token->is_canceled);
  if (is_live)
    list_remove(&watch->link);
  uv_mutex_unlock(token->lock);
  return is_live;
}

static void mark(rota_token *token, struct token_notices *notices) {
  atomic_store_explicit(&token->is_canceled, true, memory_order_release);
  for (struct list *watches = watches_of(token); !list_is_empty(watches);) {
    struct list *link = watches->next;
    list_remove(link);
    list_append(&notices->watches, link);
  }
  struct token_watch *deadline = rota__token_take_deadline(token);
  if (deadline)
    list_append(&notices->watches, &deadline->link);
  rota__token_take_callbacks(token, notices);
}

/* Depth first by the parent pointers, so it needs no stack. Canceled subtrees are passed over. */
static void mark_subtree(rota_token *top, struct token_notices *notices) {
  mark(top, notices);
  rota_token *token = top;
  struct list *link = top->children.next;
  while (link != &top->children) {
    if (link == &token->children) {
      link = token->sibling_link.next;
      token = token->parent;
      continue;
    }
    rota_token *child = container_of(link, rota_token, sibling_link);
    if (load_relaxed(&child->is_canceled)) {
      link = link->next;
      continue;
    }
    mark(child, notices);
    token = child;
    link = child->children.next;
  }
}

rota_token_callback *rota__token_cancel_and_unlock(uv_mutex_t *lock, rota_token *top) {
  struct token_notices notices = {.callbacks_end = &notices.callbacks};
  list_init(&notices.watches);
  if (top && !load_relaxed(&top->is_canceled)) {
    mark_subtree(top, &notices);
    cancel_announce();
  }
  uv_mutex_unlock(lock);

  for (struct list *link = notices.watches.next; link != &notices.watches;) {
    struct token_watch *watch = container_of(link, struct token_watch, link);
    link = link->next; /* the call may free the watch */
    watch->canceled(watch);
  }
  return notices.callbacks;
}

void rota_token_cancel(rota_token *token) {
  if (!token)
    return;
  uv_mutex_lock(token->lock);
  rota__token_run_callbacks(rota__token_cancel_and_unlock(token->lock, token));
}
