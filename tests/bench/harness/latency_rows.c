/* Rows about how a pool behaves over time: under load, when blocked, and with little to do. */
#include "tests/bench/harness/harness.h"

#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
  BACKGROUND_NS = 2000000,
  BACKGROUND_TASKS_FOR_EACH_THREAD = 4,
  BACKGROUND_HEAD_START_US = 20000,
  SETTLE_US = 300000
};

static _Atomic bool background_wanted;
static _Atomic size_t background_live;
static _Atomic size_t background_runs;

/* A probe's entry holds the time when it was sent, until the probe replaces that by its wait. */
static double *probe_ns;

static long sleeper_us;

void bench_background(void) {
  if (!atomic_load(&background_wanted)) {
    atomic_fetch_sub(&background_live, 1);
    return;
  }
  bench_compute_ns(BACKGROUND_NS);
  atomic_fetch_add(&background_runs, 1);
  peer_background();
}

void bench_start_background(void) {
  size_t background_tasks = (size_t)BACKGROUND_TASKS_FOR_EACH_THREAD * bench_threads();
  atomic_store(&background_wanted, true);
  atomic_store(&background_live, background_tasks);
  atomic_store(&background_runs, 0);
  for (size_t i = 0; i < background_tasks; i++)
    peer_background();
  bench_sleep_us(BACKGROUND_HEAD_START_US);
}

void bench_end_background(size_t ms) {
  /* A millisecond is worth half a background task on each CPU. Demand a tenth of that. */
  bench_require(atomic_load(&background_runs) >= ms * bench_threads() / 20,
                "the background work runs meanwhile (is the machine busy?)");
  atomic_store(&background_wanted, false);
  while (atomic_load(&background_live) > 0)
    bench_sleep_us(1000);
}

void bench_probe(size_t id) {
  probe_ns[id] = (double)bench_now_ns() - probe_ns[id];
  bench_tiny(id);
}

static void prepare_urgent(size_t probes) {
  bench_require(geteuid() != 0, "this row must not run as root, who may raise priorities");
  probe_ns = bench_array(probes, sizeof *probe_ns);
}

/* The 99th percentile of the probes' waits, in nanoseconds. Probes go out about once a millisecond,
 * at uneven times, whether or not earlier ones have started: a long stall delays many. */
static double urgent(size_t probes) {
  bench_start_background();
  for (size_t id = 0; id < probes; id++) {
    bench_sleep_us(500 + (long)(bench_hash(id) % 1000));
    probe_ns[id] = (double)bench_now_ns();
    peer_urgent(id);
  }
  bench_end_background(probes);
  bench_await(probes);
  bench_check(probes, 1);
  return bench_percentile(probe_ns, probes, 0.99);
}

void bench_sleeper(size_t id) {
  bench_sleep_us(sleeper_us);
  bench_tiny(id);
}

/* Milliseconds until all have finished. */
static double blocked(size_t count) {
  sleeper_us = bench_param("sleep_us", 200000);
  return bench_time_queued(peer_blocked, count) * (double)count / 1e6;
}

static void queue_slowly(size_t count) {
  for (size_t id = 0; id < count; id++) {
    peer_submit(id, id + 1);
    bench_sleep_us(1000);
  }
}

/* The process's CPU time, the submitter's included, as a percentage of one CPU. */
static double trickle(size_t count) {
  double before = bench_cpu_ns(0);
  double wall_ns = bench_time_queued(queue_slowly, count) * (double)count;
  return 100 * (bench_cpu_ns(0) - before) / wall_ns;
}

static long switches(int who) {
  struct rusage usage;
  getrusage(who, &usage);
  return usage.ru_nvcsw + usage.ru_nivcsw;
}

static long switches_of_other_threads(void) {
  long own;
  long all;
  do { /* Again, if this thread was preempted between the two readings. */
    own = switches(RUSAGE_THREAD);
    all = switches(RUSAGE_SELF);
  } while (own != switches(RUSAGE_THREAD));
  return all - own;
}

/* How often the pool's threads wake in `ms` milliseconds, some time after its last task. */
static double idle(size_t ms) {
  bench_time_queued(queue_slowly, 10);
  bench_sleep_us(SETTLE_US);
  long before = switches_of_other_threads();
  bench_sleep_us((long)ms * 1000);
  return (double)(switches_of_other_threads() - before);
}

const bench_row bench_latency_rows[] = {
    {"urgent", NEEDS(peer_urgent), prepare_urgent, urgent},
    {"blocked", NEEDS(peer_blocked), NULL, blocked},
    {"trickle", NEEDS(peer_submit), NULL, trickle},
    {"idle", NEEDS(peer_submit), NULL, idle},
    {0},
};
