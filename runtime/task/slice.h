/* Loop bindings, agents and pipelines work in turns, and let other work go before their next one.
 * Otherwise an endless input would keep a slot, or a loop, for ever. */
#ifndef ROTA_RUNTIME_TASK_TURN_H
#define ROTA_RUNTIME_TASK_TURN_H

#include "policy/timing.h"
#include "runtime/scheduler/executor.h"

#define TURN_TIME (500 * MICROSECOND)
#define TURN_LONGEST_STRIDE 16U

struct turn {
  uint64_t deadline, timed_at;
  unsigned stride, steps_left; /* between two looks at the clock, and until the next */
};

static inline struct turn turn_begin(void) {
  uint64_t now = uv_hrtime();
  return (struct turn){.deadline = now + TURN_TIME, .timed_at = now, .stride = 1, .steps_left = 1};
}

/* Call after each step. The clock costs more than a small step does, so it is read less and less
 * often while the steps prove to be quick. */
static inline bool turn_is_over(struct turn *turn) {
  if (--turn->steps_left > 0)
    return false;
  uint64_t now = uv_hrtime();
  if (turn->stride < TURN_LONGEST_STRIDE && now - turn->timed_at < TURN_TIME / TURN_LONGEST_STRIDE)
    turn->stride *= 2;
  turn->steps_left = turn->stride;
  turn->timed_at = now;
  return now >= turn->deadline;
}

#define TURN_CAME_BACK 1

/* Queues `fn(arg)` from within a turn. Returns 0, the executor's error, or TURN_CAME_BACK if the
 * executor called `fn` there and then, and the work is still to be done. */
int rota__turn_submit(rota_executor *executor, rota_fn fn, void *arg, unsigned admission);

/* `fn` asks this first, and returns at once if the answer is true. */
bool rota__turn_goes_back(const void *arg);

#endif
