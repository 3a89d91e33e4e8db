/* The monitor: one thread for the process, which does what no worker can be relied on for. It
 * sleeps without a timer whenever there is nothing to watch. */
#ifndef ROTA_RUNTIME_MONITOR_H
#define ROTA_RUNTIME_MONITOR_H

#include "groups/inbox.h"
#include "runtime/clock.h"

/* The monitor's rounds only try the locks of pools and of the market. It comes back this much
 * later. */
#define MONITOR_RETRY (50 * MICROSECOND)

/* Something that failed for lack of memory and must not be lost. */
struct chore {
  struct inbox_link link;
  /* Runs on the monitor, so it must not wait or call user code. If it fails again it posts the
   * chore again. */
  void (*retry)(struct chore *chore);
};

/* Has the chore retried shortly. The caller keeps the runtime running until then. */
void rota__monitor_retry(struct chore *chore);

/* Makes the monitor look at everything soon. Never waits. */
void rota__monitor_kick(void);

bool rota__monitor_is_caller(void);

/* For process.c, under its lock. */
int rota__monitor_start(void);
void rota__monitor_stop(void);

#endif
