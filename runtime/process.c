/* Starting and stopping the runtime, its list of schedulers, and the default one. */
#include "runtime/process.h"

#include "policy/settings.h"
#include "runtime/monitor.h"
#include "runtime/os/forks.h"
#include "runtime/scheduler.h"

#include <rota/stats.h>

#include <stdlib.h>

struct machine rota__machine;

/* Under `lock`, which no hot path takes. */
static struct {
  uv_mutex_t lock;
  uv_cond_t changed; /* a scheduler has ended, or there is a new default one */
  bool has_changed_cond;
  bool is_running;
  _Atomic size_t users; /* see rota__runtime_enter; lowering it needs no lock */
  struct list schedulers;
  int64_t next_id;
  rota_policy default_policy;
} runtime = {.lock = PTHREAD_MUTEX_INITIALIZER,
             .schedulers = {&runtime.schedulers, &runtime.schedulers}};

/* Written under the lock. It has a pinned count for as long as it is here. */
static _Atomic(rota_scheduler *) default_scheduler;

/* So that a debugger can call it in a statically linked program that never does. */
__attribute__((used)) static int (*const dump_for_debuggers)(FILE *) = rota_dump;

static void lock(void) {
  uv_mutex_lock(&runtime.lock);
}

static void unlock(void) {
  uv_mutex_unlock(&runtime.lock);
}

/* The parent's schedulers stay listed here, so that they do not look like leaks. */
static struct list inherited = {&inherited, &inherited};

static void reset_in_child(void) {
  while (!list_is_empty(&runtime.schedulers)) {
    struct list *link = runtime.schedulers.next;
    atomic_fetch_or(&container_of(link, rota_scheduler, runtime_link)->pool.state, POOL_FORKED);
    list_remove(link);
    list_append(&inherited, link);
  }
  atomic_store(&default_scheduler, NULL);
  runtime.has_changed_cond = runtime.is_running = false;
  runtime.users = 0;
  unlock();
}

AT_FORK(lock, unlock, reset_in_child)

/* Returns the count, and sets `bad` if ROTA_CPUS has a value that must be reported. */
static unsigned count_cpus(const char **bad) {
  const char *text = getenv("ROTA_CPUS"); /* NOLINT(concurrency-mt-unsafe) */
  if (text && *text) {
    unsigned cpus = 0;
    const char *end = text;
    for (; *end >= '0' && *end <= '9' && cpus <= ROTA_MAX_CPUS; end++)
      cpus = 10 * cpus + (unsigned)(*end - '0');
    if (!*end && cpus >= 1 && cpus <= ROTA_MAX_CPUS)
      return cpus;
    *bad = text;
  }
  return rota__os_cpu_count();
}

/* Call without the lock. */
static void report_bad_cpus(const char *text) {
  /* Once for each value in a row, since every call reads it until the runtime starts. */
  static _Atomic(const char *) reported;
  if (text && atomic_exchange(&reported, text) != text)
    rota__report(ROTA_EINVAL, "ignoring ROTA_CPUS=%.40s: it must be a number from 1 to %u", text,
                 ROTA_MAX_CPUS);
}

unsigned rota_cpu_count(void) {
  const char *bad = NULL;
  lock();
  unsigned cpus = runtime.is_running ? rota__machine.cpus : count_cpus(&bad);
  unlock();
  report_bad_cpus(bad);
  return cpus;
}

int rota__runtime_enter(void) {
  const char *bad = NULL;
  int error = 0;
  lock();
  if (!runtime.has_changed_cond && !(runtime.has_changed_cond = !uv_cond_init(&runtime.changed)))
    error = ROTA_ENOMEM;
  if (!error && !runtime.is_running) {
    rota__machine.cpus = count_cpus(&bad);
    rota__os_placement_of_process(&rota__machine.placement);
    error = rota__monitor_start();
    runtime.is_running = !error;
  }
  runtime.users += !error;
  unlock();
  report_bad_cpus(bad);
  rota__trace_start_from_environment();
  return error;
}

void rota__runtime_leave(void) {
  runtime.users--;
}

static void add_locked(rota_scheduler *scheduler) {
  scheduler->id = runtime.next_id++;
  list_append(&runtime.schedulers, &scheduler->runtime_link);
}

