/* Makes this kernel answer as others do. Link with `--wrap=madvise,--wrap=syscall`. */
#ifndef ROTA_TESTS_STACKS_KERNEL_H
#define ROTA_TESTS_STACKS_KERNEL_H

/* What it does when it is asked to mark a guard. */
enum guard_marks {
  MARKS_AS_THIS_KERNEL_DOES,
  MARKS_ONE_AT_A_TIME, /* at best: Linux 6.13 and 6.14 */
  MARKS_REFUSED,       /* older ones, and any in locked memory */
  MARKS_IGNORED,       /* qemu, which claims success */
};
extern _Atomic enum guard_marks guard_marks;

#endif
