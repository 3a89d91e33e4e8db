/* The monitor: one thread for the process, which does what no worker can be relied on for.
 *
 * Its work is a set of duties, each due at some time. All timers wait for it, so a duty does
 * bounded work and never waits for a lock: it tries the lock, and comes back later. It runs no user
 * code but the report handler. With no duty due the monitor sleeps without a timer. */
#ifndef ROTA_RUNTIME_SCHEDULER_MONITOR_H
#define ROTA_RUNTIME_SCHEDULER_MONITOR_H

#include "groups/base/heap.h"
#include "groups/base/inbox.h"

/* All zeros, with the fixed fields set, is a duty that is not due. */
struct duty {
  /* Fixed. Returns when it is next due. After NEVER the monitor does not touch it. */
  uint64_t (*run)(struct duty *duty, uint64_t now);
  bool is_timer; /* fixed: it does not queue behind the other duties */

  _Atomic bool is_called; /* whoever sets this adds it to the monitor's inbox */
  struct inbox_link call;
  struct heap_node due; /* the monitor's alone */
};

/* Makes the duty due now. It then sees all that the caller has done. Never waits. */
void rota__monitor_call(struct duty *duty);

/* For a duty that is about to free itself. Returns false if it has been called, and must stay for
 * that. After true, calls are ignored. */
static inline bool duty_end(struct duty *duty) {
  return !atomic_exchange(&duty->is_called, true);
}

/* Has the monitor call `fn(arg)`, which is brief, and blocks the thread until it has. The caller
 * keeps the runtime running. */
void rota__monitor_run(void (*fn)(void *arg), void *arg);

/* Whether it has done all that was due when this was called. */
bool rota__monitor_is_idle(void);

/* For runtime.c, under its lock. The first returns 0, ROTA_ENOMEM or ROTA_ETHREAD. */
int rota__monitor_start(void);
void rota__monitor_stop(void);

#endif
