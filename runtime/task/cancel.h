/* Whether running code is canceled. The answer lies up a chain of frames, which is too long to walk
 * for each task. So every cancellation in the process advances an epoch, and a frame remembers the
 * epoch at which it was last clear; until the next cancellation the check is one comparison. */
#ifndef ROTA_RUNTIME_TASK_CANCEL_H
#define ROTA_RUNTIME_TASK_CANCEL_H

#include "runtime/context/frame.h"

struct cancel_epoch {
  _Alignas(CACHE_LINE) _Atomic uint64_t value; /* never 0 */
};
extern struct cancel_epoch rota__cancel_epoch;

/* Call after marking a token or a frame as canceled. */
static inline void cancel_announce(void) {
  atomic_fetch_add(&rota__cancel_epoch.value, 1);
}

/* The frame of a scope or an algorithm, which follows `token` if there is one, else `outer`. */
static inline void frame_init_nested(struct frame *frame, struct frame *outer, rota_token *token) {
  bool inherits = outer && !token;
  *frame = (struct frame){.outer = outer,
                          .token = token,
                          .clear_at = inherits ? load_relaxed(&outer->clear_at) : 0,
                          .inherits = inherits};
}

/* Walks the chain. After true, the frame's `stop` is not 0. */
bool rota__frame_check(struct frame *frame);

/* `stop` counts too: until a cancellation is announced, a slow thread can still mark as clear a
 * frame that another has found canceled, and skipped work for. */
static inline bool frame_is_canceled(struct frame *frame) {
  return unlikely(load_relaxed(&frame->clear_at) != load_relaxed(&rota__cancel_epoch.value) ||
                  load_relaxed(&frame->stop)) &&
         rota__frame_check(frame);
}

/* Cancels the frame with `reason`, which is not 0. The first error stays; it replaces a plain
 * ROTA_ECANCELED, which says less. */
void rota__frame_stop(struct frame *frame, int reason);

/* 0, or the reason. For use once the frame's work is over. */
static inline int frame_outcome(struct frame *frame) {
  return frame_is_canceled(frame) ? atomic_load(&frame->stop) : 0;
}

#endif
