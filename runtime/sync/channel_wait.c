/* Sending and receiving that wait. Both are one loop: try, spin until a try looks worthwhile, else
 * listen to the channel and the token, and sleep. */
#include "runtime/sync/channel_wait.h"

#include "runtime/task/current_token.h"

struct attempt {
  struct transfer transfer;
  rota_token *token;
};

static ALWAYS_INLINE int try_unless_canceled(struct attempt attempt, bool ignores_reservation) {
  return token_is_canceled(attempt.token) ? ROTA_ECANCELED
                                          : transfer_try(attempt.transfer, ignores_reservation);
}

static bool is_worth_trying(void *arg) {
  const struct attempt *attempt = arg;
  return token_is_canceled(attempt->token) ||
         channel_peek(attempt->transfer.channel, attempt->transfer.side, false) != ROTA_EBUSY;
}

/* Returns what ends the call, or ROTA_EBUSY once spinning has failed or the time is up. */
static NOINLINE int spin_and_try(struct attempt attempt, uint64_t deadline) {
  while (rota__wait_briefly(is_worth_trying, &attempt)) {
    int result = try_unless_canceled(attempt, false);
    if (result != ROTA_EBUSY || (deadline != NEVER && uv_hrtime() >= deadline))
      return result;
  }
  return ROTA_EBUSY;
}

/* Returns what ends the call, or ROTA_EBUSY to go on. */
static ALWAYS_INLINE int sleep_and_try(struct attempt attempt, uint64_t since, uint64_t deadline,
                                       bool *owes_wakeup) {
  struct transfer transfer = attempt.transfer;
  struct wait_reason reason = {transfer.side == CHANNEL_SENDER ? "channel room" : "channel",
                               transfer.channel};
  struct waiter waiter;
  struct wait_node nodes[2];
  waiter_init(&waiter, deadline);
  waiter_compete(&waiter, since);
  transfer_node_init(nodes, transfer, 0);
  int outcome = attempt.token
                    ? rota__wait_on(&waiter, nodes, add_token_node(nodes, 1, attempt.token), reason)
                    : wait_on(&waiter, nodes, 1, reason);
  if (unlikely(outcome))
    return outcome == ROTA_ETIMEDOUT ? ROTA_EBUSY : outcome;
  return transfer_try_after_wakeup(transfer, &waiter, owes_wakeup);
}

static NOINLINE int try_for_last_time(struct attempt attempt) {
  int result = try_unless_canceled(attempt, true);
  return result == ROTA_EBUSY ? ROTA_ETIMEDOUT : result;
}

void rota__channel_pass_wakeup_on(rota_channel *channel, enum channel_side side) {
  struct fair_list *list = channel_waiters(channel, side);
  wait_list_lock(&list->waiters);
  struct waiter *claimed =
      channel_peek(channel, side, true) == 0 ? rota__fair_list_claim(list) : NULL;
  wait_list_unlock(&list->waiters);
  rota__waiter_wake(claimed);
}

static ALWAYS_INLINE int transfer_with_sleeps(struct attempt attempt, uint64_t deadline) {
  rota_channel *channel = attempt.transfer.channel;
  channel_retain(channel);
  int result = ROTA_EBUSY;
  bool owes_wakeup = false;
  for (uint64_t since = strand_time(this_strand()); result == ROTA_EBUSY;) {
    if (unlikely(deadline != NEVER) && uv_hrtime() >= deadline)
      result = try_for_last_time(attempt);
    else if (unlikely((result = sleep_and_try(attempt, since, deadline, &owes_wakeup)) ==
                      ROTA_EBUSY))
      result = spin_and_try(attempt, deadline);
  }
  if (unlikely(owes_wakeup))
    rota__channel_pass_wakeup_on(channel, attempt.transfer.side);
  channel_unretain(channel);
  return result;
}

static ALWAYS_INLINE int wait_and_transfer(struct attempt attempt, uint64_t timeout_ms) {
  if (timeout_ms == 0)
    return ROTA_ETIMEDOUT;
  uint64_t deadline = deadline_after(timeout_ms);
  /* The other side may be a fiber that needs this thread. */
  if (!has_ready_sibling(this_strand())) {
    rota__channel_fall_behind(attempt.transfer.channel, attempt.transfer.side);
    int result = spin_and_try(attempt, deadline);
    if (result != ROTA_EBUSY)
      return result;
  }
  return transfer_with_sleeps(attempt, deadline);
}

static NOINLINE int wait_and_send(rota_channel *channel, const void *message, uint64_t timeout_ms,
                                  rota_token *token) {
  return wait_and_transfer((struct attempt){{channel, CHANNEL_SENDER, (void *)message}, token},
                           timeout_ms);
}

static NOINLINE int wait_and_receive(rota_channel *channel, void *message, uint64_t timeout_ms,
                                     rota_token *token) {
  return wait_and_transfer((struct attempt){{channel, CHANNEL_RECEIVER, message}, token},
                           timeout_ms);
}

int rota_channel_send(rota_channel *channel, const void *message, uint64_t timeout_ms,
                      rota_token *token) {
  if (!channel || !message)
    return ROTA_EINVAL;
  token = token_for_wait(token);
  int result =
      token_is_canceled(token) ? ROTA_ECANCELED : channel_try_send(channel, message, false);
  return likely(result != ROTA_EBUSY) ? result : wait_and_send(channel, message, timeout_ms, token);
}

int rota_channel_receive(rota_channel *channel, void *message, uint64_t timeout_ms,
                         rota_token *token) {
  if (!channel || !message)
    return ROTA_EINVAL;
  token = token_for_wait(token);
  if (channel_seems_empty(channel) && timeout_ms && !token_is_canceled(token))
    return wait_and_receive(channel, message, timeout_ms, token);
  int result =
      token_is_canceled(token) ? ROTA_ECANCELED : channel_try_receive(channel, message, false);
  return likely(result != ROTA_EBUSY) ? result
                                      : wait_and_receive(channel, message, timeout_ms, token);
}
