/* An outside thread that forks can stand in for a worker. It saves the two wake-ups of handing the
 * work over and waiting for it, which for small work is most of the cost. */
#ifndef ROTA_RUNTIME_GUEST_H
#define ROTA_RUNTIME_GUEST_H

#include "runtime/context.h"

/* Gives the caller a seat, with no slot, in which to queue jobs; only if a slot is to be had. */
bool rota__guest_sit(struct context *context, rota_scheduler *scheduler);
/* Gives it a seat and a slot. */
bool rota__guest_enter(struct context *context, rota_scheduler *scheduler);
/* Gives back whichever of the two it has. */
void rota__guest_leave(struct context *context);

#endif
