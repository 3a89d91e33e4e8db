/* An event's state is one word, so that with nobody asleep on it a set, a reset and a wait are one
 * atomic operation each. A waiter marks the word under the list's lock, which sends the next set
 * to the list. */
#ifndef ROTA_RUNTIME_CONTEXT_EVENT_H
#define ROTA_RUNTIME_CONTEXT_EVENT_H

#include "runtime/context/wait_list.h"

#include <rota/event.h>

#define EVENT_SET UINT64_C(1)
#define EVENT_HAS_WAITERS UINT64_C(2) /* changes under the list's lock */
#define EVENT_IS_JOINT UINT64_C(4)    /* likewise: it is in a wait for all; see event_many.c */
#define EVENT_ONE_SET UINT64_C(8)     /* sets are counted, so that a spinner misses none */

/* All zeros, with a reference, is an event that is not set. */
struct rota_event {
  _Alignas(CACHE_LINE) _Atomic uint64_t state; /* no two events share a line */
  _Atomic size_t references;
  struct wait_list waiters;
  struct wait_list joint_waits; /* under the lock of `waiters`, not its own; not kept in lines */

  /* For a shutdown event: how many schedulers that have yet to end will set it, and the way up to
   * ask whether the caller keeps them all running. */
  _Atomic size_t shutdown_registrations;
  _Atomic(bool (*)(const rota_event *event)) awaits_caller;
};

/* A wait for all of several events. */
struct joint_wait {
  struct waiter waiter;
  _Atomic size_t unset; /* each event changes it under its own lock */
};

/* The state, once a change that has been counted in a wait for all is complete. */
uint64_t rota__event_state(rota_event *event);

/* A node that waits until the event is set. */
struct wait_node rota__event_node(rota_event *event, int outcome);

/* Waits until the event has been set since it had the state `before`, even if only for a moment. */
int rota__event_wait_since(rota_event *event, uint64_t before, uint64_t deadline);

/* rota_event_set for the monitor, which gets false if the event is locked. */
bool rota__event_try_set(rota_event *event);

/* Whether only the end of schedulers that the caller keeps running would set the event. */
static inline bool event_awaits_caller(const rota_event *event) {
  return atomic_load(&event->shutdown_registrations) > 0 &&
         atomic_load(&event->awaits_caller)(event);
}

#endif
