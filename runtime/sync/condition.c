/* A condition variable is a wait list. A waiter joins it before it unlocks the mutex, so whoever
 * then changes the condition under that mutex finds it there. */
#include "runtime/sync/mutex.h"
#include "runtime/task/current_token.h"

#include <rota/locks.h>

struct condition {
  struct wait_list waiters;
  uint64_t arrivals;       /* under the list's lock */
  atomic_bool has_waiters; /* changes under that too; it may be true in error */
};
_Static_assert(sizeof(struct condition) <= sizeof(rota_condition),
               "the public struct is too small");

static struct condition *condition_of(rota_condition *condition) {
  return (struct condition *)(void *)condition;
}

static bool must_wait_for_signal(struct wait_node *node) {
  struct condition *condition = node->object;
  node->waiter->since = ++condition->arrivals;
  atomic_store(&condition->has_waiters, true);
  return true;
}

int rota_condition_wait(rota_condition *storage, rota_mutex *mutex, uint64_t timeout_ms,
                        rota_token *token) {
  if (!storage || !mutex)
    return ROTA_EINVAL;
  if (!mutex_is_callers(mutex_of(mutex)))
    return ROTA_EUNBALANCED;
  token = token_for_wait(token);
  if (token_is_canceled(token))
    return ROTA_ECANCELED;
  if (timeout_ms == 0)
    return ROTA_ETIMEDOUT;
  /* It might not get the mutex back either. */
  if (this_thread()->may_not_wait)
    return ROTA_EDEADLOCK;
  struct condition *condition = condition_of(storage);
  struct waiter waiter;
  struct wait_node node = {&condition->waiters, must_wait_for_signal, condition, .outcome = 0};
  waiter_init(&waiter, deadline_after(timeout_ms));
  waiter.spins = true;
  (void)wait_node_listen(&node, &waiter);
  (void)rota_mutex_unlock(mutex);
  int outcome =
      rota__sleep_unless_canceled(&waiter, token, (struct wait_reason){"condition", storage});
  if (outcome)
    rota__unlisten(&node);
  (void)rota_mutex_lock(mutex);
  return outcome;
}

static NOINLINE void wake(struct condition *condition, bool wakes_all) {
  struct waiter *claimed;
  wait_list_lock(&condition->waiters);
  if (wakes_all)
    (void)rota__wait_list_claim_all(&condition->waiters, &claimed);
  else
    claimed = rota__wait_list_claim_one(&condition->waiters);
  atomic_store(&condition->has_waiters, condition->waiters.first != NULL);
  wait_list_unlock(&condition->waiters);
  rota__waiter_wake(claimed);
}

void rota_condition_signal(rota_condition *condition) {
  if (condition && atomic_load(&condition_of(condition)->has_waiters))
    wake(condition_of(condition), false);
}

void rota_condition_broadcast(rota_condition *condition) {
  if (condition && atomic_load(&condition_of(condition)->has_waiters))
    wake(condition_of(condition), true);
}
