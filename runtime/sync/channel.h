/* A channel's queue, which never waits. channel_wait.c and agent.c build on it.
 *
 * It has two ends with a lock each, so a sender and a receiver never contend. Each end
 * publishes how many messages have passed it, and looks at the other's count only when what it last
 * saw there is used up.
 *
 * Messages lie in a chain of segments, which senders add and receivers free. A bounded channel has
 * one segment, which it goes round, in the same allocation.
 *
 * No wake-up is lost because a waiter joins the list of the *other* end, after a last look under
 * that end's lock. Whoever then changes the count holds the same lock and finds the waiter.
 *
 * Whoever sees a count change may release the channel before that end is unlocked. The last release
 * closes it, which takes both locks, and so waits for that. */
#ifndef ROTA_RUNTIME_SYNC_CHANNEL_H
#define ROTA_RUNTIME_SYNC_CHANNEL_H

#include "runtime/context/wait_list.h"

#include <rota/channel.h>

#include <stdlib.h>
#include <string.h>

enum channel_side { CHANNEL_SENDER, CHANNEL_RECEIVER };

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
      _Atomic size_t may_reach; /* the count up to which the other end is known to allow */
      atomic_uint prompt_waits; /* before this side falls behind again; a hint, with no lock */
      /* Of the channel's memory, with no lock; the references together count as one. Only the
       * receiving end's is used: waiters of both sides write that line anyway. */
      _Atomic size_t retainers;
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
  _Alignas(CACHE_LINE) struct channel_end sending;
  _Alignas(CACHE_LINE) struct channel_end receiving;
};

/* For a caller that has just found it must wait: may spin for a moment without looking. Two threads
 * that keep up with each other message by message miss the cache on every one; this lets the other
 * side get a batch ahead. */
void rota__channel_fall_behind(rota_channel *channel, enum channel_side side);

/* Closes a channel that the caller retains. The monitor may get false, and must then try again. */
bool rota__channel_try_close(rota_channel *channel);

/* Needs the sending end's lock. Returns false without memory. */
bool rota__channel_add_segment(rota_channel *channel, size_t backlog);
void rota__channel_free(rota_channel *channel);

/* Keeps the channel's memory, but unlike a reference does not keep it open. */
static inline void channel_retain(rota_channel *channel) {
  atomic_fetch_add(&channel->receiving.retainers, 1);
}

static inline void channel_unretain(rota_channel *channel) {
  if (unlikely(atomic_fetch_sub(&channel->receiving.retainers, 1) == 1))
    rota__channel_free(channel);
}

static inline void enter_segment(struct channel_end *end, struct segment *segment) {
  end->segment = segment;
  end->cursor = segment->bytes;
  end->segment_end = segment->bytes + segment->size;
}

/* Acquire: pairs with the release in advance_and_unlock, so the other end is done with the bytes of
 * the messages that it has counted. */
static inline size_t count_of(const struct channel_end *end) {
  return atomic_load_explicit(&end->count, memory_order_acquire);
}

/* A pointer, the usual message, is copied without a call. */
static inline void copy_message(void *to, const void *from, size_t size) {
  if (size == sizeof(void *))
    memcpy(to, from, sizeof(void *));
  else
    memcpy(to, from, size);
}

/* A waiter on another thread has left each of these lines in its cache. Asking for them together
 * costs one miss, and not five. */
static ALWAYS_INLINE void lock_end(struct channel_end *end, const struct channel_end *other) {
  wait_list_lock(&end->list.waiters);
  if (end->list.waiters.first) {
    prefetch_wait_node(end->list.waiters.first);
    prefetch_for_write(&end->count);
    __builtin_prefetch(end->cursor);
    __builtin_prefetch(&other->count);
  }
}

/* Counts the message at the cursor, and wakes a waiter of the other side. The claim comes first, so
 * that whoever sees the new count also sees a reservation. */
static ALWAYS_INLINE void advance_and_unlock(const rota_channel *channel, struct channel_end *end) {
  end->cursor += channel->message_size;
  if (end->cursor == end->segment_end && channel->capacity != SIZE_MAX)
    end->cursor = end->segment->bytes;
  struct waiter *claimed = end->list.waiters.first ? fair_list_claim(&end->list) : NULL;
  /* Release: pairs with count_of. */
  atomic_store_explicit(&end->count, load_relaxed(&end->count) + 1, memory_order_release);
  wait_list_unlock(&end->list.waiters);
  if (claimed)
    waiter_wake(claimed);
}

