/* Sending and receiving that wait. All three calls are one loop over a set of channels: try, spin
 * until a try looks worthwhile, else listen to every channel and the token, and sleep.
 *
 * A wake-up only says "try again". Handing the message over instead would leave it with a task
 * that has yet to get a slot, and stop a running one from going on. */
#include "runtime/context/ready.h"
#include "runtime/sync/channel.h"
#include "runtime/task/token.h"

struct transfer {
  enum channel_side side;
  rota_channel *const *channels;
  size_t count;
  const void *to_send;
  void *to_fill;
  rota_token *token;

  bool ignores_reservation; /* it is the heir, or its time is up */
  bool owes_wakeup;         /* it has been woken for a unit, and did not take it */
};

static int try_channel(const struct transfer *transfer, size_t index) {
  rota_channel *channel = transfer->channels[index];
  bool ignores = transfer->ignores_reservation;
  int error = transfer->side == CHANNEL_SENDER
                  ? rota__channel_try_send(channel, transfer->to_send, ignores)
                  : rota__channel_try_receive(channel, transfer->to_fill, ignores);
  return error ? error : (int)index;
}

static int peek_channel(const struct transfer *transfer, size_t index) {
  return rota__channel_peek(transfer->channels[index], transfer->side, false);
}

static struct fair_list *waiters_of(const struct transfer *transfer, size_t index) {
  return rota__channel_waiters(transfer->channels[index], transfer->side);
}

/* Returns the first answer that ends the call, or ROTA_EBUSY if it has to wait. */
static inline int ask_each(const struct transfer *transfer,
                           int (*ask)(const struct transfer *transfer, size_t index)) {
  if (token_is_canceled(transfer->token))
    return ROTA_ECANCELED;
  int overall = ROTA_ECLOSED;
  for (size_t i = 0; i < transfer->count; i++) {
    int answer = ask(transfer, i);
    if (answer == ROTA_EBUSY)
      overall = ROTA_EBUSY;
    else if (answer != ROTA_ECLOSED)
      return answer;
  }
  return overall;
}

static bool is_worth_trying(void *transfer) {
  return ask_each(transfer, peek_channel) != ROTA_EBUSY;
}

/* Returns what ends the call, or ROTA_EBUSY once spinning has failed or the time is up. */
static inline int spin_and_try(struct transfer *transfer, uint64_t deadline) {
  while (rota__wait_briefly(is_worth_trying, transfer)) {
    int result = ask_each(transfer, try_channel);
    if (result != ROTA_EBUSY || (deadline != NEVER && uv_hrtime() >= deadline))
      return result;
  }
  return ROTA_EBUSY;
}

static bool must_wait_for_channel(struct wait_node *node) {
  const struct transfer *transfer = node->object;
  fair_list_limit_sleep(waiters_of(transfer, (size_t)node->outcome), node->waiter);
  return peek_channel(transfer, (size_t)node->outcome) == ROTA_EBUSY;
}

/* Makes a node for each channel that is still open, with its index as the outcome, and one for the
 * token. Returns how many, or 0 if all the channels are closed. */
static size_t make_nodes(struct transfer *transfer, struct wait_node *nodes) {
  size_t count = 0;
  for (size_t i = 0; i < transfer->count; i++)
    if (peek_channel(transfer, i) != ROTA_ECLOSED)
      nodes[count++] = (struct wait_node){&waiters_of(transfer, i)->waiters, must_wait_for_channel,
                                          transfer, .outcome = (int)i};
  if (count > 0 && transfer->token)
    nodes[count++] = rota__token_node(transfer->token, ROTA_ECANCELED);
  return count;
}

/* Returns what ends the call, or ROTA_EBUSY to try all the channels again. */
static int sleep_and_try(struct transfer *transfer, struct wait_node *nodes, uint64_t since,
                         uint64_t deadline) {
  size_t count = make_nodes(transfer, nodes);
  if (count == 0)
    return ROTA_EBUSY;
  struct waiter waiter;
  waiter_init(&waiter, deadline);
  waiter_compete(&waiter, since);
  const char *kind = transfer->side == CHANNEL_SENDER ? "channel room" : "channel";
  int index =
      rota__wait_on(&waiter, nodes, count, (struct wait_reason){kind, transfer->channels[0]});
  if (index < 0)
    return ROTA_EBUSY;

  /* That channel woke nobody else, so it comes before the token and the other channels. */
  transfer->ignores_reservation = waiter.reservation;
  int result = try_channel(transfer, (size_t)index);
  transfer->ignores_reservation = false;
  fair_list_end_reservation(waiters_of(transfer, (size_t)index), waiter.reservation);
  /* Until its reservation ended, an heir that had its unit kept a second one from the others. */
  transfer->owes_wakeup |= result == ROTA_EBUSY || waiter.reservation;
  return result == ROTA_ECLOSED ? ROTA_EBUSY : result;
}

