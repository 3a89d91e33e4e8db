/* For tasks that give up their slot and come back. */
#ifndef ROTA_RUNTIME_SUSPEND_H
#define ROTA_RUNTIME_SUSPEND_H

#include "runtime/pool.h"

/* Needs the lock, and releases it. Sleeping is up to the caller. */
void rota__pool_suspend(struct context *context, struct list *where);
/* Just after giving up a slot: spins briefly if a CPU is likely to be idle, and returns true if it
 * has been woken meanwhile. A hand-over then costs no system call. */
bool rota__pool_spin_for_slot(struct context *context);
/* Queues a suspended seat for a slot. Any thread; never waits. */
void rota__pool_wake(struct seat *seat);
void rota__pool_checkpoint(struct context *context);
/* The kernel can leave a background worker a CPU to itself, while two of higher priority share
 * another, for hundreds of milliseconds; but it rebalances as soon as a CPU goes idle. So an
 * outranked worker that gets too much is asked to sleep for a moment. This does, if it has been
 * asked. */
void rota__pool_step_aside(struct pool *pool);

/* Call between pieces of work that run inline, where a slot too many can be given up. */
static inline void seat_checkpoint(struct context *context, const struct seat *seat) {
  if (unlikely(load_relaxed(&seat->pool->signals) &
               (SIGNAL_OVER | SIGNAL_SLICE | SIGNAL_STEP_ASIDE)))
    rota__pool_checkpoint(context);
}

/* The same between the chunks of an algorithm, each of which counts as progress. It does nothing
 * unless the caller holds a slot of its current scheduler. */
static inline void pool_checkpoint(struct context *context) {
  if (!context->local)
    return;
  counter_add(&context->seat->chunks, 1);
  seat_checkpoint(context, context->seat);
}

#endif
