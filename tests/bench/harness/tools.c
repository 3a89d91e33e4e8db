/* Time, memory, threads and statistics for the rows. */
#include "tests/bench/harness/harness.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

void bench_fail(const char *what) {
  (void)fprintf(stderr, "check failed: %s\n", what);
  _exit(EXIT_FAILURE);
}

uint64_t bench_now_ns(void) {
  return uv_hrtime();
}

double bench_ns_since(uint64_t start_ns, size_t parts) {
  return (double)(bench_now_ns() - start_ns) / (double)parts;
}

double bench_cpu_ns(pid_t process) {
  clockid_t clock;
  struct timespec used;
  bench_require(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &used) == 0,
                "a process's CPU time can be read");
  return (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
}

void bench_sleep_us(long microseconds) {
  struct timespec pause = {microseconds / 1000000, microseconds % 1000000 * 1000};
  nanosleep(&pause, NULL);
}

void bench_compute_ns(uint64_t nanoseconds) {
  uint64_t end = bench_now_ns() + nanoseconds;
  while (bench_now_ns() < end) {
  }
}

void bench_compute_steps(uint64_t steps) {
  for (uint64_t value = steps; steps > 0; steps--) {
    value = value * value + 1;
    __asm__ volatile("" : "+r"(value));
  }
}

static int compare_doubles(const void *a, const void *b) {
  double x = *(const double *)a;
  double y = *(const double *)b;
  return (x > y) - (x < y);
}

double bench_percentile(double *values, size_t count, double fraction) {
  qsort(values, count, sizeof *values, compare_doubles);
  double rank = fraction * (double)(count - 1);
  size_t below = (size_t)rank;
  size_t above = below + 1 < count ? below + 1 : below;
  return values[below] + (values[above] - values[below]) * (rank - (double)below);
}

uint64_t bench_hash(uint64_t seed) {
  for (int round = 0; round < 2; round++) {
    seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
    seed ^= seed >> 32;
  }
  return seed;
}

void *bench_array(size_t count, size_t size) {
  void *array =
      mmap(NULL, count * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  bench_require(array != MAP_FAILED, "there is memory for the input");
  /* Only a hint: without it, the largest rows spend most of their time on page faults. */
  madvise(array, count * size, MADV_HUGEPAGE);
  return array;
}

double bench_resident_bytes(void) {
  FILE *status = fopen("/proc/self/status", "r");
  bench_require(status != NULL, "/proc/self/status can be read");
  double kib = 0;
  for (char line[256]; fgets(line, sizeof line, status);)
    if (strstr(line, "VmRSS:") || strstr(line, "VmPTE:"))
      kib += strtod(strchr(line, ':') + 1, NULL);
  (void)fclose(status);
  return 1024 * kib;
}

void bench_allow_many_descriptors(void) {
  struct rlimit limit;
  bench_require(getrlimit(RLIMIT_NOFILE, &limit) == 0, "the limit on descriptors can be read");
  limit.rlim_cur = limit.rlim_max;
  bench_require(setrlimit(RLIMIT_NOFILE, &limit) == 0, "the limit on descriptors can be raised");
}

void bench_take_lowest_priority(void) {
  bench_require(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0,
                "a thread may take the lowest priority");
}

typedef struct {
  uv_thread_t thread;
  void (*fn)(size_t index);
  size_t index;
} helper;

static void run_helper(void *arg) {
  const helper *self = arg;
  self->fn(self->index);
}

void bench_on_threads(size_t count, void (*fn)(size_t index)) {
  helper *helpers = calloc(count, sizeof *helpers);
  bench_require(helpers != NULL, "there is memory for the threads");
  for (size_t i = 0; i < count; i++) {
    helpers[i] = (helper){.fn = fn, .index = i};
    bench_require(uv_thread_create(&helpers[i].thread, run_helper, &helpers[i]) == 0,
                  "a thread starts");
  }
  for (size_t i = 0; i < count; i++)
    uv_thread_join(&helpers[i].thread);
  free(helpers);
}
