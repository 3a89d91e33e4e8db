/* Rows of many tasks that wait. Each figure is the milliseconds from starting the first task to the
 * end of the last; making the channels is not timed.
 *
 * The tasks are written once, over the channels, mutex and event of peer.h. Each returns a number,
 * and the row knows what those must add up to. Go and Tokio have their own copies of this file.
 */
#include "tests/bench/harness/harness.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { YIELD_EVERY = 16, NAP_MS = 2, HEAVY_FACTOR = 20, END_OF_NUMBERS = 0 };

typedef struct {
  uint64_t (*task)(size_t index);
  size_t tasks;
  size_t started_by_others; /* The last so many tasks, each by the one before it. */
  size_t channels;
  uint64_t total; /* Of the tasks' results. */
} workload;

/* Set by the main thread before it starts the tasks that read them. */
static workload current;
static size_t size;
static size_t rounds;
static size_t last_prime;
static size_t heavy_every;
static size_t heavy_below;
static void **channels;
static uint64_t *results; /* Each task writes its own. */

static struct {
  alignas(BENCH_CACHE_LINE) uint64_t locked_count; /* Protected by the mutex under test. */
  _Atomic size_t arrivals;
  double bytes_at_peak; /* Written by the last task to arrive. */
} shared;

void bench_waiting_task(size_t index) {
  results[index] = current.task(index);
}

static double run(workload work) {
  current = work;
  shared.locked_count = 0;
  atomic_store(&shared.arrivals, 0);
  results = calloc(work.tasks, sizeof *results);
  channels = calloc(work.channels + 1, sizeof *channels);
  bench_require(results && channels, "there is memory for the tasks");
  for (size_t i = 0; i < work.channels; i++)
    channels[i] = peer_channel_create();

  uint64_t start = bench_now_ns();
  peer_run_tasks(work.tasks - work.started_by_others, work.tasks);
  double ms = bench_ns_since(start, 1000000);

  uint64_t total = 0;
  for (size_t i = 0; i < work.tasks; i++)
    total += results[i];
  bench_require(total == work.total, "the tasks' results add up");
  for (size_t i = 0; i < work.channels; i++)
    peer_channel_destroy(channels[i]);
  free(channels);
  free(results);
  return ms;
}

static void set_size(size_t count) {
  size = count;
  rounds = bench_positive_param("rounds", 1);
}

static uint64_t sum_below(uint64_t count) {
  return count * (count - 1) / 2;
}

/* The message is the number of hops that it has made. */
static uint64_t pass_on(size_t index) {
  void *in = channels[index];
  void *out = channels[(index + 1) % size];
  uint64_t sum = 0;
  for (size_t hop = index; hop < size * rounds; hop += size) {
    bench_require(hop == 0 || peer_receive(in) == hop, "the message goes round in order");
    if (hop + 1 < size * rounds)
      peer_send(out, hop + 1);
    sum += hop;
  }
  return sum;
}

static double ring(size_t count) {
  return run((workload){pass_on, count, .channels = count, .total = sum_below(count * rounds)});
}

/* An even task asks, and its neighbour answers with one more. */
static uint64_t ask_or_answer(size_t index) {
  void *in = channels[index];
  void *out = channels[index ^ 1];
  uint64_t value = 0;
  for (size_t round = 0; round < rounds; round++) {
    if (index % 2 == 0) {
      peer_send(out, value);
      value = peer_receive(in);
    } else {
      peer_send(out, peer_receive(in) + 1);
    }
  }
  return value;
}

static double pairs(size_t count) {
  return run((workload){ask_or_answer, 2 * count, .channels = 2 * count, .total = count * rounds});
}

/* Task 0 counts up. Each other keeps the first number that reaches it, which is a prime, and passes
 * on those that are not its multiples. */
static uint64_t count_or_filter(size_t index) {
  uint64_t prime = index == 0 ? 0 : peer_receive(channels[index - 1]);
  if (current.started_by_others && index < size)
    peer_start_task(index + 1);
  if (index == 0) {
    for (size_t number = 2; number <= last_prime; number++)
      peer_send(channels[0], number);
  } else {
    for (size_t number; (number = peer_receive(channels[index - 1])) != END_OF_NUMBERS;)
      if (number % prime != 0)
        peer_send(channels[index], number);
  }
  if (index < size)
    peer_send(channels[index], END_OF_NUMBERS);
  return prime;
}

static bool is_prime(size_t number) {
  for (size_t divisor = 2; divisor * divisor <= number; divisor++)
    if (number % divisor == 0)
      return false;
  return true;
}

