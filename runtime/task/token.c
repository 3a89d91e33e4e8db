/* Trees of tokens. Each token has its own flag and its own lock, so a poll is one load, and
 * unrelated tokens share nothing.
 *
 * A cancellation first marks the subtree, depth first. Then it tells the waiters and listeners that
 * it has found there, and last come the users' callbacks. A child leaves its parent's list only
 * when its whole subtree is marked. So the lists show what remains to be done, and cancellations
 * that overlap share that work: neither waits for the other to finish. */
#include "runtime/context/callout.h"
#include "runtime/task/token_tree.h"

enum {
  CHILDREN_IN_A_STEP = 32,   /* marked while their parent's lock is held */
  MOST_FREED_AT_ONCE = 4096, /* by the monitor */
};

/* The monitor never waits for a lock, and may get false. */
static inline bool lock_or_refuse(rota_token *token) {
  if (unlikely(!lock_if_zero(&token->waiters.lock)) &&
      !rota__wait_list_lock_or_refuse(&token->waiters))
    return false;
  wait_list_forget_parents(&token->waiters);
  token_mend_if_inherited(token);
  return true;
}

static bool is_constant(const rota_token *token) {
  return token->origin == TOKEN_CONSTANT;
}

void rota__token_adopt(rota_token *token, rota_token *parent) {
  token->parent = parent && !is_constant(parent) ? parent : NULL;
  if (!token->parent) {
    store_relaxed(&token->is_canceled, token_is_canceled(parent));
    return;
  }
  rota_token_reference(parent);
  token_lock(parent);
  if (load_relaxed(&parent->is_canceled))
    store_relaxed(&token->is_canceled, true);
  else
    list_append(&parent->children, &token->sibling);
  token_unlock(parent);
}

int rota_token_create(rota_token **out, rota_token *parent) {
  if (!out)
    return ROTA_EINVAL;
  rota_token *token = alloc_apart(sizeof *token);
  if (!token)
    return ROTA_ENOMEM;
  /* Field by field, since gcc clears a struct of this size with a slow string instruction. */
  atomic_init(&token->is_canceled, false);
  token->origin = TOKEN_OF_USER;
  token->generation = rota__generation;
  atomic_init(&token->references, 1);
  token->waiters = (struct wait_list){0};
  list_init(&token->children);
  list_init(&token->listeners);
  list_init(&token->callbacks);
  token->deadline = NULL;
  token->sibling.prev = NULL;
  rota__token_adopt(token, parent);
  *out = token;
  return 0;
}

void rota_token_reference(rota_token *token) {
  if (token && !is_constant(token))
    atomic_fetch_add_explicit(&token->references, 1, memory_order_relaxed);
}

static bool drop_reference(rota_token *token) {
  return atomic_fetch_sub(&token->references, 1) == 1;
}

/* Until this is done, an ancestor's cancellation can still reach the token. */
static bool leave_parent(rota_token *token) {
  if (!lock_or_refuse(token->parent))
    return false;
  if (token->sibling.prev)
    list_remove(&token->sibling);
  token_unlock(token->parent);
  return true;
}

/* Frees a token that has no references, and the ancestors that only it kept alive. */
static void free_upward(struct chore *chore) {
  rota_token *token = container_of(chore, rota_token, chore);
  for (size_t freed = 0;; freed++) {
    rota_token *parent = token->parent;
    if (parent &&
        ((freed == MOST_FREED_AT_ONCE && this_thread()->is_monitor) || !leave_parent(token))) {
      rota__retry_later(&token->chore, free_upward);
      return;
    }
    if (token->deadline) {
      struct token_listener *deadline = rota__token_take_deadline(token);
      deadline->canceled(deadline);
    }
    free(token);
    if (!parent || !drop_reference(parent))
      return;
    token = parent;
  }
}

void rota_token_release(rota_token *token) {
  if (token && !is_constant(token) && drop_reference(token))
    free_upward(&token->chore);
}

bool rota_token_is_canceled(const rota_token *token) {
  return token_is_canceled(token);
}

bool rota__token_list(rota_token *token, struct list *list, struct list *link) {
  if (is_constant(token))
    return !token_is_canceled(token);
  token_lock(token);
  bool is_live = !load_relaxed(&token->is_canceled);
  if (is_live)
    list_append(list, link);
  token_unlock(token);
  return is_live;
}

bool rota__token_unlist(rota_token *token, struct list *link) {
  /* No lock then, so the monitor may call this from a listener. */
  if (token_is_canceled(token))
    return false;
  if (is_constant(token))
    return true;
  token_lock(token);
  bool is_live = !load_relaxed(&token->is_canceled);
  if (is_live)
    list_remove(link);
  token_unlock(token);
  return is_live;
}

bool rota__token_listen(rota_token *token, struct token_listener *listener) {
  return rota__token_list(token, &token->listeners, &listener->link);
}

bool rota__token_unlisten(rota_token *token, struct token_listener *listener) {
  return rota__token_unlist(token, &listener->link);
}

