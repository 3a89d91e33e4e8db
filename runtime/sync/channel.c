/* A channel has two ends with a lock each, so a sender and a receiver never contend. Each end
 * publishes how many messages have passed it, and looks at the other's count only when what it last
 * saw there is used up.
 *
 * Messages lie in a chain of segments, which senders add and receivers free. A bounded channel has
 * one segment that follows itself.
 *
 * No wake-up is lost because a waiter joins the list of the *other* end, after a last look under
 * that end's lock. Whoever then changes the count holds the same lock and finds the waiter. */
#include "runtime/sync/channel.h"

#include <stdlib.h>
#include <string.h>

#define MIN_SEGMENT_BYTES 512
#define MAX_SEGMENT_BYTES 16384

#define LARGEST_BATCH 128U
#define SMALLEST_BATCH 4U
#define NS_PER_MESSAGE 16U
#define PROMPT_WAITS 255U /* after falling behind in vain, as requests and replies always do */

struct segment {
  struct segment *next; /* published by the count of the first message in it */
  size_t size;          /* of `bytes`: a whole number of messages */
  char bytes[];
};

struct channel_end {
  /* Those who wait for this end to move. The list's lock protects the whole end. */
  _Alignas(CACHE_LINE) struct wait_list waiters;
  struct segment *segment;
  char *cursor, *segment_end;
  size_t may_reach;         /* the count up to which the other end is known to allow */
  atomic_uint prompt_waits; /* before this side falls behind again; a hint, with no lock */

  /* Messages so far; it wraps. On a line of its own, since the other side polls it. */
  _Alignas(CACHE_LINE) _Atomic size_t count;
};

struct rota_channel {
  size_t message_size;   /* fixed */
  size_t capacity;       /* fixed; SIZE_MAX with no bound */
  atomic_bool is_closed; /* set under the sending end's lock */
  _Atomic size_t references;
  _Atomic size_t retainers; /* the references together count as one */
  struct channel_end sending, receiving;
};

static struct segment *new_segment(size_t size) {
  struct segment *segment = malloc(sizeof *segment + size);
  if (segment)
    *segment = (struct segment){.size = size};
  return segment;
}

/* Segments are as large as the backlog, within limits, so a quiet channel stays small. */
static size_t segment_size_for(size_t message_size, size_t backlog) {
  size_t least = MIN_SEGMENT_BYTES / message_size + 1;
  size_t most = MAX_SEGMENT_BYTES / message_size + 1;
  size_t messages = backlog < least ? least : backlog;
  return (messages < most ? messages : most) * message_size;
}

static void enter_segment(struct channel_end *end, struct segment *segment) {
  end->segment = segment;
  end->cursor = segment->bytes;
  end->segment_end = segment->bytes + segment->size;
}

int rota_channel_create(rota_channel **out, size_t message_size, size_t capacity) {
  if (!out || message_size == 0 || message_size > ROTA_MAX_MESSAGE_SIZE ||
      capacity > PTRDIFF_MAX / 2 / message_size)
    return ROTA_EINVAL;
  rota_channel *channel = aligned_alloc(CACHE_LINE, sizeof *channel);
  struct segment *segment =
      new_segment(capacity ? capacity * message_size : segment_size_for(message_size, 0));
  if (!channel || !segment) {
    free(channel);
    free(segment);
    return ROTA_ENOMEM;
  }
  if (capacity)
    segment->next = segment;
  *channel = (rota_channel){.message_size = message_size,
                            .capacity = capacity ? capacity : SIZE_MAX,
                            .references = 1,
                            .retainers = 1};
  enter_segment(&channel->sending, segment);
  enter_segment(&channel->receiving, segment);
  *out = channel;
  return 0;
}

size_t rota__channel_message_size(const rota_channel *channel) {
  return channel->message_size;
}

void rota__channel_retain(rota_channel *channel) {
  atomic_fetch_add_explicit(&channel->retainers, 1, memory_order_relaxed);
}

void rota__channel_drop(rota_channel *channel) {
  if (atomic_fetch_sub(&channel->retainers, 1) != 1)
    return;
  for (struct segment *segment = channel->receiving.segment, *next; segment; segment = next) {
    next = segment->next == segment ? NULL : segment->next;
    free(segment);
  }
  free(channel);
}

void rota_channel_reference(rota_channel *channel) {
  if (channel)
    atomic_fetch_add_explicit(&channel->references, 1, memory_order_relaxed);
}

static void close_and_drop(rota_channel *channel) {
  rota__wait_list_lock(&channel->sending.waiters);
  atomic_store(&channel->is_closed, true);
  struct waiter *receivers = rota__wait_list_claim(&channel->sending.waiters, SIZE_MAX);
  rota__wait_list_unlock(&channel->sending.waiters);

  rota__wait_list_lock(&channel->receiving.waiters);
  struct waiter *senders = rota__wait_list_claim(&channel->receiving.waiters, SIZE_MAX);
  rota__wait_list_unlock(&channel->receiving.waiters);

  rota__channel_drop(channel);
  rota__waiter_wake(receivers);
  rota__waiter_wake(senders);
}

void rota_channel_release(rota_channel *channel) {
  if (channel && atomic_fetch_sub(&channel->references, 1) == 1)
    close_and_drop(channel);
}

void rota_channel_close(rota_channel *channel) {
  if (!channel)
    return;
  rota__channel_retain(channel); /* whoever sees it closed may release it */
  close_and_drop(channel);
}

/* Acquire: pairs with the release in advance_and_unlock, so the other end is done with the bytes of
 * the messages that it has counted. */
