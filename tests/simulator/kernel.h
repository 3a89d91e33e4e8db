/* A small kernel in virtual time. Its threads are coroutines on one real thread. Code runs in no
 * time at all, and then says what it has cost; only there can another thread come in between. */
#ifndef ROTA_TESTS_SIMULATOR_KERNEL_H
#define ROTA_TESTS_SIMULATOR_KERNEL_H

#include "groups/base/heap.h"
#include "groups/base/list.h"
#include "runtime/context/thread.h"

#include <setjmp.h>

#define BOOT_TIME (100 * SECOND)
/* The manual's 100 ms, less the time that the monitor may take to look. */
#define REALLY_STUCK (90 * MILLISECOND)

enum { MOST_THREADS = 30000, SIM_STACK_SIZE = 512 * 1024, NORMAL_WEIGHT = 1024 };

struct sim_thread {
  /* Fixed. */
  int id;
  void (*main)(void *arg);
  void *arg;
  char *stack; /* its lowest address */

  /* The kernel's. */
  enum { ASLEEP, QUEUED, ON_CPU, GONE } state;
  struct heap_node event;  /* when its sleep, its computing or its time slice ends */
  struct heap_node queued; /* by `pass` */
  struct list link;        /* among those on a CPU, or those asleep on `key` */
  const void *key;
  bool has_run, was_woken;
  unsigned weight;
  uint64_t pass; /* CPU time divided by weight; the lowest runs first */
  uint64_t needs, cpu_time, counted_until, slice_ends;
  jmp_buf registers;
  struct here here;

  /* The system calls'. */
  struct os_placement placement;
  void (*at_exit)(void *arg);
  void *at_exit_arg;

  /* What it has really done, for the rules. */
  unsigned wakeups;
  uint64_t unbroken_since; /* it blocks, or spins, with no boundary; 0: it does neither */
  uint64_t stuck_at;       /* the end of the last such time that was REALLY_STUCK */
  const void *slept_in;    /* the pool in which the monitor last found it asleep */
  uint64_t slept_at;       /* when that was, or when it last stopped blocking */
};

extern struct kernel {
  uint64_t now;
  unsigned cpus;
  bool is_privileged; /* a thread may raise its priority */
  struct sim_thread *current;
  struct sim_thread **threads; /* by id, from 1 */
  unsigned thread_count, living, runnable;
} kernel;

/* Makes the caller the first thread. */
void kernel_boot(unsigned cpus, uint64_t seed);
uint64_t random_below(uint64_t limit);

/* The new thread has its starter's priority. */
struct sim_thread *kernel_start(void (*main)(void *arg), void *arg);
void kernel_join(struct sim_thread *thread);

/* Returns once the caller has had this much CPU time. */
void kernel_compute(uint64_t ns);
/* The same for a tiny cost, which may be put off until there is more. */
void kernel_charge(uint64_t ns);
void kernel_yield(void);
void kernel_set_weight(unsigned weight);
uint64_t kernel_cpu_time(struct sim_thread *thread);

/* Sleeps until a wake-up for `key`, which may be NULL. Returns false at the deadline. */
bool kernel_sleep(const void *key, uint64_t deadline);
/* The same, where Rota can only find out by looking. */
bool kernel_block(const void *key, uint64_t deadline);
/* Wakes the thread that has slept longest on `key`, if there is one. */
void kernel_wake(const void *key);

static inline bool is_really_stuck(const struct sim_thread *thread) {
  return thread->unbroken_since && kernel.now - thread->unbroken_since >= REALLY_STUCK;
}

static inline void end_unbroken_time(struct sim_thread *thread) {
  if (is_really_stuck(thread))
    thread->stuck_at = kernel.now;
  thread->unbroken_since = 0;
}

/* The name of a function that stands in for another; meson.build lists them. */
#define REPLACE(name) __wrap_##name

/* In main.c. Ends the run. */
_Noreturn void fail_run(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
