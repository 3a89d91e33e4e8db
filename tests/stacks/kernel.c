/* The wrappers behind kernel.h. */
#include "tests/stacks/kernel.h"

#include <errno.h>
#include <stddef.h>

enum { ADVICE_GUARD_INSTALL = 102, CALL_PROCESS_MADVISE = 440 };

_Atomic enum guard_marks guard_marks;

int __real_madvise(void *start, size_t size, int advice);
long __real_syscall(long call, ...);

static int refuse(int error) {
  errno = error;
  return -1;
}

int __wrap_madvise(void *start, size_t size, int advice) {
  if (advice == ADVICE_GUARD_INSTALL && guard_marks >= MARKS_REFUSED)
    return guard_marks == MARKS_IGNORED ? 0 : refuse(EINVAL);
  return __real_madvise(start, size, advice);
}

long __wrap_syscall(long call, long a, long b, long c, long d, long e, long f) {
  if (call == CALL_PROCESS_MADVISE && guard_marks != MARKS_AS_THIS_KERNEL_DOES)
    return refuse(EBADF);
  return __real_syscall(call, a, b, c, d, e, f);
}