static bool is_live(struct wait_node *node) {
  return !token_is_canceled(node->object);
}

void rota__token_node_init(struct wait_node *node, rota_token *token) {
  wait_node_init(node, &token->waiters, is_live, token, ROTA_ECANCELED);
}

int rota__sleep_unless_canceled(struct waiter *waiter, rota_token *token,
                                struct wait_reason reason) {
  struct wait_node node;
  return rota__wait_on(waiter, &node, add_token_node(&node, 0, token), reason);
}

/* `from` is emptied first, so that a fork() finds it whole. */
static inline void move_all(struct list *from, struct list *to) {
  struct list moved = *from;
  if (moved.next == from)
    return;
  list_init(from);
  compiler_barrier();
  moved.next->prev = to->prev;
  moved.prev->next = to;
  to->prev->next = moved.next;
  to->prev = moved.prev;
}

/* Needs the lock. Marking a token again finds nothing more. */
static inline void mark(rota_token *token, struct cancellation *cancellation) {
  /* Release: pairs with the acquire in token_is_canceled. */
  atomic_store_explicit(&token->is_canceled, true, memory_order_release);
  if (token->waiters.first)
    cancellation->waiters_end =
        rota__wait_list_claim_all(&token->waiters, cancellation->waiters_end);
  if (token->deadline)
    list_append(&cancellation->listeners, &rota__token_take_deadline(token)->link);
  move_all(&token->listeners, &cancellation->listeners);
  move_all(&token->callbacks, &cancellation->callbacks);
}

/* If a fork() interrupts this while the child is still listed, list_mend restores its `prev`. */
static void unlist_first_child(rota_token *token) {
  struct list *first = token->children.next;
  first->prev = NULL;
  compiler_barrier();
  token->children.next = first->next;
  first->next->prev = &token->children;
}

/* Marks some children of `token`, whose lock is held, and stops at one that has children itself.
 * Returns false if a lock was refused. */
static bool mark_children(rota_token *token, struct cancellation *cancellation) {
  for (int i = 0; i < CHILDREN_IN_A_STEP && !list_is_empty(&token->children); i++) {
    rota_token *child = container_of(token->children.next, rota_token, sibling);
    if (!lock_or_refuse(child))
      return false;
    mark(child, cancellation);
    if (!list_is_empty(&child->children)) {
      rota_token_reference(child); /* not the first: its children have one each */
      cancellation->at = child;
      token_unlock(child);
      break;
    }
    token_unlock(child);
    unlist_first_child(token);
  }
  return true;
}

/* One step of the walk. Returns false if a lock was refused. */
static inline bool mark_some(struct cancellation *cancellation) {
  rota_token *token = cancellation->at;
  if (!lock_or_refuse(token))
    return false;
  mark(token, cancellation);
  bool has_moved = mark_children(token, cancellation);
  bool is_finished = list_is_empty(&token->children);
  token_unlock(token);
  if (is_finished && token == cancellation->top) {
    cancellation->at = NULL;
  } else if (is_finished) {
    cancellation->at = token->parent;
    rota_token_release(token);
  }
  return has_moved;
}

static bool has_untold(const struct cancellation *cancellation) {
  return cancellation->waiters || !list_is_empty(&cancellation->listeners);
}

/* Being told may free a waiter or a listener, so each is unlinked first. */
static NOINLINE void tell_some(struct cancellation *cancellation, size_t steps) {
  struct strand *strand = this_strand();
  struct callouts callouts;
  callouts_defer(strand, &callouts);
  for (; steps > 0 && cancellation->waiters; steps--) {
    struct waiter *waiter = cancellation->waiters;
    cancellation->waiters = waiter->next_claimed;
    waiter->next_claimed = NULL;
    rota__waiter_wake(waiter);
  }
  for (; steps > 0 && !list_is_empty(&cancellation->listeners); steps--) {
    struct token_listener *listener =
        container_of(cancellation->listeners.next, struct token_listener, link);
    list_remove(&listener->link);
    listener->canceled(listener);
  }
  callouts_resume(strand, &callouts, NULL);
}

int rota__cancellation_advance(struct cancellation *cancellation, size_t steps) {
  for (; steps > 0 && cancellation->at; steps--)
    if (!mark_some(cancellation))
      return ROTA_EBUSY;
  if (has_untold(cancellation))
    tell_some(cancellation, steps);
  return cancellation->at || has_untold(cancellation) ? ROTA_ETIMEDOUT : 0;
}

void rota__token_cancel(rota_token *token) {
  struct cancellation cancellation;
  cancellation_init(&cancellation, token);
  /* Only a report handler, which runs on the monitor, can be refused a lock here. */
  while (rota__cancellation_advance(&cancellation, SIZE_MAX) != 0)
    cpu_relax();
  while (!list_is_empty(&cancellation.callbacks)) {
    struct list *link = cancellation.callbacks.next;
    list_remove(link);
    rota__token_run_callback(link);
  }
}

void rota_token_cancel(rota_token *token) {
  if (token && token->origin == TOKEN_OF_USER)
    rota__token_cancel(token);
}
