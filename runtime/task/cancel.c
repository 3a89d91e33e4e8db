/* Walking a chain of frames for a cancellation, and stopping a frame. */
#include "runtime/task/cancel.h"

#include "runtime/context/strand.h"

#include <rota/token.h>

struct cancel_epoch rota__cancel_epoch = {1};

static bool chain_is_canceled(const struct frame *frame, uint64_t epoch) {
  while (!atomic_load(&frame->stop) && !rota_token_is_canceled(frame->token)) {
    if (!frame->inherits || load_relaxed(&frame->outer->clear_at) == epoch)
      return false;
    frame = frame->outer;
  }
  return true;
}

bool rota__frame_check(struct frame *frame) {
  /* The epoch first: a cancellation that the walk misses then advances it again. */
  uint64_t epoch = atomic_load(&rota__cancel_epoch.value);
  if (!chain_is_canceled(frame, epoch)) {
    store_relaxed(&frame->clear_at, epoch);
    return false;
  }
  /* Makes the answer stick, and saves the walk next time. */
  int none = 0;
  if (!load_relaxed(&frame->stop))
    (void)atomic_compare_exchange_strong(&frame->stop, &none, ROTA_ECANCELED);
  return true;
}

void rota__frame_stop(struct frame *frame, int reason) {
  int stop = atomic_load(&frame->stop);
  while ((stop == 0 || (stop == ROTA_ECANCELED && reason != stop)) &&
         !atomic_compare_exchange_weak(&frame->stop, &stop, reason)) {
  }
  /* Even if another got there first: it may not have announced it yet. */
  cancel_announce();
}

bool rota_is_canceled(void) {
  struct frame *frame = rota__this_context.frame;
  return frame && frame_is_canceled(frame);
}
