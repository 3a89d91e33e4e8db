/* A worker, from when dispatch has ordered one until its thread may exit. */
#ifndef ROTA_RUNTIME_POOL_WORKER_H
#define ROTA_RUNTIME_POOL_WORKER_H

#include "runtime/pool/pool.h"

/* Takes back what dispatch counted for a worker that will never start. The monitor gets false if
 * the pool is locked. */
bool rota__worker_fails(struct pool *pool);

/* Comes first if there is a start hook. Gives up the slot, so that others can have it meanwhile. */
void rota__worker_enters_hook(struct pool *pool);

/* What a fiber of a scheduler's depot does. */
struct os_stack *rota__worker_run_on_fiber(void *fiber);

/* Runs tasks until it retires or the pool closes. It adds 1 to `retired` just before the pool stops
 * counting it. */
void rota__worker_run(struct pool *pool, _Atomic uint64_t *retired);

#endif
