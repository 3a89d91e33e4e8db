/* The system's part in the guards. */
#include "runtime/os/guards.h"

#include "runtime/os/os.h"

#include <pthread.h>
#include <stdlib.h>

int rota__os_defer_cancel(void) {
  int state = PTHREAD_CANCEL_ENABLE;
  (void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  return state;
}

void rota__os_restore_cancel(const int *state) {
  (void)pthread_setcancelstate(*state, NULL);
}

void rota__os_stop_unwinding(void) {
  rota__os_print_error("an exception, or the exit of a thread, has left a task or a callback");
  abort();
}