static double sieve(size_t count) {
  uint64_t total = 0;
  last_prime = 1;
  for (size_t found = 0; found < count;)
    if (is_prime(++last_prime)) {
      total += last_prime;
      found++;
    }
  size_t grown = bench_param("at_once", 0) ? 0 : count;
  return run((workload){count_or_filter, count + 1, grown, count, total});
}

static uint64_t keep_yielding(size_t index) {
  for (size_t round = 0; round < rounds; round++)
    peer_yield();
  return index + 1;
}

static double yield(size_t count) {
  return run((workload){keep_yielding, count, .total = sum_below(count + 1)});
}

static uint64_t count_under_lock(size_t index) {
  (void)index;
  uint64_t sum = 0;
  for (size_t round = 1; round <= rounds; round++) {
    peer_lock();
    uint64_t seen = shared.locked_count;
    if (round % YIELD_EVERY == 0)
      peer_yield();
    shared.locked_count = seen + 1;
    peer_unlock();
    sum += seen;
  }
  return sum;
}

static double mutex(size_t count) {
  return run((workload){count_under_lock, count, .total = sum_below(count * rounds)});
}

static uint64_t keep_napping(size_t index) {
  uint64_t start = bench_now_ns();
  for (size_t round = 0; round < rounds; round++)
    peer_sleep_ms(NAP_MS);
  bench_require(bench_ns_since(start, rounds) >= NAP_MS * 1e6, "the naps are long enough");
  return index + 1;
}

static double naps(size_t count) {
  return run((workload){keep_napping, count, .total = sum_below(count + 1)});
}

/* The last to arrive sets the event, so all of the tasks are alive at once. */
static uint64_t meet(size_t index) {
  if (atomic_fetch_add(&shared.arrivals, 1) + 1 == size) {
    shared.bytes_at_peak = bench_resident_bytes();
    peer_event_set();
  }
  peer_event_wait();
  bench_require(atomic_load(&shared.arrivals) == size, "no wait ends before the event is set");
  return index + 1;
}

static double run_meeting(uint64_t (*task)(size_t index)) {
  peer_event_reset();
  return run((workload){task, size, .total = sum_below(size + 1)});
}

static double park(size_t count) {
  (void)count;
  return run_meeting(meet);
}

/* The figure is bytes for each waiting task. Later trials would reuse the first one's memory. */
static double parked_bytes(size_t count) {
  double before = bench_resident_bytes();
  run_meeting(meet);
  return (shared.bytes_at_peak - before) / (double)count;
}

static uint64_t meet_and_compute(size_t index) {
  uint64_t result = meet(index);
  bool is_heavy = index % heavy_every == 0 && index < heavy_below;
  bench_compute_steps(is_heavy ? HEAVY_FACTOR * rounds : rounds);
  return result;
}

static double unequal(size_t count) {
  heavy_every = bench_positive_param("heavy_every", 1);
  heavy_below = bench_positive_param("heavy_below", (long)count);
  return run_meeting(meet_and_compute);
}

static uint64_t send_numbers(size_t first, size_t count) {
  for (size_t i = 0; i < count; i++)
    peer_send(channels[0], first + i);
  return 0;
}

static uint64_t add_numbers(size_t count) {
  uint64_t sum = 0;
  for (size_t i = 0; i < count; i++)
    sum += peer_receive(channels[0]);
  return sum;
}

static uint64_t many_send(size_t index) {
  return index < size ? send_numbers(index * rounds, rounds) : add_numbers(size * rounds);
}

static double fan_in(size_t count) {
  return run((workload){many_send, count + 1, .channels = 1, .total = sum_below(count * rounds)});
}

static uint64_t many_add(size_t index) {
  return index < size ? add_numbers(rounds) : send_numbers(0, size * rounds);
}

static double fan_out(size_t count) {
  return run((workload){many_add, count + 1, .channels = 1, .total = sum_below(count * rounds)});
}

const bench_row bench_wait_rows[] = {
    {"ring", NEEDS(peer_run_tasks), set_size, ring},
    {"pairs", NEEDS(peer_run_tasks), set_size, pairs},
    {"sieve", NEEDS(peer_run_tasks), set_size, sieve},
    {"yield", NEEDS(peer_run_tasks), set_size, yield},
    {"mutex", NEEDS(peer_run_tasks), set_size, mutex},
    {"naps", NEEDS(peer_run_tasks), set_size, naps},
    {"park", NEEDS(peer_event_wait), set_size, park},
    {"parked-bytes", NEEDS(peer_event_wait), set_size, parked_bytes},
    {"unequal", NEEDS(peer_event_wait), set_size, unequal},
    {"fan-in", NEEDS(peer_run_tasks), set_size, fan_in},
    {"fan-out", NEEDS(peer_run_tasks), set_size, fan_out},
    {0},
};
