/* A thread that wakes at its deadline and finds no slot must sleep and be woken a second time. So
 * while work waits for a slot, the pool keeps the short timeouts of its threads, and dispatch makes
 * each one ready in its sleep. The monitor sees to it that dispatch runs in time. */
#ifndef ROTA_RUNTIME_POOL_TIMEOUTS_H
#define ROTA_RUNTIME_POOL_TIMEOUTS_H

#include "runtime/pool/pool.h"

/* These two need the pool's lock. The first is for a waiter that has just given up its slot. */
void rota__timeouts_take_over(struct waiter *waiter);
void rota__timeouts_expire(struct pool *pool, struct orders *orders);

/* For the monitor. Returns when to call it again. */
uint64_t rota__timeouts_tend(struct pool *pool, uint64_t now);

#endif
