/* A frame's cancellation, as a token. Few tasks ask for one, so it is made on demand: a child of
 * the token of the frame outside it, or for a root of the token that the frame follows. Stopping
 * the frame cancels it. A frame that only moves work elsewhere cannot be stopped, and has none. */
#ifndef ROTA_RUNTIME_TASK_CURRENT_TOKEN_H
#define ROTA_RUNTIME_TASK_CURRENT_TOKEN_H

#include "runtime/task/token.h"

/* For a frame that has just been stopped. The first returns a reference to its token, for the
 * second to cancel and release. That runs users' callbacks, and does not touch the frame. */
rota_token *rota__frame_seal_token(struct frame *frame);
void rota__cancel_sealed_token(rota_token *token);

void rota__frame_drop_token(struct frame *frame);

/* Call once no code runs in the frame of a task, a scope, an algorithm, a pipeline or an agent. */
static inline void frame_end(struct frame *frame) {
  if (unlikely(load_relaxed(&frame->own_token)))
    rota__frame_drop_token(frame);
}

rota_token *rota__token_for_wait(rota_token *given);

/* What a wait that is given this token listens to; NULL if nothing can cancel it. For the token
 * that the caller's scope follows, that is the current token, so that a sibling's error ends the
 * wait. */
static inline rota_token *token_for_wait(rota_token *given) {
  return given ? rota__token_for_wait(given) : NULL;
}

#endif
