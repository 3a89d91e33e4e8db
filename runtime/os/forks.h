/* What a child of fork() does about the parent's state. The parent's other threads are gone, and
 * may have held any lock. So each file resets its own globals in the child, and an object that must
 * know whether it was inherited remembers `rota__forks`. */
#ifndef ROTA_RUNTIME_OS_FORKS_H
#define ROTA_RUNTIME_OS_FORKS_H

#include <pthread.h>

/* How many forks lie between the first process and this one. Changes only in a new child. */
extern unsigned rota__forks;

/* Registers a file's pthread_atfork handlers as the library loads. They run in no set order with
 * other files', so one may take only locks that are never nested with theirs. */
#define AT_FORK(before, in_parent, in_child)                                                       \
  __attribute__((constructor)) static void watch_for_forks(void) {                                 \
    (void)pthread_atfork(before, in_parent, in_child);                                             \
  }

#endif
