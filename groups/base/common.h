/* Small things that every layer from here up uses. */
#ifndef ROTA_GROUPS_BASE_COMMON_H
#define ROTA_GROUPS_BASE_COMMON_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* Keeps a slow path out of its caller, whose registers it would otherwise cost. */
#define NOINLINE __attribute__((noinline))
/* For code that is written once, and must fold away for each caller's constant arguments. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

#define container_of(pointer, type, member)                                                        \
  ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Atomic accesses that order nothing. Any access that names no ordering is sequentially
 * consistent. */
#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

/* For a counter that has one writer at a time: no locked instruction. */
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount) {
  store_relaxed(counter, load_relaxed(counter) + amount);
}

/* Starts to fetch a line that will be written. gcc's built-in only reads it, unless told the CPU.
 */
static inline void prefetch_for_write(const void *address) {
#if defined(__x86_64__)
  __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/* Keeps the compiler from moving memory accesses across it. */
static inline void compiler_barrier(void) {
  __asm__ volatile("" ::: "memory");
}

/* One step of a spin. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

#endif