/* How many of the messages or places that `maker` has made are for anyone to take. */
static inline size_t unreserved(struct channel_end *maker, size_t units) {
  return units - (units > 0 && fair_list_is_reserved(&maker->list, 0));
}

/* Brings the sending cursor to a free place. */
static ALWAYS_INLINE int find_room(rota_channel *channel, bool ignores_reservation) {
  struct channel_end *end = &channel->sending;
  if (unlikely(load_relaxed(&channel->is_closed)))
    return ROTA_ECLOSED;
  size_t sent = load_relaxed(&end->count);
  if (sent == load_relaxed(&end->may_reach)) {
    size_t places = channel->capacity - (sent - count_of(&channel->receiving));
    store_relaxed(&end->may_reach,
                  sent + (ignores_reservation ? places : unreserved(&channel->receiving, places)));
    if (sent == load_relaxed(&end->may_reach))
      return ROTA_EBUSY;
  }
  if (unlikely(end->cursor == end->segment_end)) {
    if (!end->segment->next &&
        !rota__channel_add_segment(channel, sent - count_of(&channel->receiving)))
      return ROTA_ENOMEM;
    enter_segment(end, end->segment->next);
  }
  return 0;
}

/* This and channel_try_receive return 0, ROTA_EBUSY if the caller would have to wait, or an error
 * of the public call. They leave a reserved message or place alone, unless told otherwise. */
static ALWAYS_INLINE int channel_try_send(rota_channel *channel, const void *message,
                                          bool ignores_reservation) {
  struct channel_end *end = &channel->sending;
  lock_end(end, &channel->receiving);
  int error = find_room(channel, ignores_reservation);
  if (unlikely(error)) {
    wait_list_unlock(&end->list.waiters);
    return error;
  }
  copy_message(end->cursor, message, channel->message_size);
  advance_and_unlock(channel, end);
  return 0;
}

/* Brings the receiving cursor to the oldest message. */
static ALWAYS_INLINE int find_message(rota_channel *channel, bool ignores_reservation) {
  struct channel_end *end = &channel->receiving;
  size_t received = load_relaxed(&end->count);
  if (received == load_relaxed(&end->may_reach)) {
    bool is_closed = atomic_load(&channel->is_closed); /* first: then the count is final */
    size_t backlog = count_of(&channel->sending) - received;
    store_relaxed(&end->may_reach, received + (ignores_reservation || is_closed
                                                   ? backlog
                                                   : unreserved(&channel->sending, backlog)));
    if (received == load_relaxed(&end->may_reach))
      return is_closed ? ROTA_ECLOSED : ROTA_EBUSY;
  }
  if (unlikely(end->cursor == end->segment_end)) {
    struct segment *emptied = end->segment;
    enter_segment(end, emptied->next);
    free(emptied);
  }
  return 0;
}

static ALWAYS_INLINE int channel_try_receive(rota_channel *channel, void *message,
                                             bool ignores_reservation) {
  struct channel_end *end = &channel->receiving;
  lock_end(end, &channel->sending);
  int error = find_message(channel, ignores_reservation);
  if (unlikely(error)) {
    wait_list_unlock(&end->list.waiters);
    return error;
  }
  copy_message(message, end->cursor, channel->message_size);
  advance_and_unlock(channel, end);
  return 0;
}

/* A hint, with no lock, that a receiver would find nothing. It reads the sending end only when a
 * try would. */
static inline bool channel_seems_empty(const rota_channel *channel) {
  size_t received = load_relaxed(&channel->receiving.count);
  return received == load_relaxed(&channel->receiving.may_reach) &&
         received == load_relaxed(&channel->sending.count);
}

/* Where that side waits, once a peek under the list's lock has given ROTA_EBUSY. Each message, and
 * each free place, wakes only one waiter that can run. So whoever is woken must try this channel
 * again, pass the wake-up on, or close it. */
static inline struct fair_list *channel_waiters(rota_channel *channel, enum channel_side side) {
  return side == CHANNEL_SENDER ? &channel->receiving.list : &channel->sending.list;
}

/* What a try would have returned a moment ago, but for ROTA_ENOMEM. Takes no lock. */
static ALWAYS_INLINE int channel_peek(rota_channel *channel, enum channel_side side,
                                      bool ignores_reservation) {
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

#endif