static size_t count_of(const struct channel_end *end) {
  return atomic_load_explicit(&end->count, memory_order_acquire);
}

/* A pointer, the usual message, is copied without a call. */
static inline void copy_message(void *to, const void *from, size_t size) {
  if (size == sizeof(void *))
    memcpy(to, from, sizeof(void *));
  else
    memcpy(to, from, size);
}

/* Counts the message at the cursor, and wakes one waiter of the other side. */
static inline void advance_and_unlock(struct channel_end *end, size_t message_size) {
  end->cursor += message_size;
  struct waiter *waiter = end->waiters.first ? rota__wait_list_claim(&end->waiters, 1) : NULL;
  /* The last access: the channel may be freed at once, and the list's lock lies elsewhere. */
  atomic_store_explicit(&end->count, load_relaxed(&end->count) + 1, memory_order_release);
  rota__wait_list_unlock(&end->waiters);
  if (waiter)
    rota__waiter_wake(waiter);
}

/* Brings the sending cursor to a free place. */
static int find_room(rota_channel *channel) {
  struct channel_end *end = &channel->sending;
  if (unlikely(load_relaxed(&channel->is_closed)))
    return ROTA_ECLOSED;
  size_t sent = load_relaxed(&end->count);
  if (sent == end->may_reach) {
    end->may_reach = count_of(&channel->receiving) + channel->capacity;
    if (sent == end->may_reach)
      return ROTA_EBUSY;
  }
  if (unlikely(end->cursor == end->segment_end)) {
    if (!end->segment->next)
      end->segment->next = new_segment(
          segment_size_for(channel->message_size, sent - count_of(&channel->receiving)));
    if (!end->segment->next)
      return ROTA_ENOMEM;
    enter_segment(end, end->segment->next);
  }
  return 0;
}

int rota__channel_try_send(rota_channel *channel, const void *message) {
  struct channel_end *end = &channel->sending;
  rota__wait_list_lock(&end->waiters);
  int error = find_room(channel);
  if (unlikely(error)) {
    rota__wait_list_unlock(&end->waiters);
    return error;
  }
  copy_message(end->cursor, message, channel->message_size);
  advance_and_unlock(end, channel->message_size);
  return 0;
}

/* Brings the receiving cursor to the oldest message. */
static int find_message(rota_channel *channel) {
  struct channel_end *end = &channel->receiving;
  size_t received = load_relaxed(&end->count);
  if (received == end->may_reach) {
    bool is_closed = atomic_load(&channel->is_closed); /* first: then the count is final */
    end->may_reach = count_of(&channel->sending);
    if (received == end->may_reach)
      return is_closed ? ROTA_ECLOSED : ROTA_EBUSY;
  }
  if (unlikely(end->cursor == end->segment_end)) {
    struct segment *emptied = end->segment;
    enter_segment(end, emptied->next);
    if (end->segment != emptied)
      free(emptied);
  }
  return 0;
}

int rota__channel_try_receive(rota_channel *channel, void *message) {
  struct channel_end *end = &channel->receiving;
  rota__wait_list_lock(&end->waiters);
  int error = find_message(channel);
  if (unlikely(error)) {
    rota__wait_list_unlock(&end->waiters);
    return error;
  }
  copy_message(message, end->cursor, channel->message_size);
  advance_and_unlock(end, channel->message_size);
  return 0;
}

int rota__channel_peek(const rota_channel *channel, enum channel_side side) {
  bool is_closed = atomic_load(&channel->is_closed);
  size_t received = count_of(&channel->receiving); /* first, so that it is not the greater */
  size_t backlog = count_of(&channel->sending) - received;
  if (side == CHANNEL_RECEIVER && backlog > 0)
    return 0;
  if (is_closed)
    return ROTA_ECLOSED;
  return side == CHANNEL_SENDER && backlog < channel->capacity ? 0 : ROTA_EBUSY;
}

void rota__channel_fall_behind(rota_channel *channel, enum channel_side side) {
  if (channel->capacity < 2 * SMALLEST_BATCH)
    return;
  bool is_sender = side == CHANNEL_SENDER;
  atomic_uint *prompt_waits = &(is_sender ? &channel->sending : &channel->receiving)->prompt_waits;
  const struct channel_end *other = is_sender ? &channel->receiving : &channel->sending;
  unsigned left = load_relaxed(prompt_waits);
  if (left > 0) {
    store_relaxed(prompt_waits, left - 1);
    return;
  }
  size_t before = count_of(other);
  rota__spin_for(earlier(channel->capacity, LARGEST_BATCH) * NS_PER_MESSAGE);
  if (count_of(other) - before < SMALLEST_BATCH)
    store_relaxed(prompt_waits, PROMPT_WAITS);
}

static struct wait_list *waiters_of(rota_channel *channel, enum channel_side side) {
  return side == CHANNEL_SENDER ? &channel->receiving.waiters : &channel->sending.waiters;
}

int rota__channel_listen(rota_channel *channel, enum channel_side side, struct wait_node *node,
                         struct waiter *waiter, int outcome) {
  struct wait_list *waiters = waiters_of(channel, side);
  rota__wait_list_lock(waiters);
  int status = rota__channel_peek(channel, side);
  if (status == ROTA_EBUSY)
    rota__wait_list_add(waiters, node, waiter, outcome);
  rota__wait_list_unlock(waiters);
  return status;
}

void rota__channel_unlisten(rota_channel *channel, enum channel_side side, struct wait_node *node) {
  rota__wait_list_leave(waiters_of(channel, side), node);
}
