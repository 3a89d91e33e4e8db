/* Loop bindings, agents and pipelines work in turns, and let other work go before their next one.
 * Otherwise an endless input would keep a slot, or a loop, for ever. */
#ifndef ROTA_RUNTIME_TASK_TURN_H
#define ROTA_RUNTIME_TASK_TURN_H

#include "runtime/clock.h"
#include "runtime/executor.h"

#define TURN_TIME (500 * MICROSECOND)
#define TURN_STRIDE 16

struct turn {
  uint64_t deadline;
  unsigned steps;
};

static inline struct turn turn_begin(void) {
  return (struct turn){.deadline = uv_hrtime() + TURN_TIME};
}

/* Call after each step. Once the steps have proved quick, most of them skip the clock. */
static inline bool turn_is_over(struct turn *turn) {
  turn->steps++;
  return (turn->steps < TURN_STRIDE || turn->steps % TURN_STRIDE == 0) &&
         uv_hrtime() >= turn->deadline;
}

#define TURN_CAME_BACK 1

/* Queues `fn(arg)` from within a turn. Returns 0, the executor's error, or TURN_CAME_BACK if the
 * executor called `fn` there and then, and the work is still to be done. */
int rota__turn_submit(rota_executor *executor, rota_fn fn, void *arg, unsigned admission);

/* `fn` asks this first, and returns at once if the answer is true. */
bool rota__turn_goes_back(const void *arg);

#endif
