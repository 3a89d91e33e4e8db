/* Walking a chain of frames for a cancellation, and stopping a frame. */
#include "runtime/task/cancel.h"

static bool chain_is_stopped(const struct frame *frame, uint32_t stops) {
  for (; !atomic_load(&frame->stop); frame = frame->outer)
    if (frame == frame->root || load_relaxed(&frame->outer->clear_at) == stops)
      return false;
  return true;
}

bool rota__frame_check(struct frame *frame) {
  /* The count first: a stop that the walk misses then raises it again. */
  uint32_t stops = atomic_load(&frame->root->stops);
  if (!token_is_canceled(frame->token) && !chain_is_stopped(frame, stops)) {
    store_relaxed(&frame->clear_at, stops);
    return false;
  }
  /* Makes the answer stick, and saves the walk next time. */
  int none = 0;
  if (!load_relaxed(&frame->stop))
    (void)atomic_compare_exchange_strong(&frame->stop, &none, ROTA_ECANCELED);
  return true;
}

rota_token *rota__frame_begin_stop(struct frame *frame, int reason) {
  int stop = atomic_load(&frame->stop);
  while ((stop == 0 || (stop == ROTA_ECANCELED && reason != stop)) &&
         !atomic_compare_exchange_weak(&frame->stop, &stop, reason)) {
  }
  /* Even if another got there first: it may not have counted it yet. */
  atomic_fetch_add(&frame->root->stops, 1);
  return rota__frame_seal_token(frame);
}

void rota__frame_stop(struct frame *frame, int reason) {
  rota__cancel_sealed_token(rota__frame_begin_stop(frame, reason));
}
