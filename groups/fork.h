/* The records of forked work. runtime/task/join.h has what is done with them. */
#ifndef ROTA_GROUPS_FORK_H
#define ROTA_GROUPS_FORK_H

#include "groups/job.h"

#include <rota/base.h>

struct join {
  struct job_owner owner;
  /* Twice the shared part of the count, which may be negative, plus 1 once the joiner has added
   * its own part and gone to sleep. */
  _Atomic int64_t state;
  struct waiter *waiter; /* written before that 1 is added */
};

/* One call that may run on another thread, as part of the caller's frame. Its job is no more than
 * a pointer to it. <rota/inline.h> knows this layout. */
struct fork {
  struct join join;

  /* Fixed once anybody else can take it. */
  rota_task_fn fn;
  struct frame *frame;
  const struct job_owner *origin; /* of its job */
  void *arg;

  int result;     /* read once the join is done */
  uint32_t index; /* the joiner's alone: where its job was put in the local queue, if it was */
};

/* The job has no use for a function or an argument. It carries the floating-point mode in place of
 * the argument, with the low bit set, which also tells it from other jobs. */
static inline struct job fork_job(const struct fork *fork, uint64_t float_mode) {
  return (struct job){.arg = (void *)(uintptr_t)(2 * float_mode + 1),
                      .owner = &fork->join.owner,
                      .origin = (uintptr_t)fork->origin};
}

static inline bool job_is_fork(const struct job *job) {
  return !job->fn && (uintptr_t)job->arg % 2 == 1;
}

static inline uint64_t fork_job_float_mode(const struct job *job) {
  return (uintptr_t)job->arg / 2;
}

#endif
