/* Floating-point modes, for any thread. */
#ifndef ROTA_TESTS_SAFETY_MODES_H
#define ROTA_TESTS_SAFETY_MODES_H

/* A mode is told by what arithmetic does. On x86-64, `double` is SSE's and `long double` is the
 * x87's, and each has a mode of its own. */
enum {
  DOUBLE_UP = 1,
  DOUBLE_DOWN = 2,
  LONG_UP = 4,
  LONG_DOWN = 8,
#if defined(__x86_64__) || defined(__aarch64__)
  FLUSHING = 16,
#else
  FLUSHING = 0,
#endif
  STANDARD = 0,
  UPWARD = DOUBLE_UP | LONG_UP,
  DOWNWARD = DOUBLE_DOWN | LONG_DOWN,
  STRAY = DOWNWARD | FLUSHING /* what careless code leaves behind */
};

void set_mode(unsigned mode);
void check_and_reset_mode(unsigned mode); /* to STANDARD */

/* Tasks, which return 0. To stray is to set STRAY. */
int check_mode(void *mode);
int stray(void *unused);
int check_mode_and_stray(void *mode);

#endif
