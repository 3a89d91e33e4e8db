/* Rows of locks that nobody else wants. Each figure is nanoseconds for each use. */
#include "tests/bench/harness/harness.h"

static double time_uses(void (*use)(size_t count), size_t count) {
  uint64_t start = bench_now_ns();
  peer_on_worker(use, count);
  return bench_ns_since(start, count);
}

static double read_lock(size_t count) {
  return time_uses(peer_read_lock, count);
}

static double write_lock(size_t count) {
  return time_uses(peer_write_lock, count);
}

static double semaphore(size_t count) {
  return time_uses(peer_semaphore, count);
}

static double condition(size_t count) {
  return time_uses(peer_condition, count);
}

const bench_row bench_lock_rows[] = {
    {"read-lock", NEEDS(peer_read_lock), NULL, read_lock},
    {"write-lock", NEEDS(peer_write_lock), NULL, write_lock},
    {"semaphore", NEEDS(peer_semaphore), NULL, semaphore},
    {"condition", NEEDS(peer_condition), NULL, condition},
    {0},
};
