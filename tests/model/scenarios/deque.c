/* An owner and two thieves. Every job is taken exactly once, with what was written before it. */
#include "groups/deque.h"
#include "runtime/os/lock.h"
#include "tests/model/scenarios/items.h"

static struct deque deque;
static unsigned thieves[2];

static bool is_foreign(const struct job *job) {
  return job->owner != &item_owner;
}

static void steal_some(void *arg) {
  (void)arg;
  if (model_choose(4) == 0)
    (void)rota__deque_may_have(&deque, is_foreign);
  for (unsigned tries = 1 + model_choose(4); tries > 0; tries--) {
    struct job jobs[DEQUE_BATCH];
    unsigned count = model_choose(4) ? rota__deque_steal(&deque, jobs, DEQUE_BATCH)
                                     : rota__deque_steal_for(&deque, &item_owner, jobs);
    for (unsigned i = 0; i < count; i++)
      item_job_use(&jobs[i]);
    if (count == 0)
      model_yield();
  }
}

static void push(unsigned count) {
  while (count-- > 0) {
    struct job job = item_job();
    CHECK(deque_push(&deque, &job));
  }
}

static bool pop(void) {
  struct job job;
  bool taken = rota__deque_pop(&deque, &job);
  if (taken)
    item_job_use(&job);
  return taken;
}

static void drain(void) {
  while (pop()) {
  }
}

/* The indices start just short of wrapping round. */
static void prepare(void) {
  rota__deque_init(&deque, &rota__system);
  uint32_t start = 0U - model_choose(6);
  store_relaxed(&deque.top, start);
  store_relaxed(&deque.bottom, start);
}

static void call_thieves(void) {
  for (unsigned i = 0; i < 2; i++)
    thieves[i] = model_spawn(steal_some, NULL);
}

static void begin(unsigned jobs) {
  prepare();
  push(jobs);
  call_thieves();
}

static void end(void) {
  drain();
  for (unsigned i = 0; i < 2; i++)
    model_join(thieves[i]);
  items_check_all_used();
  CHECK(deque_size(&deque) == 0);
  rota__deque_destroy(&deque);
}

SCENARIO(deque_last_jobs_go_to_one_taker, 3000) {
  begin(0);
  for (unsigned round = 0; round < 3; round++) {
    push(1 + model_choose(3));
    pop();
  }
  end();
}

SCENARIO(deque_batch_steal_never_overlaps_a_pop, 3000) {
  begin(DEQUE_BUILT_IN + 1);
  drain();
  push(model_choose(DEQUE_BUILT_IN + 2));
  end();
}

SCENARIO(deque_grows_and_trims_under_thieves, 1500) {
  begin(model_choose(DEQUE_BUILT_IN));
  for (unsigned round = 0; round < 2; round++) {
    push(DEQUE_BUILT_IN + model_choose(2 * DEQUE_BUILT_IN));
    drain();
    rota__deque_trim(&deque);
  }
  end();
}

static void extract(uint32_t depth) {
  uint32_t index = deque_bottom(&deque) - 1 - depth;
  struct job job = deque_cell_read(deque_cell_at(&deque, index));
  if (job.owner && rota__deque_extract(&deque, index))
    item_job_use(&job);
}

SCENARIO(deque_buried_job_is_extracted_or_stolen, 3000) {
  begin(model_choose(3));
  for (unsigned round = 0; round < 3; round++) {
    push(1 + model_choose(3));
    extract(model_choose(3));
  }
  end();
}

/* The thieves come when the ring is about to fill up with holes. */
SCENARIO(deque_is_packed_under_thieves, 1500) {
  prepare();
  push(2 + model_choose(2));
  while (deque_owner_size(&deque) < 2 * DEQUE_BUILT_IN) {
    push(1);
    extract(1);
  }
  call_thieves();
  push(1 + model_choose(4));
  end();
}
