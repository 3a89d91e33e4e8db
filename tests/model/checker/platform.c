/* The locks, threads and clock of checked code. These definitions come ahead of libuv's and of
 * those in runtime/os/. The machine has two CPUs, and its threads never seem asleep in the kernel,
 * so no injected worker can make up for a lost wake-up. */
#include "runtime/os/os.h"
#include "tests/model/checker/checker.h"

#include <errno.h>
#include <pthread.h>

struct lock {
  struct clock clock;
  unsigned count; /* a mutex's holders, a semaphore's value, or whether a `once` has run */
};

static void (*key_destructors[MAX_KEYS])(void *value);
static unsigned key_count;
static unsigned threads_to_refuse;
static uint64_t clock_read_ns; /* decides how long spins last, in this run */

void platform_reset(void) {
  static const uint64_t choices[] = {10000, 60000, 60000, 60000};
  clock_read_ns = choices[model_choose(4)];
  key_count = threads_to_refuse = 0;
}

uint64_t uv_hrtime(void) {
  pass_time(clock_read_ns);
  return now;
}

EXPORT(int, __wrap_sched_yield, (void)) {
  NOTE_SITE();
  model_yield();
  return 0;
}

static struct lock *lock_at(const void *address) {
  shadow_access(address, 1, ACCESS_ATOMIC | ACCESS_WRITE);
  return shadow_state(address, sizeof(struct lock));
}

int uv_mutex_init(uv_mutex_t *mutex) {
  NOTE_SITE();
  shadow_access(mutex, 1, ACCESS_WRITE);
  return 0;
}

void uv_mutex_destroy(uv_mutex_t *mutex) {
  NOTE_SITE();
  CHECK(lock_at(mutex)->count == 0);
  shadow_access(mutex, 1, ACCESS_WRITE);
}

static bool try_lock(const void *mutex) {
  switch_point();
  struct lock *lock = lock_at(mutex);
  trace(lock->count ? "busy" : "lock", mutex, 0);
  if (lock->count)
    return false;
  lock->count = 1;
  clock_merge(&running->clock, &lock->clock);
  return true;
}

static void take_lock(const void *mutex) {
  while (!try_lock(mutex))
    block_on(mutex, NO_DEADLINE);
}

static void unlock(const void *mutex) {
  struct lock *lock = lock_at(mutex);
  CHECK(lock->count == 1);
  lock->count = 0;
  release_into(&lock->clock);
  trace("unlock", mutex, 0);
  wake_all(mutex);
}

int uv_mutex_trylock(uv_mutex_t *mutex) {
  NOTE_SITE();
  return try_lock(mutex) ? 0 : UV_EBUSY;
}

void uv_mutex_lock(uv_mutex_t *mutex) {
  NOTE_SITE();
  take_lock(mutex);
}

void uv_mutex_unlock(uv_mutex_t *mutex) {
  NOTE_SITE();
  switch_point();
  unlock(mutex);
}

int uv_cond_init(uv_cond_t *cond) {
  (void)cond;
  return 0;
}

void uv_cond_broadcast(uv_cond_t *cond) {
  wake_all(cond);
}

int uv_cond_timedwait(uv_cond_t *cond, uv_mutex_t *mutex, uint64_t timeout) {
  NOTE_SITE();
  uint64_t deadline = now + timeout;
  unlock(mutex);
  block_on(cond, deadline);
  take_lock(mutex);
  return now >= deadline ? UV_ETIMEDOUT : 0;
}

void uv_once(uv_once_t *guard, void (*callback)(void)) {
  NOTE_SITE();
  take_lock(guard);
  if (lock_at((char *)guard + 1)->count++ == 0)
    callback();
  unlock(guard);
}

int uv_sem_init(uv_sem_t *semaphore, unsigned value) {
  NOTE_SITE();
  shadow_access(semaphore, 1, ACCESS_WRITE);
  lock_at(semaphore)->count = value;
  return 0;
}

void uv_sem_post(uv_sem_t *semaphore) {
  NOTE_SITE();
  switch_point();
  struct lock *lock = lock_at(semaphore);
  trace("post", semaphore, ++lock->count);
  release_into(&lock->clock);
  wake_all(semaphore);
}

