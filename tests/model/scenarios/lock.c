/* The library's lock, and the registry that is built on its requests. */
#include "runtime/context/registry.h"
#include "tests/model/scenarios/stage.h"

#include <stdlib.h>

enum { THREADS = 3 };

static void run_on_each_thread(void (*main)(void *number)) {
  static unsigned numbers[THREADS] = {0, 1, 2};
  unsigned threads[THREADS];
  for (unsigned i = 0; i < THREADS; i++)
    threads[i] = model_spawn(main, &numbers[i]);
  for (unsigned i = 0; i < THREADS; i++)
    model_join(threads[i]);
}

static struct shared {
  struct lock lock;
  unsigned visits_left;
} * shared;

static void visit_twice(void *number) {
  (void)number;
  for (unsigned i = 0; i < 2; i++) {
    if (model_choose(4) || !try_lock(&shared->lock))
      lock(&shared->lock);
    bool is_last = --shared->visits_left == 0;
    stage_dawdle();
    unlock(&shared->lock);
    if (is_last)
      free(shared);
  }
}

SCENARIO(lock_excludes_wakes_each_sleeper_and_may_be_freed_at_once, 1500) {
  CHECK(shared = calloc(1, sizeof *shared));
  shared->visits_left = 2 * THREADS;
  run_on_each_thread(visit_twice);
}

static struct lock job_lock;
static _Atomic unsigned asked[THREADS]; /* relaxed: only the lock orders these */
static unsigned served[THREADS];

static void ask_for_the_job(void *number) {
  for (unsigned times = 1 + model_choose(2); times > 0; times--) {
    atomic_fetch_add_explicit(&asked[*(unsigned *)number], 1, memory_order_relaxed);
    if (model_choose(3) == 0)
      lock(&job_lock);
    else if (!lock_or_request(&job_lock))
      continue;
    do {
      for (unsigned i = 0; i < THREADS; i++)
        served[i] = load_relaxed(&asked[i]);
      stage_dawdle();
    } while (!unlock_unless_requested(&job_lock));
  }
}

SCENARIO(lock_holder_does_the_job_for_each_request, 2000) {
  run_on_each_thread(ask_for_the_job);
  for (unsigned i = 0; i < THREADS; i++)
    CHECK(served[i] == load_relaxed(&asked[i]));
}

struct member {
  struct registry_entry entry; /* first, so that it can be freed */
  bool is_whole;
};

static void free_member(struct registry_entry *entry) {
  free(entry);
}

static struct registry registry = {.release = free_member};

static bool is_listed(const struct member *wanted) {
  bool is_found = false;
  unsigned shift = registry_begin_read(&registry);
  REGISTRY_FOR_EACH(entry, &registry) {
    stage_dawdle();
    const struct member *member = container_of(entry, struct member, entry);
    CHECK(member->is_whole);
    is_found |= member == wanted;
  }
  rota__registry_end_read(&registry, shift);
  return is_found;
}

static void join_and_leave(void *number) {
  (void)number;
  struct member *members[2];
  for (size_t i = 0; i < 2; i++) {
    CHECK(members[i] = malloc(sizeof *members[i]));
    members[i]->is_whole = true;
    rota__registry_join(&registry, &members[i]->entry);
  }
  for (size_t i = 0, first = model_choose(2); i < 2; i++) {
    CHECK(model_choose(2) || is_listed(members[i ^ first]));
    rota__registry_leave(&registry, &members[i ^ first]->entry);
  }
}

SCENARIO(lock_of_a_registry_delays_no_join_and_loses_no_leave, 1500) {
  run_on_each_thread(join_and_leave);
  CHECK(!load_relaxed(&registry.newest) && load_relaxed(&registry.unreleased) == 0);
}

static void read_once(void *arg) {
  CHECK(!is_listed(arg));
}

/* Nobody comes later to clear up. */
SCENARIO(lock_of_a_registry_leaves_the_last_release_to_its_reader, 500) {
  struct member *member = malloc(sizeof *member);
  CHECK(member);
  member->is_whole = true;
  rota__registry_join(&registry, &member->entry);
  unsigned reader = model_spawn(read_once, NULL);
  rota__registry_leave(&registry, &member->entry);
  model_join(reader);
}
