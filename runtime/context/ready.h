/* A thread's fibers that can go on. The thread adds its own with plain stores; other threads use
 * the inbox.
 *
 * A thread that gives up its slot first marks its empty inbox as resting. Whoever takes that mark
 * away, a waker or dispatch, must get the thread a slot, and the thread sleeps until then. So a
 * fiber is never left in the inbox of a sleeping thread, and the thread is never woken twice. */
#ifndef ROTA_RUNTIME_CONTEXT_READY_H
#define ROTA_RUNTIME_CONTEXT_READY_H

#include "runtime/context/fiber.h"

struct ready {
  /* The thread's own; the monitor reads `first`. */
  _Atomic(struct inbox_link *) first;
  struct inbox_link *last;

  _Alignas(CACHE_LINE) struct inbox inbox;
  struct inbox_link resting; /* only its address is used */
};

/* Any thread. */

static inline bool ready_is_resting(const struct ready *ready) {
  return load_relaxed(&ready->inbox.newest) == &ready->resting;
}

/* For a thread that is not resting. */
static inline bool ready_has_fiber(const struct ready *ready) {
  return load_relaxed(&ready->first) || load_relaxed(&ready->inbox.newest);
}

/* Returns whether it has taken the resting mark. If not, the thread may be gone at once. */
static inline bool ready_send(struct ready *ready, struct fiber *fiber) {
  const struct inbox_link *resting = &ready->resting;
  struct inbox_link *newest = load_relaxed(&ready->inbox.newest);
  do
    fiber->link.next = newest == resting ? NULL : newest;
  while (!atomic_compare_exchange_weak(&ready->inbox.newest, &newest, &fiber->link));
  return newest == resting;
}

/* Needs the pool's lock. Takes the resting mark, if there is one. Returns false if a waker has. */
static inline bool ready_end_rest(struct ready *ready) {
  struct inbox_link *newest = &ready->resting;
  return atomic_compare_exchange_strong(&ready->inbox.newest, &newest, NULL) || !newest;
}

/* The thread itself. */

/* Needs the pool's lock. Returns false if a fiber is ready. */
static inline bool ready_begin_rest(struct ready *ready) {
  struct inbox_link *none = NULL;
  return !load_relaxed(&ready->first) &&
         atomic_compare_exchange_strong(&ready->inbox.newest, &none, &ready->resting);
}

static inline void ready_append(struct ready *ready, struct inbox_link *first,
                                struct inbox_link *last) {
  if (load_relaxed(&ready->first))
    ready->last->next = first;
  else
    store_relaxed(&ready->first, first);
  ready->last = last;
}

static inline void ready_add(struct ready *ready, struct fiber *fiber) {
  fiber->link.next = NULL;
  ready_append(ready, &fiber->link, &fiber->link);
}

static inline void ready_add_first(struct ready *ready, struct fiber *fiber) {
  fiber->link.next = load_relaxed(&ready->first);
  if (!fiber->link.next)
    ready->last = &fiber->link;
  store_relaxed(&ready->first, &fiber->link);
}

static inline void ready_collect(struct ready *ready) {
  if (unlikely(load_relaxed(&ready->inbox.newest))) {
    struct inbox_link *newest = atomic_exchange(&ready->inbox.newest, NULL);
    ready_append(ready, inbox_reverse(newest), newest);
  }
}

/* There must be one, collected. */
static inline struct fiber *ready_take(struct ready *ready) {
  struct inbox_link *first = load_relaxed(&ready->first);
  store_relaxed(&ready->first, first->next);
  return linked_fiber(first);
}

#endif
