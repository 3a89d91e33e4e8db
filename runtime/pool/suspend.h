/* For tasks that give up their slot and come back. */
#ifndef ROTA_RUNTIME_POOL_SUSPEND_H
#define ROTA_RUNTIME_POOL_SUSPEND_H

#include "runtime/pool/pool.h"

/* Tells the thread that it has a seat, with a slot or without, or with NULL that it has none. */
void rota__pool_seat_thread(struct thread *thread, struct seat *seat, bool has_slot);

/* Just after giving up a slot: spins briefly if a CPU is likely to be idle, and returns true if the
 * thread has been unparked meanwhile. A hand-over then costs no system call. */
bool rota__pool_spin_for_slot(struct seat *seat);

/* The kernel can leave a background worker a CPU to itself, while two of higher priority share
 * another, for hundreds of milliseconds; but it rebalances as soon as a CPU goes idle. So an
 * outranked worker that gets too much is asked to sleep for a moment. This does, if it has been
 * asked. */
void rota__pool_step_aside(struct pool *pool);

/* Between two fibers: lets a rival have the slot, if there is one, and waits for the next. */
void rota__seat_pass_slot(struct seat *seat);

void rota__seat_follow_oversubscription(struct seat *seat, bool is_oversubscribed);

void rota__seat_checkpoint(struct seat *seat);

static inline void seat_heed_signals(struct seat *seat) {
  if (unlikely(load_relaxed(&seat->pool->signals) &
               (SIGNAL_OVER | SIGNAL_FOR_LONG_TASKS | SIGNAL_STEP_ASIDE)))
    rota__seat_checkpoint(seat);
}

/* A boundary inside a task, between two pieces of its work. It counts as progress, and the task may
 * give up its slot for a while. */
static inline void seat_checkpoint(struct seat *seat) {
  counter_add(&seat->pieces, 1);
  seat_heed_signals(seat);
}

/* The same, if the caller holds a slot of its current scheduler. */
static inline void checkpoint(void) {
  if (rota__here.local)
    seat_checkpoint(rota__here.local);
}

#endif
