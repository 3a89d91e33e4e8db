/* Sending and receiving that wait. All three calls are one loop over a set of channels: try, spin
 * until a try looks worthwhile, else listen to every channel and the token, and sleep.
 *
 * A wake-up only says "try again". Handing the message over instead would leave it with a task
 * that has yet to get a slot, and stop a running one from going on. */
#include "runtime/sync/channel.h"
#include "runtime/task/token.h"

/* Its address is never given away, so that for one channel the loops over it fold away. */
struct transfer {
  enum channel_side side;
  rota_channel *const *channels;
  size_t count;
  const void *to_send;
  void *to_fill;
  rota_token *token;
};

enum ask { ASK_PEEK, ASK_TRY, ASK_TRY_RESERVED /* for the heir, or when the time is up */ };

static ALWAYS_INLINE int ask_one(const struct transfer *transfer, size_t index, enum ask ask) {
  rota_channel *channel = transfer->channels[transfer->count == 1 ? 0 : index];
  if (ask == ASK_PEEK)
    return channel_peek(channel, transfer->side, false);
  int error = transfer->side == CHANNEL_SENDER
                  ? channel_try_send(channel, transfer->to_send, ask == ASK_TRY_RESERVED)
                  : channel_try_receive(channel, transfer->to_fill, ask == ASK_TRY_RESERVED);
  return error ? error : (int)index;
}

/* Returns the first answer that ends the call, or ROTA_EBUSY if it has to wait. */
static ALWAYS_INLINE int ask_each(const struct transfer *transfer, enum ask ask) {
  if (token_is_canceled(transfer->token))
    return ROTA_ECANCELED;
  int overall = ROTA_ECLOSED;
  for (size_t i = 0; i < transfer->count; i++) {
    int answer = ask_one(transfer, i, ask);
    if (answer == ROTA_EBUSY)
      overall = ROTA_EBUSY;
    else if (answer != ROTA_ECLOSED)
      return answer;
  }
  return overall;
}

static bool is_worth_trying(void *transfer) {
  return ask_each(transfer, ASK_PEEK) != ROTA_EBUSY;
}

/* Returns what ends the call, or ROTA_EBUSY once spinning has failed or the time is up. */
static NOINLINE int spin_and_try(struct transfer transfer, uint64_t deadline) {
  while (rota__wait_briefly(is_worth_trying, &transfer)) {
    int result = ask_each(&transfer, ASK_TRY);
    if (result != ROTA_EBUSY || (deadline != NEVER && uv_hrtime() >= deadline))
      return result;
  }
  return ROTA_EBUSY;
}

static ALWAYS_INLINE bool must_wait_for_channel(struct wait_node *node, enum channel_side side) {
  fair_list_limit_sleep(channel_waiters(node->object, side), node->waiter);
  return channel_peek(node->object, side, false) == ROTA_EBUSY;
}

static inline bool must_wait_for_room(struct wait_node *node) {
  return must_wait_for_channel(node, CHANNEL_SENDER);
}

static inline bool must_wait_for_message(struct wait_node *node) {
  return must_wait_for_channel(node, CHANNEL_RECEIVER);
}

/* Returns the index of the channel to try, or an error. Of several, it leaves out the closed. */
static ALWAYS_INLINE int sleep_on_channels(const struct transfer *transfer, struct waiter *waiter,
                                           struct wait_node *nodes) {
  bool sends = transfer->side == CHANNEL_SENDER;
  struct wait_reason reason = {sends ? "channel room" : "channel", transfer->channels[0]};
  size_t count = 0;
  for (size_t i = 0; i < transfer->count; i++)
    if (transfer->count == 1 || ask_one(transfer, i, ASK_PEEK) != ROTA_ECLOSED)
      wait_node_init(
          &nodes[count++], &channel_waiters(transfer->channels[i], transfer->side)->waiters,
          sends ? must_wait_for_room : must_wait_for_message, transfer->channels[i], (int)i);
  if (count == 0)
    return ROTA_ECLOSED;
  if (count == 1 && !transfer->token)
    return wait_on(waiter, nodes, 1, reason);
  if (transfer->token)
    nodes[count++] = rota__token_node(transfer->token, ROTA_ECANCELED);
  return rota__wait_on(waiter, nodes, count, reason);
}

/* Returns what ends the call, or ROTA_EBUSY to try all the channels again. It sets `owes_wakeup` if
 * it was woken for a unit that others may need to hear of. */
static ALWAYS_INLINE int sleep_and_try(const struct transfer *transfer, struct wait_node *nodes,
                                       uint64_t since, uint64_t deadline, bool *owes_wakeup) {
  struct waiter waiter;
  waiter_init(&waiter, deadline);
  waiter_compete(&waiter, since);
  int index = sleep_on_channels(transfer, &waiter, nodes);
  if (index < 0)
    return ROTA_EBUSY;

  /* That channel woke nobody else, so it comes before the token and the other channels. */
  int result = ask_one(transfer, (size_t)index, waiter.reservation ? ASK_TRY_RESERVED : ASK_TRY);
  if (unlikely(waiter.reservation))
    fair_list_end_reservation(
        channel_waiters(transfer->channels[transfer->count == 1 ? 0 : index], transfer->side),
        waiter.reservation);
  /* Until its reservation ended, an heir that had its unit kept a second one from the others. */
  *owes_wakeup |= result == ROTA_EBUSY || waiter.reservation;
  return result == ROTA_ECLOSED ? ROTA_EBUSY : result;
}

