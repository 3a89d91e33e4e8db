/* A scheduler for a scenario, and the checks that end every such scenario. */
#ifndef ROTA_TESTS_MODEL_SCENARIOS_STAGE_H
#define ROTA_TESTS_MODEL_SCENARIOS_STAGE_H

#include "policy/timing.h"
#include "tests/model/scenarios/items.h"

#include <rota/rota.h>

/* The design lets a worker's second look, 10 ms later, find a job that was pushed onto a local
 * queue which already had one. Scenarios in which that can matter allow this much. */
#define SECOND_LOOK_ALLOWANCE (12 * MILLISECOND)
/* The monitor never waits for a lock, but comes back for it. */
#define BUSY_LOCK_ALLOWANCE MILLISECOND
/* The monitor polls for locks and for exiting threads. This is far short of a worker's retiring. */
#define SHUTDOWN_ALLOWANCE (200 * MILLISECOND)

extern rota_scheduler *scheduler;
extern rota_kind stage_kind; /* that it will have */

/* Runs on threads; and on fibers, with `on_fibers_` before its name. */
#define SCENARIO_ON_BOTH_KINDS(name, seeds)                                                        \
  static void name(void);                                                                          \
  SCENARIO(on_fibers_##name, (seeds) / 4) {                                                        \
    stage_kind = ROTA_FIBERS;                                                                      \
    name();                                                                                        \
  }                                                                                                \
  SCENARIO(name, seeds)

/* Creates `scheduler`, whose workers spin or not as the seed has it. */
void stage_open(unsigned slots);
void stage_open_with(rota_policy policy);
void stage_schedule(rota_fn fn, void *arg);
/* Runs `fn` as a task, and waits for it with no timeout to fall back on. */
void stage_run(rota_fn fn);
/* May let the others go first, and a millisecond or so pass. That is no idle time. */
void stage_dawdle(void);
/* Sleeps for so long that all other threads must be asleep. No idle time is allowed afterwards. */
void stage_let_others_sleep(void);
/* Releases the scheduler, and then does as stage_shut_down. */
void stage_close(void);
/* Waits for every scheduler to end, and checks that each item was used. */
void stage_shut_down(void);

#endif
