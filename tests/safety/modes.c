#include "tests/safety/modes.h"

#include "tests/support/support.h"

#include <fenv.h>
#include <float.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static unsigned current_mode(void) {
  static const volatile double one = 1, tiny = 0x1p-200;
  static const volatile long double long_one = 1, long_tiny = 0x1p-200L;
  static const volatile float smallest = FLT_MIN;
  volatile float half = smallest / 2;
  return (one + tiny > 1 ? DOUBLE_UP : 0) | (one - tiny < 1 ? DOUBLE_DOWN : 0) |
         (long_one + long_tiny > 1 ? LONG_UP : 0) | (long_one - long_tiny < 1 ? LONG_DOWN : 0) |
         (half == 0 ? FLUSHING : 0);
}

void set_mode(unsigned mode) {
  CHECK_OK(fesetenv(FE_DFL_ENV));
  CHECK_OK(fesetround(mode & LONG_UP ? FE_UPWARD : mode & LONG_DOWN ? FE_DOWNWARD : FE_TONEAREST));
#if defined(__x86_64__)
  _MM_SET_ROUNDING_MODE(mode & DOUBLE_UP     ? _MM_ROUND_UP
                        : mode & DOUBLE_DOWN ? _MM_ROUND_DOWN
                                             : _MM_ROUND_NEAREST);
  _MM_SET_FLUSH_ZERO_MODE(mode & FLUSHING ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
#elif defined(__aarch64__)
  fenv_t environment;
  CHECK_OK(fegetenv(&environment));
  environment.__fpcr |= mode & FLUSHING ? 1U << 24 : 0;
  CHECK_OK(fesetenv(&environment));
#endif
  CHECK_EQUAL(current_mode(), mode);
}

void check_and_reset_mode(unsigned mode) {
  CHECK_EQUAL(current_mode(), mode);
  set_mode(STANDARD);
}

int check_mode(void *mode) {
  CHECK_EQUAL(current_mode(), as_number(mode));
  return 0;
}

int stray(void *unused) {
  (void)unused;
  set_mode(STRAY);
  return 0;
}

int check_mode_and_stray(void *mode) {
  check_mode(mode);
  return stray(NULL);
}
