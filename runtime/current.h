/* Finding the caller's current scheduler. */
#ifndef ROTA_RUNTIME_CURRENT_H
#define ROTA_RUNTIME_CURRENT_H

#include "runtime/context.h"

/* Finds the current scheduler, which may mean creating the default one. */
int rota__current_default(struct context *context, rota_scheduler **out);

static inline int current_scheduler(struct context *context, rota_scheduler **out) {
  *out = context->current;
  return *out ? 0 : rota__current_default(context, out);
}

/* Whether a call on the current scheduler that gave `error` should look for it again: the default
 * scheduler can end under a thread that is using it. */
static inline bool current_has_ended(const struct context *context, int error) {
  return error == ROTA_ECLOSED && !context->current;
}

/* Pops the caller's top attachment. */
void rota__current_pop(struct context *context);

/* Finds the current scheduler's executor and takes a hold on it, since rota_shutdown on another
 * thread can end the default one at any moment. Undo with the executor's `unhold`. */
int rota__current_hold(rota_executor **out);

#endif
