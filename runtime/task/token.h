/* What the rest of the library needs from tokens. */
#ifndef ROTA_RUNTIME_TASK_TOKEN_H
#define ROTA_RUNTIME_TASK_TOKEN_H

#include "runtime/context/wait_list.h"

#include <rota/token.h>

/* rota_token_is_canceled without the call. A token begins with its flag. */
static inline bool token_is_canceled(const rota_token *token) {
  /* Acquire: pairs with the cancellation's store, so what the canceler wrote before is seen. */
  return token && atomic_load_explicit((const atomic_bool *)token, memory_order_acquire);
}

/* The library's own interest in a token. */
struct token_listener {
  /* Runs once, with no lock held and callouts deferred, on the thread that cancels. That may be the
   * monitor, so it must not wait. */
  void (*canceled)(struct token_listener *listener);
  struct list link; /* under the token's lock */
};

/* Returns false, and does nothing, if the token is already canceled. The caller keeps the token
 * alive until it has called rota__token_unlisten. */
bool rota__token_listen(rota_token *token, struct token_listener *listener);

/* Returns true if `canceled` will never run; false if it has run, is running or is about to. A
 * forked child forgets the parent's listeners, and must not unlisten them. */
bool rota__token_unlisten(rota_token *token, struct token_listener *listener);

void rota__token_node_init(struct wait_node *node, rota_token *token);

/* Appends a node that ends the wait with ROTA_ECANCELED, unless `token` is NULL. Returns the new
 * count. */
static inline size_t add_token_node(struct wait_node *nodes, size_t count, rota_token *token) {
  if (token)
    rota__token_node_init(&nodes[count++], token);
  return count;
}

/* rota__waiter_sleep, with that node. */
int rota__sleep_unless_canceled(struct waiter *waiter, rota_token *token,
                                struct wait_reason reason);

#endif
