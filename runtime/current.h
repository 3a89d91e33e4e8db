/* The current scheduler, for a call that uses it in several steps. */
#ifndef ROTA_RUNTIME_CURRENT_H
#define ROTA_RUNTIME_CURRENT_H

#include <rota/base.h>

/* Finds the current scheduler's executor and takes a hold on it, since rota_shutdown on another
 * thread can end the default one at any moment. Undo with the executor's `unhold`. */
int rota__current_hold(rota_executor **out);

#endif
