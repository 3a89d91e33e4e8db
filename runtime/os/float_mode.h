/* A thread's floating-point mode (rounding, flush-to-zero, traps) as a number below 2^63.
 *
 * Setting the mode that a thread already has takes a cycle or two, and reading it can take twenty.
 * So the library sets it after each task, and does not look whether the task has changed it. */
#ifndef ROTA_RUNTIME_OS_FLOAT_MODE_H
#define ROTA_RUNTIME_OS_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

/* MXCSR, and in the high half the x87's control word. */
#define STANDARD_FLOAT_MODE (UINT64_C(0x037F) << 32 | 0x1F80)
#define FLOAT_STATUS_FLAGS UINT64_C(0x3F) /* MXCSR has these too */

/* A mode as the instructions store it. Saving one need not wait for the slow read to finish. */
struct saved_mode {
  uint32_t sse;
  uint16_t x87;
};

static inline void float_mode_save(struct saved_mode *saved) {
  __asm__ volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(saved->sse), "=m"(saved->x87));
}

static inline void float_mode_restore(const struct saved_mode *saved) {
  uint16_t x87;
  __asm__ volatile("ldmxcsr %1\n\tfnstcw %0" : "=m"(x87) : "m"(saved->sse));
  /* An old exception must not trap just because the new mode unmasks it. */
  if (__builtin_expect(x87 != saved->x87, 0))
    __asm__ volatile("fnclex\n\tfldcw %0" : : "m"(saved->x87));
}

static inline uint64_t saved_mode_number(const struct saved_mode *saved) {
  return (uint64_t)saved->x87 << 32 | saved->sse;
}

static inline uint64_t float_mode_get(void) {
  struct saved_mode saved;
  float_mode_save(&saved);
  return saved_mode_number(&saved);
}

static inline void float_mode_set(uint64_t mode) {
  float_mode_restore(&(struct saved_mode){(uint32_t)mode, (uint16_t)(mode >> 32)});
}

#elif defined(__aarch64__)

#define STANDARD_FLOAT_MODE UINT64_C(0)
#define FLOAT_STATUS_FLAGS UINT64_C(0)

static inline uint64_t float_mode_get(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

/* Here it is the write that is slow. */
static inline void float_mode_set(uint64_t mode) {
  if (__builtin_expect(float_mode_get() != mode, 0))
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#else /* C's own calls know only of rounding. */

#include <fenv.h>

#define STANDARD_FLOAT_MODE ((uint64_t)FE_TONEAREST)
#define FLOAT_STATUS_FLAGS UINT64_C(0)

static inline uint64_t float_mode_get(void) {
  return (uint64_t)fegetround();
}

static inline void float_mode_set(uint64_t mode) {
  (void)fesetround((int)mode);
}

#endif

#ifndef __x86_64__
struct saved_mode {
  uint64_t number;
};

static inline void float_mode_save(struct saved_mode *saved) {
  saved->number = float_mode_get();
}

static inline void float_mode_restore(const struct saved_mode *saved) {
  float_mode_set(saved->number);
}

static inline uint64_t saved_mode_number(const struct saved_mode *saved) {
  return saved->number;
}
#endif

static inline bool float_modes_match(uint64_t a, uint64_t b) {
  return ((a ^ b) & ~FLOAT_STATUS_FLAGS) == 0;
}

#endif
