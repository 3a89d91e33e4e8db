/* A carrier's switch from one stack to the next, and tasks that move in and out with it. */
#ifndef ROTA_RUNTIME_POOL_RESIDENT_H
#define ROTA_RUNTIME_POOL_RESIDENT_H

#include "runtime/pool/carrier.h"

/* For the worker, on its own stack. */

void rota__carrier_begin(struct carrier *carrier, struct seat *seat);
void rota__carrier_end(struct carrier *carrier);

/* Takes a step that needs a fiber. Returns the first one that does not. */
enum step rota__carrier_run(struct carrier *carrier, enum step step);

/* Needs the pool's lock. For a seat that has residents, and has just gone idle. */
void rota__carrier_rest(struct carrier *carrier);

/* For the worker, on a fiber. */

/* Before it runs tasks there. */
void rota__carrier_enter_fiber(struct carrier *carrier, struct resident *task);
/* Makes the fiber a spare, and returns the stack on which to take `step`. */
struct os_stack *rota__carrier_leave_fiber(struct carrier *carrier, enum step step);

/* After a task, while there are residents. */
enum step rota__carrier_task_ended(struct carrier *carrier);

/* For a task. */

/* See slot_calls. */
bool rota__fiber_park(struct waiter *waiter, uint64_t deadline, struct wait_reason reason);

/* Goes on after the ready residents, once `starts` more tasks have started. */
void rota__fiber_yield(struct carrier *carrier, uint64_t starts);

/* At a boundary of a long task: lets ready residents and overdue tasks run for a while. */
void rota__fiber_give_way(struct carrier *carrier);

#endif
