/* When a fiber worker runs its poller's loop: between fibers while it is busy, and in place of a
 * plain sleep while it is not.
 *
 * A loop that is in use counts as one more resident. So it keeps the thread and its scheduler
 * running, and the monitor sees to it that a long task gives way to it. */
#ifndef ROTA_RUNTIME_POOL_POLLING_H
#define ROTA_RUNTIME_POOL_POLLING_H

#include "runtime/pool/carrier.h"

/* For a task, each time that it is about to use its thread's poller. */
void rota__polling_begin(struct carrier *carrier);

/* With a slot, and without sleeping. */
void rota__polling_poll(struct carrier *carrier);

/* For a callback that has to wait for another worker. It cannot give up its thread's slot, which
 * that worker may need, so the pool gets one more meanwhile. */
void rota__polling_oversubscribe(bool is_oversubscribed);

/* For an idle worker. Returns false at the deadline, and true when it should park as usual, since
 * it will be unparked. */
bool rota__polling_sleep(struct carrier *carrier, uint64_t deadline);

#endif
