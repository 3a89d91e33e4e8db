/* Loop bindings, agents and pipelines work in slices, and let other work go before their next one.
 * Otherwise an endless input would keep a slot, or a loop, for ever. */
#ifndef ROTA_RUNTIME_TASK_SLICE_H
#define ROTA_RUNTIME_TASK_SLICE_H

#include "policy/timing.h"
#include "runtime/scheduler/executor.h"

#include <uv.h>

enum { SLICE_LONGEST_STRIDE = 16 };

struct slice {
  uint64_t deadline, timed_at;
  unsigned stride, steps_left; /* between two looks at the clock, and until the next */
};

static inline struct slice slice_begin(void) {
  uint64_t now = uv_hrtime();
  return (struct slice){.deadline = now + SLICE, .timed_at = now, .stride = 1, .steps_left = 1};
}

/* Call after each step. The clock costs more than a small step does, so it is read less and less
 * often while the steps prove to be quick. */
static inline bool slice_is_over(struct slice *slice) {
  if (--slice->steps_left > 0)
    return false;
  uint64_t now = uv_hrtime();
  if (slice->stride < SLICE_LONGEST_STRIDE && now - slice->timed_at < SLICE / SLICE_LONGEST_STRIDE)
    slice->stride *= 2;
  slice->steps_left = slice->stride;
  slice->timed_at = now;
  return now >= slice->deadline;
}

enum { SLICE_CAME_BACK = 1 };

/* Queues `fn(arg)` from within a slice. Returns 0, the executor's error, or SLICE_CAME_BACK if the
 * executor called `fn` there and then, and the work is still to be done. */
int rota__slice_submit(rota_executor *executor, rota_fn fn, void *arg, unsigned admission);

/* `fn` asks this first, and returns at once if the answer is true. */
bool rota__slice_goes_back(const void *arg);

#endif
