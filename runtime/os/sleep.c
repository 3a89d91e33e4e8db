/* Putting a thread to sleep. */
#include "runtime/os/os.h"

#include "runtime/os/guards.h"

#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

bool rota__os_sem_wait_until(uv_sem_t *semaphore, uint64_t deadline) {
  KEEP_ERRNO;
  if (deadline == 0)
    return uv_sem_trywait(semaphore) == 0;
  DEFER_CANCEL;
  /* 68 years after boot is never, and may not fit a time_t. */
  if (deadline / SECOND > INT32_MAX) {
    uv_sem_wait(semaphore);
    return true;
  }
  struct timespec time = {.tv_sec = (time_t)(deadline / SECOND),
                          .tv_nsec = (long)(deadline % SECOND)};
  while (sem_clockwait(semaphore, CLOCK_MONOTONIC, &time) != 0)
    if (errno != EINTR)
      return false;
  /* ThreadSanitizer does not know sem_clockwait, but takes this for an acquire of the post. */
  int value = 0;
  sem_getvalue(semaphore, &value);
  return true;
}

void rota__os_sleep_on(_Atomic uint32_t *word, uint32_t value) {
  KEEP_ERRNO;
  (void)syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
}

void rota__os_wake_one(_Atomic uint32_t *word) {
  KEEP_ERRNO;
  (void)syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

void rota__os_doze(uint64_t ns) {
  KEEP_ERRNO;
  DEFER_CANCEL;
  (void)nanosleep(&(struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)}, NULL);
}

void rota__os_yield(void) {
  (void)sched_yield();
}
