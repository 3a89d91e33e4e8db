/* Counts forks. */
#include "runtime/os/forks.h"

#include <stddef.h>

unsigned rota__forks;

static void count_fork(void) {
  rota__forks++;
}

AT_FORK(NULL, NULL, count_fork)
