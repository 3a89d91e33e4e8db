/* Rows that only Rota has: its memory, its cost at scale, and how schedulers share the CPUs. */
#include "tests/bench/rota/common.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

enum { SETTLE_US = 200000, BUSY_TASK_STEPS = 50000, BUSY_TASKS_FOR_EACH_THREAD = 4 };

/* Fields of /proc/self/statm. */
typedef enum { RESIDENT = 1, MAPPED_DATA = 5 } memory_kind;

/* Memory that was freed to malloc does not count. */
static double memory_bytes(memory_kind kind) {
  malloc_trim(0);
  char line[128];
  FILE *file = fopen("/proc/self/statm", "r");
  bench_require(file && fgets(line, sizeof line, file), "/proc/self/statm can be read");
  (void)fclose(file);
  double pages = 0;
  char *rest = line;
  for (unsigned field = 0; field <= kind; field++)
    pages = strtod(rest, &rest);
  return pages * (double)sysconf(_SC_PAGESIZE);
}

static void hold_slot(void *gate) {
  uv_sem_wait(gate);
}

typedef struct {
  double at_peak;
  double afterwards;
} burst_bytes;

/* Queues `count` tasks behind one that holds the only slot, then lets them run. */
static burst_bytes burst(size_t count) {
  uv_sem_t gate;
  bench_require(uv_sem_init(&gate, 0) == 0, "a semaphore is made");
  rota_scheduler *scheduler = new_scheduler(&(rota_policy){.max_concurrency = 1});
  ok(rota_scheduler_schedule(scheduler, hold_slot, &gate));
  double before = memory_bytes(RESIDENT);
  for (size_t id = 0; id < count; id++)
    ok(rota_scheduler_schedule(scheduler, bench_tiny_task, bench_arg(id)));
  burst_bytes bytes = {.at_peak = memory_bytes(RESIDENT) - before};
  bench_check(0, 1); /* None has run, so all were in the queue. */
  uv_sem_post(&gate);
  bench_await(count);
  bench_check(count, 1);
  bench_sleep_us(SETTLE_US);
  bytes.afterwards = memory_bytes(RESIDENT) - before;
  end_scheduler(scheduler);
  uv_sem_destroy(&gate);
  return bytes;
}

static double queued_bytes(size_t count) {
  return burst(count).at_peak / (double)count;
}

/* The percentage of a burst's memory that the living scheduler still holds afterwards. */
static double kept_after_burst(size_t count) {
  burst_bytes bytes = burst(count);
  return bytes.afterwards > 0 ? 100 * bytes.afterwards / bytes.at_peak : 0;
}

/* Counts untouched memory too. */
static double idle_scheduler_bytes(size_t count) {
  rota_scheduler **schedulers = bench_array(count, sizeof *schedulers);
  double before = memory_bytes(MAPPED_DATA);
  for (size_t i = 0; i < count; i++)
    schedulers[i] = new_scheduler(NULL);
  return (memory_bytes(MAPPED_DATA) - before) / (double)count;
}

/* Made once, by the main thread. */
static rota_executor **executors;
static size_t executor_count;

static rota_executor *new_group_executor(void) {
  rota_group *group;
  ok(rota_current_create_group(&group, NULL));
  return rota_group_executor(group);
}

static void wait_for_ever(void *never) {
  bench_tiny(0);
  ok(rota_event_wait(never, ROTA_FOREVER));
}

/* The tasks go round `groups` groups or `schedulers` schedulers. Beside them are `blocked` tasks
 * that wait, `idle_groups` groups that have run one task, and `bystanders` schedulers that have run
 * one and still have its thread. */
