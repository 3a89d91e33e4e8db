/* A channel has two ends with a lock each, so a sender and a receiver never contend. Each end
 * publishes how many messages have passed it, and looks at the other's count only when what it last
 * saw there is used up.
 *
 * Messages lie in a chain of segments, which senders add and receivers free. A bounded channel has
 * one segment that follows itself.
 *
 * No wake-up is lost because a waiter joins the list of the *other* end, after a last look under
 * that end's lock. Whoever then changes the count holds the same lock and finds the waiter.
 *
 * Whoever sees a count change may release the channel before that end is unlocked. The last release
 * closes it, which takes both locks, and so waits for that. */
#include "runtime/sync/channel.h"

#include <stdlib.h>
#include <string.h>

#define MIN_SEGMENT_BYTES 512
#define MAX_SEGMENT_BYTES 16384

#define LARGEST_BATCH 128U /* about as many messages as pass in BATCH_TIME */
#define SMALLEST_BATCH 4U
#define PROMPT_WAITS 255U /* after falling behind in vain, as requests and replies always do */

struct segment {
  struct segment *next; /* published by the count of the first message in it */
  size_t size;          /* of `bytes`: a whole number of messages */
  char bytes[];
};

/* Under the lock of `list`, unless a field says otherwise. The other side polls `count` and the
 * list's reservation, so the padding puts just those two on a second cache line. */
struct channel_end {
  union {
    struct {
      struct segment *segment;
      char *cursor, *segment_end;
      size_t may_reach;         /* the count up to which the other end is known to allow */
      atomic_uint prompt_waits; /* before this side falls behind again; a hint, with no lock */
    };
    char padding[CACHE_LINE - offsetof(struct fair_list, reserved_until)];
  };
  struct fair_list list; /* those who wait for this end to move */
  _Atomic size_t count;  /* messages so far; it wraps. Anyone may read it. */
};
_Static_assert(offsetof(struct channel_end, list.reserved_until) == CACHE_LINE, "see above");

struct rota_channel {
  size_t message_size;   /* fixed */
  size_t capacity;       /* fixed; SIZE_MAX with no bound */
  atomic_bool is_closed; /* set under the sending end's lock */
  _Atomic size_t references;
  _Atomic size_t retainers; /* the references together count as one */
  _Alignas(CACHE_LINE) struct channel_end sending;
  _Alignas(CACHE_LINE) struct channel_end receiving;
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
  atomic_fetch_add(&channel->retainers, 1);
}

void rota__channel_unretain(rota_channel *channel) {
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
    atomic_fetch_add(&channel->references, 1);
}

bool rota__channel_try_close(rota_channel *channel) {
  struct wait_list *receivers = &channel->sending.list.waiters;
  struct wait_list *senders = &channel->receiving.list.waiters;
  if (!rota__wait_list_lock_or_refuse(receivers))
    return false;
  atomic_store(&channel->is_closed, true);
  struct waiter *claimed;
  struct waiter **end = rota__wait_list_claim_all(receivers, &claimed);
  wait_list_unlock(receivers);

  bool is_done = rota__wait_list_lock_or_refuse(senders);
  if (is_done) {
    (void)rota__wait_list_claim_all(senders, end);
    wait_list_unlock(senders);
  }
  rota__waiter_wake(claimed);
  return is_done;
}

static void close_and_unretain(rota_channel *channel) {
  (void)rota__channel_try_close(channel);
  rota__channel_unretain(channel);
}

void rota_channel_release(rota_channel *channel) {
  if (channel && atomic_fetch_sub(&channel->references, 1) == 1)
    close_and_unretain(channel);
}

