/* The only Linux-specific calls. None of them changes errno. */
#ifndef ROTA_RUNTIME_OS_OS_H
#define ROTA_RUNTIME_OS_OS_H

#include <rota/policy.h>

#include <time.h>
#include <uv.h>

/* CPUs (cpus.c). */

/* The least of the main thread's affinity mask and the cgroup quotas: 1 to ROTA_MAX_CPUS. */
unsigned rota__os_cpu_count(void);

/* Placement (placement.c): what a new thread inherits from the one that starts it. */

struct os_placement {
  int sched_policy;
  int real_time_priority; /* 0 unless the policy is a real-time one */
  int nice;
  uint64_t affinity[ROTA_MAX_CPUS / 64];
};
void rota__os_placement_of_process(struct os_placement *out); /* its main thread's */
void rota__os_placement_of_caller(struct os_placement *out);
bool rota__os_placement_equal(const struct os_placement *a, const struct os_placement *b);

/* Where a policy's workers belong, given the process's placement. For ROTA_PRIORITY_INHERIT the
 * caller is the creator. Returns 0, or ROTA_EINVAL if the affinity names no usable CPU. */
int rota__os_placement_for(struct os_placement *out, const rota_policy *policy,
                           const struct os_placement *process);

/* The ROTA_PRIORITY_IDLE to _HIGHEST that `placement` is nearest to. */
int rota__os_placement_rank(const struct os_placement *placement,
                            const struct os_placement *process);

/* Moves the calling thread, and makes no call for what is already right. Returns false if the
 * system refused the priority. */
bool rota__os_placement_apply(const struct os_placement *wanted);

/* Whether the system would let a thread at the process's placement take this priority. */
bool rota__os_priority_allowed(const struct os_placement *wanted,
                               const struct os_placement *process);

/* Threads (thread.c). */

/* Starts a thread that blocks asynchronous signals, except SIGPROF. Thread-local variables come on
 * top of `stack_size`; 0 is the system's. Returns 0 or ROTA_ETHREAD. */
int rota__os_thread_start(uv_thread_t *thread, size_t stack_size, void (*main)(void *), void *arg);

/* Joins `thread` only if it has exited, thread-local destructors and all. */
bool rota__os_thread_try_join(uv_thread_t thread);

/* Names the calling thread; a long name is cut at a character boundary. */
void rota__os_thread_set_name(const char *name);
#define OS_THREAD_NAME_SIZE 16
void rota__os_thread_get_name(char name[OS_THREAD_NAME_SIZE]);

/* The calling thread's stack. Returns false if it cannot be found. Slow on the main thread, so
 * keep the answer. */
bool rota__os_thread_stack(uintptr_t *lowest, size_t *size);

/* Names a thread to the two calls below, which are safe after it has exited. */
struct os_thread_ref {
  int tid;
  clockid_t cpu_clock;
};
struct os_thread_ref rota__os_thread_self(void);
uint64_t rota__os_thread_cpu_time(struct os_thread_ref thread);   /* ns; 0 if it is gone */
bool rota__os_thread_in_kernel_wait(struct os_thread_ref thread); /* false if gone or unknown */

/* uv_sem_wait with a deadline on uv_hrtime's clock, which libuv lacks; UINT64_MAX is none.
 * Survives signals. Returns false on timeout. */
bool rota__os_sem_wait_until(uv_sem_t *semaphore, uint64_t deadline_ns);

/* Fences (fence.c). */

/* Has every thread of the process pass a full fence. */
void rota__os_fence_all_threads(void);
/* Whether that takes microseconds, as far as is known. Without the kernel's help it takes 10 ms. */
bool rota__os_fence_is_quick(void);

#endif
