/* How the monitor finds work that has been passed over. Workers read no clock for this: work is
 * stamped with a round, and a round passes at each tick that sees other tasks make progress. */
#ifndef ROTA_RUNTIME_STARVATION_H
#define ROTA_RUNTIME_STARVATION_H

#include "runtime/clock.h"

#include <stdbool.h>

enum { ROUNDS_REMEMBERED = 32 };

/* After this long, tasks that wait for a slot or a turn get one even from a task that goes on. */
#define STUCK_AFTER (100 * MILLISECOND)

struct pool;

/* The monitor's alone. */
struct starvation {
  uint64_t served_at; /* when nobody was last left waiting for a slot or a turn */
  uint64_t round_began[ROUNDS_REMEMBERED];
};

/* Both need the pool's lock. */

void rota__starvation_advance(struct starvation *starvation, struct pool *pool, bool progressed,
                              uint64_t now);

/* Sets the signals that give overdue work its turn. `resumed`: a woken task has got a slot since
 * the last call. */
void rota__starvation_flag(struct starvation *starvation, struct pool *pool, bool resumed,
                           uint64_t now);

#endif
