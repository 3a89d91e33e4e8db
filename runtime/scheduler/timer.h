/* Timers, which the monitor fires. Whoever arms one must keep the runtime running (see runtime.h)
 * until it has fired or been disarmed.
 *
 * Each thread's timers lie in heaps of its own, so threads that arm and disarm their own share
 * nothing. Timers for background work lie apart from the others, and a background thread never
 * locks a heap of the others: it leaves a request there, which the monitor carries out. */
#ifndef ROTA_RUNTIME_SCHEDULER_TIMER_H
#define ROTA_RUNTIME_SCHEDULER_TIMER_H

#include "groups/base/heap.h"
#include "groups/base/inbox.h"

enum timer_state {
  TIMER_IDLE,
  TIMER_REQUESTED, /* the monitor has yet to put it in the heap */
  TIMER_ARMED,
  TIMER_CUT_SHORT, /* the monitor has yet to fire it */
};

struct timer {
  /* Fixed. */
  void (*fire)(struct timer *timer); /* on the monitor, with no lock held, so it must not wait */
  struct timers *timers;
  unsigned generation;

  _Atomic(enum timer_state) state;
  struct heap_node node;     /* under the heap's lock */
  struct inbox_link request; /* its requester's, then the monitor's */
};

void rota__timer_init(struct timer *timer, void (*fire)(struct timer *timer),
                      bool is_for_background);

/* The timer must be idle. It may fire, and be freed, before this returns. */
void rota__timer_arm(struct timer *timer, uint64_t deadline);

/* Returns true if the timer was armed and now will not fire. Otherwise, if it was armed, it fires
 * as soon as it can. It may also be firing now. */
bool rota__timer_cut_short(struct timer *timer);

#endif
