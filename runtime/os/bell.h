/* A bell: a file descriptor that is readable from the time it is rung until it is silenced. It is
 * an eventfd, and never blocks. */
#ifndef ROTA_RUNTIME_OS_BELL_H
#define ROTA_RUNTIME_OS_BELL_H

#include <sys/eventfd.h>

/* Returns a descriptor for the caller to close, or -1. */
static inline int bell_open(void) {
  return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

static inline void bell_ring(int bell) {
  (void)eventfd_write(bell, 1);
}

static inline void bell_silence(int bell) {
  eventfd_t rings;
  (void)eventfd_read(bell, &rings);
}

#endif