static bool take_post(uv_sem_t *semaphore, uint64_t deadline) {
  switch_point();
  while (lock_at(semaphore)->count == 0 && now < deadline)
    block_on(semaphore, deadline);
  struct lock *lock = lock_at(semaphore);
  trace(lock->count ? "take post" : "time out", semaphore, lock->count);
  if (lock->count == 0)
    return false;
  lock->count--;
  clock_merge(&running->clock, &lock->clock);
  return true;
}

bool rota__os_sem_wait_until(uv_sem_t *semaphore, uint64_t deadline_ns) {
  NOTE_SITE();
  return take_post(semaphore, deadline_ns);
}

void uv_sem_wait(uv_sem_t *semaphore) {
  NOTE_SITE();
  take_post(semaphore, NO_DEADLINE);
}

int uv_sem_trywait(uv_sem_t *semaphore) {
  NOTE_SITE();
  return take_post(semaphore, 0) ? 0 : UV_EAGAIN;
}

void model_refuse_threads(unsigned count) {
  threads_to_refuse = count;
}

int rota__os_thread_start(uv_thread_t *thread, size_t stack_size, void (*main)(void *), void *arg) {
  (void)stack_size;
  NOTE_SITE();
  if (threads_to_refuse > 0) {
    threads_to_refuse--;
    return ROTA_ETHREAD;
  }
  *thread = model_spawn(main, arg);
  return 0;
}

uv_thread_t uv_thread_self(void) {
  return running->id;
}

int uv_thread_join(uv_thread_t *thread) {
  model_join((unsigned)*thread);
  return 0;
}

bool rota__os_thread_try_join(uv_thread_t thread) {
  NOTE_SITE();
  switch_point();
  return thread_has_exited((unsigned)thread) && uv_thread_join(&thread) == 0;
}

EXPORT(int, __wrap_pthread_key_create, (pthread_key_t * key, void (*destructor)(void *value))) {
  CHECK(key_count < MAX_KEYS);
  key_destructors[key_count] = destructor;
  *key = key_count++;
  return 0;
}

EXPORT(int, __wrap_pthread_setspecific, (pthread_key_t key, void *value)) {
  running->key_values[key] = value;
  return 0;
}

void run_key_destructors(void) {
  for (unsigned key = 0; key < key_count; key++)
    if (running->key_values[key])
      key_destructors[key](running->key_values[key]);
}

/* The argument is a module's number and an offset in its thread-local storage. */
EXPORT(void *, __wrap___tls_get_addr, (const size_t *variable)) {
  return space->tls[running->id] + variable[1];
}

/* Each thread has its own errno, at the end of that storage. Constructors have the real one. */
EXPORT(int *, __wrap___errno_location, (void)) {
  return running ? (int *)(space->tls[running->id] + TLS_SIZE) - 1 : &errno;
}

bool rota__os_thread_stack(uintptr_t *lowest, size_t *size) {
  *lowest = (uintptr_t)space->stacks[running->id];
  *size = STACK_SIZE;
  return true;
}

struct os_thread_ref rota__os_thread_self(void) {
  return (struct os_thread_ref){.tid = (int)running->id + 1};
}

uint64_t rota__os_thread_cpu_time(struct os_thread_ref thread) {
  (void)thread;
  return now;
}

bool rota__os_thread_in_kernel_wait(struct os_thread_ref thread) {
  (void)thread;
  return false;
}

void rota__os_fence_all_threads(void) {
  NOTE_SITE();
  switch_point();
  trace("fence", NULL, 0);
  fence_all_threads();
}

bool rota__os_fence_is_quick(void) {
  return true;
}

void rota__os_thread_set_name(const char *name) {
  (void)name;
}

unsigned rota__os_cpu_count(void) {
  return 2;
}

void rota__os_placement_of_process(struct os_placement *out) {
  *out = (struct os_placement){.affinity = {3}};
}

void rota__os_placement_of_caller(struct os_placement *out) {
  rota__os_placement_of_process(out);
}

bool rota__os_placement_apply(const struct os_placement *wanted) {
  (void)wanted;
  return true;
}