static NOINLINE int try_for_last_time(struct transfer transfer) {
  int result = ask_each(&transfer, ASK_TRY_RESERVED);
  return result == ROTA_EBUSY ? ROTA_ETIMEDOUT : result;
}

/* The unit may have been reserved for a waiter that never gets a slot. */
static NOINLINE void pass_wakeup_on(rota_channel *channel, enum channel_side side) {
  struct fair_list *list = channel_waiters(channel, side);
  wait_list_lock(&list->waiters);
  struct waiter *claimed =
      channel_peek(channel, side, true) == 0 ? rota__fair_list_claim(list) : NULL;
  wait_list_unlock(&list->waiters);
  rota__waiter_wake(claimed);
}

/* `nodes` has room for each channel and the token. */
static ALWAYS_INLINE int transfer_with_sleeps(const struct transfer *transfer,
                                              struct wait_node *nodes, uint64_t deadline) {
  /* Whoever sees the transfer happen may release the channels. */
  for (size_t i = 0; i < transfer->count; i++)
    channel_retain(transfer->channels[i]);
  int result = ROTA_EBUSY;
  bool owes_wakeup = false;
  for (uint64_t since = strand_time(this_strand()); result == ROTA_EBUSY;) {
    if (unlikely(deadline != NEVER) && uv_hrtime() >= deadline)
      result = try_for_last_time(*transfer);
    else if (unlikely((result = sleep_and_try(transfer, nodes, since, deadline, &owes_wakeup)) ==
                      ROTA_EBUSY))
      result = spin_and_try(*transfer, deadline);
  }
  for (size_t i = 0; i < transfer->count; i++) {
    if (unlikely(owes_wakeup))
      pass_wakeup_on(transfer->channels[i], transfer->side);
    channel_unretain(transfer->channels[i]);
  }
  return result;
}

static ALWAYS_INLINE int wait_for_one(const struct transfer *transfer, uint64_t timeout_ms) {
  if (timeout_ms == 0)
    return ROTA_ETIMEDOUT;
  uint64_t deadline = deadline_after(timeout_ms);
  /* The other side may be a fiber that needs this thread. */
  if (!has_ready_sibling(this_strand())) {
    rota__channel_fall_behind(transfer->channels[0], transfer->side);
    int result = spin_and_try(*transfer, deadline);
    if (result != ROTA_EBUSY)
      return result;
  }
  struct wait_node nodes[2];
  return transfer_with_sleeps(transfer, nodes, deadline);
}

static NOINLINE int wait_and_send(rota_channel *channel, const void *message, uint64_t timeout_ms,
                                  rota_token *token) {
  return wait_for_one(
      &(struct transfer){CHANNEL_SENDER, &channel, 1, .to_send = message, .token = token},
      timeout_ms);
}

static NOINLINE int wait_and_receive(rota_channel *channel, void *message, uint64_t timeout_ms,
                                     rota_token *token) {
  return wait_for_one(
      &(struct transfer){CHANNEL_RECEIVER, &channel, 1, .to_fill = message, .token = token},
      timeout_ms);
}

static NOINLINE int wait_for_any(struct transfer transfer, uint64_t timeout_ms) {
  if (timeout_ms == 0)
    return ROTA_ETIMEDOUT;
  uint64_t deadline = deadline_after(timeout_ms);
  int result = spin_and_try(transfer, deadline);
  if (result != ROTA_EBUSY)
    return result;
  struct wait_nodes room;
  rota__wait_nodes_alloc(&room, transfer.count + (transfer.token != NULL));
  result = room.nodes ? transfer_with_sleeps(&transfer, room.nodes, deadline) : ROTA_ENOMEM;
  rota__wait_nodes_free(&room);
  return result;
}

int rota_channel_send(rota_channel *channel, const void *message, uint64_t timeout_ms,
                      rota_token *token) {
  if (!channel || !message)
    return ROTA_EINVAL;
  int result =
      token_is_canceled(token) ? ROTA_ECANCELED : channel_try_send(channel, message, false);
  return likely(result != ROTA_EBUSY) ? result : wait_and_send(channel, message, timeout_ms, token);
}

int rota_channel_receive(rota_channel *channel, void *message, uint64_t timeout_ms,
                         rota_token *token) {
  if (!channel || !message)
    return ROTA_EINVAL;
  if (channel_seems_empty(channel) && timeout_ms && !token_is_canceled(token))
    return wait_and_receive(channel, message, timeout_ms, token);
  int result =
      token_is_canceled(token) ? ROTA_ECANCELED : channel_try_receive(channel, message, false);
  return likely(result != ROTA_EBUSY) ? result
                                      : wait_and_receive(channel, message, timeout_ms, token);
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
  int result = ask_each(&transfer, ASK_TRY);
  return result != ROTA_EBUSY ? result : wait_for_any(transfer, timeout_ms);
}
