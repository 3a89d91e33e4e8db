/* An executor with a limit is stuck for good once each of its places is held by code that waits for
 * that same executor. Such waits are listed with it, and the one that would complete the set is
 * refused. */
#ifndef ROTA_RUNTIME_TASK_SELF_WAIT_H
#define ROTA_RUNTIME_TASK_SELF_WAIT_H

#include "runtime/scheduler/executor.h"

struct self_wait {
  /* The caller's to fill in. Whether the wait cannot end before one of the places comes free. Any
   * thread may ask. */
  bool (*needs_place)(const struct self_wait *wait, const rota_executor *executor);
  void *object;

  struct frame *place; /* fixed: the innermost that it ties up; NULL if it is not listed */
  struct self_wait *next, **link; /* under the executor's lock */
};

/* Bracket a wait with no timeout. The first returns 0, or ROTA_EDEADLOCK and needs no second. */
int rota__self_wait_begin(struct self_wait *wait);
void rota__self_wait_end(struct self_wait *wait);

#endif