void rota__runtime_add(rota_scheduler *scheduler) {
  lock();
  add_locked(scheduler);
  unlock();
}

void rota__runtime_remove(rota_scheduler *scheduler) {
  lock();
  list_remove(&scheduler->runtime_link);
  rota__scheduler_unretain(scheduler);
  runtime.users--;
  uv_cond_broadcast(&runtime.changed);
  unlock();
}

bool rota__runtime_visit(void (*visit)(rota_scheduler *scheduler, void *arg), void *arg) {
  if (!rota__lock_for_dump(&runtime.lock))
    return false;
  for (struct list *link = runtime.schedulers.next; link != &runtime.schedulers; link = link->next)
    visit(container_of(link, rota_scheduler, runtime_link), arg);
  unlock();
  return true;
}

bool rota__is_default(const rota_scheduler *scheduler) {
  return scheduler && scheduler == atomic_load(&default_scheduler);
}

int rota__default_scheduler(rota_scheduler **out) {
  int error = rota__runtime_enter();
  if (error)
    return error;
  lock();
  rota_scheduler *scheduler = atomic_load(&default_scheduler);
  if (scheduler ||
      (error = rota__scheduler_make(&scheduler, &runtime.default_policy, COUNT_PINNED))) {
    runtime.users--;
  } else {
    add_locked(scheduler);
    atomic_store(&default_scheduler, scheduler);
    uv_cond_broadcast(&runtime.changed);
  }
  if (!error)
    scheduler_retain(*out = scheduler);
  unlock();
  return error;
}

int rota__default_schedule(rota_fn fn, void *arg) {
  struct job job = lightweight_job(fn, arg);
  int error;
  do {
    rota_scheduler *scheduler;
    if ((error = rota__default_scheduler(&scheduler)))
      return error;
    error = rota__group_submit(&scheduler->default_group.executor, &job, 0);
    rota__scheduler_unretain(scheduler);
  } while (error == ROTA_ECLOSED);
  return error;
}

int rota_default_policy_set(const rota_policy *policy) {
  int error = rota__policy_validate(policy);
  if (!error && policy && rota__policy_has_affinity(policy)) {
    struct os_placement process;
    struct os_placement placement;
    rota__os_placement_of_process(&process);
    error = rota__os_placement_for(&placement, policy, &process);
  }
  if (error)
    return error;
  lock();
  if (atomic_load(&default_scheduler))
    error = ROTA_EDEFAULT_EXISTS;
  else
    runtime.default_policy = policy ? *policy : (rota_policy){0};
  unlock();
  return error;
}

void rota_default_policy_reset(void) {
  lock();
  runtime.default_policy = (rota_policy){0};
  unlock();
}

/* Needs the lock. Returns false at the deadline. */
static bool await_change(uint64_t deadline) {
  uint64_t now = uv_hrtime();
  if (now >= deadline)
    return false;
  /* In steps, since libuv's sum of the time and a very long timeout overflows. */
  (void)uv_cond_timedwait(&runtime.changed, &runtime.lock,
                          earlier(deadline - now, MILLISECOND * 1000 * 3600));
  return true;
}

int rota_shutdown(uint64_t timeout_ms) {
  struct context *context = this_context();
  if (context->activation->home || context->attached_count > 0 || context->employer ||
      context->frame || rota__monitor_is_caller())
    return ROTA_EDEADLOCK;
  uint64_t deadline = deadline_after(timeout_ms);
  rota__context_drop_caches(context);
  int error = 0;
  lock();
  while (!error && !list_is_empty(&runtime.schedulers)) {
    rota_scheduler *dropped = atomic_exchange(&default_scheduler, NULL);
    if (dropped) {
      unlock();
      (void)rota__scheduler_count_down(dropped, COUNT_PINNED);
      lock();
    } else if (!await_change(deadline)) {
      error = ROTA_ETIMEDOUT;
    }
  }
  /* A deadline or a delay that is still pending keeps the monitor. */
  if (runtime.is_running && runtime.users == 0) {
    rota__monitor_stop();
    runtime.is_running = false;
  }
  unlock();
  rota__block_depot_clear();
  return error;
}