static void prepare_crowd(size_t count) {
  (void)count;
  if (executors)
    return;
  long schedulers = bench_param("schedulers", 0);
  executor_count = (size_t)(schedulers ? schedulers : bench_param("groups", 1));
  executors = bench_array(executor_count, sizeof *executors);
  for (size_t i = 0; i < executor_count; i++)
    executors[i] = schedulers ? rota_scheduler_executor(new_scheduler(NULL)) : new_group_executor();

  size_t blocked = (size_t)bench_param("blocked", 0);
  rota_event *never = new_event();
  for (size_t i = 0; i < blocked; i++)
    ok(rota_current_schedule(wait_for_ever, never));
  bench_await(blocked);
  bench_check(1, blocked);

  size_t idle_groups = (size_t)bench_param("idle_groups", 0);
  for (size_t id = 0; id < idle_groups; id++)
    ok(rota_executor_schedule(new_group_executor(), bench_tiny_task, bench_arg(id), 0));
  bench_await(idle_groups);
  bench_check(idle_groups, 1);

  size_t bystanders = (size_t)bench_param("bystanders", 0);
  for (size_t id = 0; id < bystanders; id++)
    ok(rota_scheduler_schedule(new_scheduler(NULL), bench_tiny_task, bench_arg(id)));
  bench_await(bystanders);
  bench_check(bystanders, 1);
}

static void queue_in_turn(size_t count) {
  for (size_t id = 0; id < count; id++)
    ok(rota_executor_schedule(executors[id % executor_count], bench_tiny_task, bench_arg(id), 0));
}

static double crowd(size_t count) {
  return bench_time_queued(queue_in_turn, count);
}

/* A scheduler whose tasks, of some tens of microseconds each, queue their own successors. */
typedef struct {
  rota_scheduler *scheduler;
  _Atomic bool stop;
  _Atomic uint64_t finished;
} busy_scheduler;

static void busy_task(void *arg) {
  busy_scheduler *busy = arg;
  bench_compute_steps(BUSY_TASK_STEPS);
  if (atomic_load(&busy->stop))
    return;
  atomic_fetch_add(&busy->finished, 1);
  ok(rota_current_schedule(busy_task, busy));
}

/* Keeps `count` schedulers saturated for `ms`. The last has `last_priority`. Returns the
 * nanoseconds for each finished task, and stores the last scheduler's part of those tasks. */
static double saturate(size_t count, rota_priority last_priority, size_t ms, double *last_part) {
  busy_scheduler *all = bench_array(count, sizeof *all);
  uint64_t start = bench_now_ns();
  for (size_t i = 0; i < count; i++) {
    rota_policy policy = {.priority = i + 1 == count ? last_priority : ROTA_PRIORITY_NORMAL};
    all[i].scheduler = new_scheduler(&policy);
    for (unsigned task = 0; task < BUSY_TASKS_FOR_EACH_THREAD * bench_threads(); task++)
      ok(rota_scheduler_schedule(all[i].scheduler, busy_task, &all[i]));
  }
  bench_sleep_us((long)ms * 1000);
  for (size_t i = 0; i < count; i++)
    atomic_store(&all[i].stop, true);
  double ns = bench_ns_since(start, 1);
  double total = 0;
  for (size_t i = 0; i < count; i++) {
    end_scheduler(all[i].scheduler);
    bench_require(all[i].finished > 0, "every scheduler makes progress");
    total += (double)all[i].finished;
  }
  *last_part = (double)all[count - 1].finished / total;
  return ns / total;
}

static double busy_schedulers(size_t ms) {
  double unused;
  return saturate((size_t)bench_param("schedulers", 1), ROTA_PRIORITY_NORMAL, ms, &unused);
}

/* The percentage of the work that a scheduler gets beside a normal one. */
static double share(size_t ms) {
  double part;
  saturate(2, (rota_priority)bench_param("priority", ROTA_PRIORITY_LOW), ms, &part);
  return 100 * part;
}

const bench_row peer_limit_rows[] = {
    {"queued-bytes", NEEDS(peer_start), NULL, queued_bytes},
    {"kept-after-burst", NEEDS(peer_start), NULL, kept_after_burst},
    {"idle-scheduler-bytes", NEEDS(peer_start), NULL, idle_scheduler_bytes},
    {"crowd", NEEDS(peer_start), prepare_crowd, crowd},
    {"busy-schedulers", NEEDS(peer_start), NULL, busy_schedulers},
    {"share", NEEDS(peer_start), NULL, share},
    {0},
};