void rota_channel_close(rota_channel *channel) {
  if (!channel)
    return;
  rota__channel_retain(channel); /* whoever sees it closed may release it */
  close_and_unretain(channel);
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

/* Counts the message at the cursor, and wakes a waiter of the other side. The claim comes first, so
 * that whoever sees the new count also sees a reservation. */
static inline void advance_and_unlock(struct channel_end *end, size_t message_size) {
  end->cursor += message_size;
  struct waiter *claimed = end->list.waiters.first ? rota__fair_list_claim(&end->list) : NULL;
  /* Release: pairs with count_of. */
  atomic_store_explicit(&end->count, load_relaxed(&end->count) + 1, memory_order_release);
  wait_list_unlock(&end->list.waiters);
  if (claimed)
    rota__waiter_wake(claimed);
}

/* How many of the messages or places that `maker` has made are for anyone to take. */
static size_t unreserved(struct channel_end *maker, size_t units) {
  return units - (units > 0 && fair_list_is_reserved(&maker->list, 0));
}

/* Brings the sending cursor to a free place. */
static int find_room(rota_channel *channel, bool ignores_reservation) {
  struct channel_end *end = &channel->sending;
  if (unlikely(load_relaxed(&channel->is_closed)))
    return ROTA_ECLOSED;
  size_t sent = load_relaxed(&end->count);
  if (sent == end->may_reach) {
    size_t places = channel->capacity - (sent - count_of(&channel->receiving));
    end->may_reach += ignores_reservation ? places : unreserved(&channel->receiving, places);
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

int rota__channel_try_send(rota_channel *channel, const void *message, bool ignores_reservation) {
  struct channel_end *end = &channel->sending;
  wait_list_lock(&end->list.waiters);
  int error = find_room(channel, ignores_reservation);
  if (unlikely(error)) {
    wait_list_unlock(&end->list.waiters);
    return error;
  }
  copy_message(end->cursor, message, channel->message_size);
  advance_and_unlock(end, channel->message_size);
  return 0;
}

/* Brings the receiving cursor to the oldest message. */
static int find_message(rota_channel *channel, bool ignores_reservation) {
  struct channel_end *end = &channel->receiving;
  size_t received = load_relaxed(&end->count);
  if (received == end->may_reach) {
    bool is_closed = atomic_load(&channel->is_closed); /* first: then the count is final */
    size_t backlog = count_of(&channel->sending) - received;
    end->may_reach +=
        ignores_reservation || is_closed ? backlog : unreserved(&channel->sending, backlog);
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

int rota__channel_try_receive(rota_channel *channel, void *message, bool ignores_reservation) {
  struct channel_end *end = &channel->receiving;
  wait_list_lock(&end->list.waiters);
  int error = find_message(channel, ignores_reservation);
  if (unlikely(error)) {
    wait_list_unlock(&end->list.waiters);
    return error;
  }
  copy_message(message, end->cursor, channel->message_size);
  advance_and_unlock(end, channel->message_size);
  return 0;
}

struct fair_list *rota__channel_waiters(rota_channel *channel, enum channel_side side) {
  return side == CHANNEL_SENDER ? &channel->receiving.list : &channel->sending.list;
}

int rota__channel_peek(rota_channel *channel, enum channel_side side, bool ignores_reservation) {
  bool is_closed = atomic_load(&channel->is_closed);
  size_t received = count_of(&channel->receiving); /* first, so that it is not the greater */
  size_t backlog = count_of(&channel->sending) - received;
  if (is_closed)
    return side == CHANNEL_RECEIVER && backlog > 0 ? 0 : ROTA_ECLOSED;
  bool is_sender = side == CHANNEL_SENDER;
  size_t units = is_sender ? channel->capacity - earlier(backlog, channel->capacity) : backlog;
  if (!ignores_reservation)
    units = unreserved(is_sender ? &channel->receiving : &channel->sending, units);
  return units > 0 ? 0 : ROTA_EBUSY;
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
  rota__spin_for(earlier(channel->capacity, LARGEST_BATCH) * BATCH_TIME / LARGEST_BATCH);
  if (count_of(other) - before < SMALLEST_BATCH)
    store_relaxed(prompt_waits, PROMPT_WAITS);
}
