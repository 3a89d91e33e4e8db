/* No pool at all: what threads get that sleep on a semaphore, or for a round trip spin on a flag.
 */
#include "tests/bench/harness/peer.h"

#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <uv.h>

static uv_sem_t background_tasks;
static uv_sem_t probes;
static uv_sem_t turn_of[2];
static size_t turns;

/* The next probe to run. Reset by the main thread while the prober is asleep. */
static size_t next_probe;

const char *peer_version(void) {
  return "";
}

static void run_background(void *unused) {
  (void)unused;
  bench_take_lowest_priority();
  for (;;) {
    uv_sem_wait(&background_tasks);
    bench_background();
  }
}

static void run_probes(void *unused) {
  (void)unused;
  for (;;) {
    uv_sem_wait(&probes);
    bench_probe(next_probe++);
  }
}

void peer_start(void) {
  uv_sem_t *semaphores[] = {&background_tasks, &probes, &turn_of[0], &turn_of[1]};
  for (size_t i = 0; i < sizeof semaphores / sizeof semaphores[0]; i++)
    bench_require(uv_sem_init(semaphores[i], 0) == 0, "a semaphore is made");
  for (unsigned i = 0; i <= bench_threads(); i++) {
    uv_thread_t thread;
    bench_require(uv_thread_create(&thread, i == 0 ? run_probes : run_background, NULL) == 0,
                  "a thread starts");
  }
}

void peer_background(void) {
  uv_sem_post(&background_tasks);
}

void peer_urgent(size_t id) {
  if (id == 0)
    next_probe = 0;
  uv_sem_post(&probes);
}

static void take_turns(size_t side) {
  for (size_t id = side; id < turns; id += 2) {
    uv_sem_wait(&turn_of[side]);
    bench_ordered(id);
    uv_sem_post(&turn_of[1 - side]);
  }
}

void peer_hand_off_event(size_t count) {
  turns = count;
  uv_sem_post(&turn_of[0]);
  bench_on_threads(2, take_turns);
  uv_sem_wait(&turn_of[0]);
}

/* A channel of one item between two threads needs no more than those semaphores. */
void peer_hand_off_channel(size_t count) {
  peer_hand_off_event(count);
}

/* How many requests have been made, and how many answered. */
static struct { alignas(BENCH_CACHE_LINE) _Atomic size_t count; } requests, answers;

static void spin_until_past(const _Atomic size_t *count, size_t id) {
  while (atomic_load(count) <= id)
    if (bench_threads() == 1)
      sched_yield();
}

static void ask_or_answer(size_t side) {
  for (size_t id = 0; id < turns; id++) {
    if (side == 0) {
      atomic_store(&requests.count, id + 1);
      spin_until_past(&answers.count, id);
    } else {
      spin_until_past(&requests.count, id);
      bench_tiny(id);
      atomic_store(&answers.count, id + 1);
    }
  }
}

void peer_round_trip(size_t count) {
  turns = count;
  atomic_store(&requests.count, 0);
  atomic_store(&answers.count, 0);
  bench_on_threads(2, ask_or_answer);
}
