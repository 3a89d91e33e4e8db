/* The part of the monitor's tick that finds work which has been passed over. */
#ifndef ROTA_RUNTIME_POOL_OVERDUE_H
#define ROTA_RUNTIME_POOL_OVERDUE_H

#include "runtime/pool/pool.h"

/* Needs the pool's lock. Sets the signals that let overdue work catch up, and returns the pool's
 * new `room_for`. The caller has filled in `facts`, but for `has_overdue`. */
uint32_t rota__overdue_flag(struct pool *pool, struct fairness *fairness,
                            struct fairness_facts facts, bool has_moved);

#endif