static int sleep_until_done(struct transfer *transfer, struct wait_node *nodes, uint64_t deadline) {
  int result = ROTA_EBUSY;
  for (uint64_t since = strand_time(this_strand()); deadline == NEVER || uv_hrtime() < deadline;)
    if ((result = sleep_and_try(transfer, nodes, since, deadline)) != ROTA_EBUSY ||
        (result = spin_and_try(transfer, deadline)) != ROTA_EBUSY)
      return result;
  transfer->ignores_reservation = true;
  result = ask_each(transfer, try_channel);
  return result == ROTA_EBUSY ? ROTA_ETIMEDOUT : result;
}

/* The unit may have been reserved for a waiter that never gets a slot. */
static void pass_wakeup_on(const struct transfer *transfer, size_t index) {
  struct fair_list *list = waiters_of(transfer, index);
  wait_list_lock(&list->waiters);
  bool has_unit = rota__channel_peek(transfer->channels[index], transfer->side, true) == 0;
  struct waiter *claimed = has_unit ? rota__fair_list_claim(list) : NULL;
  wait_list_unlock(&list->waiters);
  rota__waiter_wake(claimed);
}

static NOINLINE int transfer_with_sleeps(struct transfer *transfer, uint64_t deadline) {
  struct wait_nodes room;
  rota__wait_nodes_alloc(&room, transfer->count + (transfer->token != NULL));
  if (!room.nodes)
    return ROTA_ENOMEM;
  /* Whoever sees the transfer happen may release the channels. */
  for (size_t i = 0; i < transfer->count; i++)
    rota__channel_retain(transfer->channels[i]);
  int result = sleep_until_done(transfer, room.nodes, deadline);
  rota__wait_nodes_free(&room);
  for (size_t i = 0; i < transfer->count; i++) {
    if (transfer->owes_wakeup)
      pass_wakeup_on(transfer, i);
    rota__channel_unretain(transfer->channels[i]);
  }
  return result;
}

static NOINLINE int wait_and_transfer(struct transfer *transfer, uint64_t timeout_ms) {
  if (timeout_ms == 0)
    return ROTA_ETIMEDOUT;
  uint64_t deadline = deadline_after(timeout_ms);
  /* The other side may be a fiber that needs this thread. */
  const struct ready *ready = this_thread()->ready;
  if (transfer->count == 1 && !(ready && ready_has_fiber(ready)))
    rota__channel_fall_behind(transfer->channels[0], transfer->side);
  int result = spin_and_try(transfer, deadline);
  return result != ROTA_EBUSY ? result : transfer_with_sleeps(transfer, deadline);
}

int rota_channel_send(rota_channel *channel, const void *message, uint64_t timeout_ms,
                      rota_token *token) {
  if (!channel || !message)
    return ROTA_EINVAL;
  int result =
      token_is_canceled(token) ? ROTA_ECANCELED : rota__channel_try_send(channel, message, false);
  if (likely(result != ROTA_EBUSY))
    return result;
  rota_channel *const channels[] = {channel};
  return wait_and_transfer(
      &(struct transfer){CHANNEL_SENDER, channels, 1, .to_send = message, .token = token},
      timeout_ms);
}

int rota_channel_receive(rota_channel *channel, void *message, uint64_t timeout_ms,
                         rota_token *token) {
  if (!channel || !message)
    return ROTA_EINVAL;
  int result = token_is_canceled(token) ? ROTA_ECANCELED
                                        : rota__channel_try_receive(channel, message, false);
  if (likely(result != ROTA_EBUSY))
    return result;
  rota_channel *const channels[] = {channel};
  return wait_and_transfer(
      &(struct transfer){CHANNEL_RECEIVER, channels, 1, .to_fill = message, .token = token},
      timeout_ms);
}

int rota_channel_receive_any(rota_channel *const *channels, size_t count, void *message,
                             uint64_t timeout_ms, rota_token *token) {
  if (!channels || count == 0 || count > INT_MAX || !message)
    return ROTA_EINVAL;
  for (size_t i = 0; i < count; i++)
    if (!channels[i])
      return ROTA_EINVAL;
  struct transfer transfer = {CHANNEL_RECEIVER, channels, count, .to_fill = message,
                              .token = token};
  int result = ask_each(&transfer, try_channel);
  return result != ROTA_EBUSY ? result : wait_and_transfer(&transfer, timeout_ms);
}
