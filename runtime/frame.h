/* A frame says what the running code is part of: a task, a scope or an algorithm. Frames form a
 * chain, across threads, of everything that cannot go on until that code returns. */
#ifndef ROTA_RUNTIME_FRAME_H
#define ROTA_RUNTIME_FRAME_H

#include "runtime/executor.h"

/* The pointers are fixed while code runs in the frame. */
struct frame {
  struct frame *outer;     /* what waits for this; NULL at the root */
  rota_token *token;       /* may be NULL */
  rota_executor *executor; /* where it runs; NULL: wherever `outer` does */
  /* The cancel epoch at which it was last found not to be canceled; see task/cancel.h. */
  _Atomic uint64_t clear_at;
  _Atomic int stop; /* not 0: why it is canceled */
  bool inherits;    /* it is canceled when `outer` is */
  bool is_task;     /* it is the frame of a task with a handle */
};

/* These follow only the chain's own pointers, so `executor` may be gone. */

static inline bool frame_runs_on(const struct frame *frame, const rota_executor *executor) {
  while (frame && frame->executor != executor)
    frame = frame->outer;
  return frame && executor;
}

/* Whether the chain runs on `executor` and that is serial. */
static inline bool frame_occupies(const struct frame *frame, const rota_executor *executor) {
  return frame_runs_on(frame, executor) && executor->max_concurrency == 1;
}

#endif
