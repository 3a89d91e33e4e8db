/* The deque, with one thread playing both owner and thief. Each test starts a few pushes before
 * the indices wrap around. */
#include "tests/groups/queues.h"

#include <string.h>

enum { PUSHES_BEFORE_WRAP = 3, BURST = 100000 };

static struct deque deque;

static int setup_deque(void **state) {
  init_deque_near_wrap(&deque, PUSHES_BEFORE_WRAP);
  return setup_queues(state);
}

static int teardown_deque(void **state) {
  rota__deque_destroy(&deque);
  return teardown_queues(state);
}

/* Pushes jobs 0 to `count` - 1 and returns the index of the first. */
static uint32_t fill(size_t count) {
  uint32_t first = deque_bottom(&deque);
  for (size_t i = 0; i < count; i++)
    assert_true(push_to_deque(&deque, i));
  return first;
}

/* Pops jobs `count` - 1 down to 0, which must be all that there is. */
static void drain(size_t count) {
  while (count-- > 0)
    assert_int_equal(pop_from_deque(&deque), count);
  assert_int_equal(pop_from_deque(&deque), NO_JOB);
}

/* Steals as many as it can at once, which must count up from `first`. */
static unsigned steal_batch(size_t first, unsigned most) {
  struct job jobs[DEQUE_BATCH];
  unsigned count = rota__deque_steal(&deque, jobs, most);
  for (unsigned i = 0; i < count; i++)
    assert_int_equal(number_of(&jobs[i]), first + i);
  return count;
}

static void empty_deque_gives_nothing_and_stays_usable(void **state) {
  (void)state;
  struct job job = numbered_job(0);
  for (int round = 0; round < 2 * PUSHES_BEFORE_WRAP; round++) {
    assert_int_equal(pop_from_deque(&deque), NO_JOB);
    assert_int_equal(steal_from_deque(&deque), NO_JOB);
    assert_false(deque_pop_for(&deque, numbered_job(0).owner, &job));
    assert_false(rota__deque_steal_for(&deque, numbered_job(0).owner, &job));
    assert_false(rota__deque_extract(&deque, deque_bottom(&deque) - 1));
    assert_int_equal(deque_owner_size(&deque), 0);
    fill(1);
    drain(1);
  }
}

static void owner_takes_the_newest_and_a_thief_the_oldest(void **state) {
  (void)state;
  fill(8);
  for (size_t i = 0; i < 4; i++) {
    assert_int_equal(deque_size(&deque), 8 - 2 * i);
    assert_int_equal(pop_from_deque(&deque), 7 - i);
    assert_int_equal(steal_from_deque(&deque), i);
  }
  assert_int_equal(deque_size(&deque), 0);
}

static void reclaim_fails_only_for_a_stolen_job(void **state) {
  (void)state;
  uint32_t first = fill(2);
  assert_int_equal(steal_from_deque(&deque), 0);
  assert_false(deque_holds(&deque, first));
  assert_true(deque_holds(&deque, first + 1));
  assert_false(deque_holds(&deque, first + 2));
  assert_true(deque_reclaim(&deque, first + 1));
  assert_int_equal(steal_from_deque(&deque), NO_JOB);

  first = fill(1);
  assert_int_equal(steal_from_deque(&deque), 0);
  assert_false(deque_reclaim(&deque, first));
  assert_int_equal(deque_owner_size(&deque), 0);
}

static void pop_for_leaves_a_job_of_another_owner(void **state) {
  (void)state;
  struct job job;
  fill(2);
  assert_false(deque_pop_for(&deque, numbered_job(0).owner, &job));
  assert_true(deque_pop_for(&deque, numbered_job(1).owner, &job));
  assert_int_equal(number_of(&job), 1);
  drain(1);
}

static void steal_for_takes_the_oldest_job_only_by_owner_or_origin(void **state) {
  (void)state;
  static const struct job_owner join;
  struct job job = numbered_job(1);
  job.origin = (uintptr_t)&join;
  fill(1);
  assert_true(deque_push(&deque, &job));

  assert_false(rota__deque_steal_for(&deque, &join, &job));
  assert_true(rota__deque_steal_for(&deque, numbered_job(0).owner, &job));
  assert_int_equal(number_of(&job), 0);
  assert_true(rota__deque_steal_for(&deque, &join, &job));
  assert_int_equal(number_of(&job), 1);
  assert_int_equal(job.origin, (uintptr_t)&join);
}

static void built_in_cells_need_no_memory(void **state) {
  (void)state;
  size_t requests = heap_requests();
  fill(DEQUE_BUILT_IN);
  for (size_t i = 0; i < BURST; i++) {
    assert_int_equal(steal_from_deque(&deque), i);
    assert_true(push_to_deque(&deque, DEQUE_BUILT_IN + i));
  }
  assert_int_equal(heap_requests(), requests);
}

static void growth_keeps_the_order_and_memory_in_proportion(void **state) {
  (void)state;
  fill(BURST);
  assert_int_equal(deque_size(&deque), BURST);
  assert_in_range(heap_bytes(), 1, sizeof(struct deque_cell) * 2 * BURST);
  drain(BURST);
}

static void push_without_memory_fails_and_loses_nothing(void **state) {
  (void)state;
  fill(DEQUE_BUILT_IN);
  heap_refuse(true);
  assert_false(push_to_deque(&deque, DEQUE_BUILT_IN));
  assert_false(push_to_deque(&deque, DEQUE_BUILT_IN));
  heap_refuse(false);
  assert_true(push_to_deque(&deque, DEQUE_BUILT_IN));
  drain(DEQUE_BUILT_IN + 1);
}

static void trim_frees_a_large_ring_once_it_is_empty(void **state) {
  (void)state;
  fill(BURST);
  rota__deque_trim(&deque);
  drain(BURST);
  rota__deque_trim(&deque);
  assert_int_equal(heap_bytes(), 0);
  fill(BURST);
  drain(BURST);
}

static void trim_keeps_a_modest_ring_for_the_next_burst(void **state) {
  (void)state;
  fill(1000);
  drain(1000);
  rota__deque_trim(&deque);
  size_t requests = heap_requests();
  fill(1000);
  assert_int_equal(heap_requests(), requests);
}

static void rings_are_not_freed_under_a_thief(void **state) {
  (void)state;
  fill(1000);
  const struct deque_ring *ring = deque.ring;
  uint32_t top = deque_top(&deque);
  deque.readers++;
  fill(BURST);
  struct job job = deque_cell_read(&ring->cells[top & ring->mask]);
  assert_int_equal(number_of(&job), 0);
  while (pop_from_deque(&deque) != NO_JOB)
    continue;
  ptrdiff_t held = heap_bytes();
  rota__deque_trim(&deque);
  assert_int_equal(heap_bytes(), held);
  deque.readers--;
  rota__deque_trim(&deque);
  assert_int_equal(heap_bytes(), 0);
}

static void short_deque_gives_one_job_at_a_time(void **state) {
  (void)state;
  fill(DEQUE_BUILT_IN);
  assert_int_equal(steal_batch(0, DEQUE_BATCH), 1);
}

static void wide_deque_gives_batches_of_at_most_half(void **state) {
  (void)state;
  size_t left = DEQUE_BUILT_IN * 3 + 1;
  fill(left);
  size_t next = steal_batch(0, 5);
  assert_int_equal(next, 5);
  for (left -= next; left > 0;) {
    size_t half = (left + 1) / 2;
    size_t count = steal_batch(next, DEQUE_BATCH);
    assert_int_equal(count, half < DEQUE_BATCH ? half : DEQUE_BATCH);
    next += count;
    left -= count;
  }
  assert_int_equal(steal_batch(next, DEQUE_BATCH), 0);
}

/* A thief's swap succeeds only if `top` is what it read. */
static void owner_within_reach_of_a_batch_fails_the_swaps_under_way(void **state) {
  (void)state;
  fill(DEQUE_BUILT_IN + 1);
  uint64_t seen = deque.top;
  while (deque_size(&deque) > DEQUE_BATCH)
    pop_from_deque(&deque);
  assert_int_equal(deque.top, seen);
  pop_from_deque(&deque);
  assert_int_not_equal(deque.top, seen);
  fill(DEQUE_BUILT_IN);
  assert_int_not_equal(deque.top, seen);
  assert_int_equal(steal_batch(0, 2), 2);
}

static void takers_at_both_ends_skip_holes(void **state) {
  (void)state;
  uint32_t first = fill(7);
  for (uint32_t i = 1; i <= 5; i++)
    assert_true(i == 3 || rota__deque_extract(&deque, first + i));
  assert_int_equal(steal_from_deque(&deque), 0);
  assert_int_equal(pop_from_deque(&deque), 6);
  assert_int_equal(steal_from_deque(&deque), 3);
  assert_int_equal(pop_from_deque(&deque), NO_JOB);
  assert_int_equal(deque_size(&deque), 0);
}

static void extract_fails_for_a_stolen_job(void **state) {
  (void)state;
  uint32_t first = fill(3);
  assert_int_equal(steal_from_deque(&deque), 0);
  assert_false(rota__deque_extract(&deque, first));
  assert_true(rota__deque_extract(&deque, first + 1));
  assert_int_equal(steal_from_deque(&deque), 2);
}

/* As a task does that starts two others and waits for them in order, again and again. */
static void holes_do_not_pile_up_above_an_old_job(void **state) {
  (void)state;
  fill(1);
  for (size_t i = 0; i < BURST; i++) {
    uint32_t first = fill(2);
    assert_true(rota__deque_extract(&deque, first));
    assert_true(rota__deque_extract(&deque, first + 1));
  }
  assert_int_equal(heap_bytes(), 0);
  drain(1);
}

/* As a task does that always starts the next one before it waits for the last. Keeps every
 * `keep_every`th job, from 0 up to `last`, which is a multiple of that. */
static void push_and_extract_the_one_before(size_t last, size_t keep_every) {
  fill(1);
  for (size_t i = 1; i <= last; i++) {
    assert_true(push_to_deque(&deque, i));
    uint32_t index = deque_bottom(&deque) - 2;
    struct job job = deque_cell_read(deque_cell_at(&deque, index));
    assert_int_equal(number_of(&job), i - 1);
    assert_true((i - 1) % keep_every == 0 || rota__deque_extract(&deque, index));
  }
}

static void holes_between_a_few_jobs_need_no_memory(void **state) {
  (void)state;
  heap_refuse(true);
  push_and_extract_the_one_before(BURST, BURST);
  assert_int_equal(pop_from_deque(&deque), BURST);
  drain(1);
}

static void packing_keeps_the_order_and_memory_follows_the_live_jobs(void **state) {
  (void)state;
  enum { LIVE = 1000, KEEP_EVERY = BURST / LIVE };
  push_and_extract_the_one_before(BURST, KEEP_EVERY);
  assert_in_range(heap_bytes(), 1, sizeof(struct deque_cell) * 5 * LIVE);
  for (size_t i = 0; i <= LIVE; i++)
    assert_int_equal(steal_from_deque(&deque), i * KEEP_EVERY);
  drain(0);
}

/* The model: the jobs that have not been taken, oldest first. */
static struct {
  struct entry {
    size_t number;
    uint32_t index;
  } entries[2000];
  size_t count;
} model;

static size_t model_remove(size_t at) {
  size_t number = model.entries[at].number;
  memmove(&model.entries[at], &model.entries[at + 1], (--model.count - at) * sizeof(struct entry));
  return number;
}

/* Packing may have moved the job up. */
static uint32_t index_of(const struct entry *entry) {
  uint32_t index = deque_holds(&deque, entry->index) ? entry->index : deque_top(&deque);
  for (;; index++) {
    assert_true(deque_holds(&deque, index));
    struct job job = deque_cell_read(deque_cell_at(&deque, index));
    if (job.owner && number_of(&job) == entry->number)
      break;
  }
  assert_true(index == entry->index || (int32_t)(deque.packed_end - index) > 0);
  return index;
}

static void extract_from_both(struct rng *rng) {
  size_t at = rng_below(rng, model.count);
  assert_true(rota__deque_extract(&deque, index_of(&model.entries[at])));
  model_remove(at);
}

static void take_from_both(struct rng *rng) {
  struct job jobs[DEQUE_BATCH];
  size_t choice = rng_below(rng, 20);
  if (choice == 0) {
    unsigned most = 1 + (unsigned)rng_below(rng, DEQUE_BATCH);
    unsigned count = rota__deque_steal(&deque, jobs, most);
    assert_in_range(count, model.count > 0, model.count < most ? model.count : most);
    for (unsigned i = 0; i < count; i++)
      assert_int_equal(number_of(&jobs[i]), model_remove(0));
  } else if (choice < 5) {
    assert_int_equal(steal_from_deque(&deque), model.count ? model_remove(0) : NO_JOB);
  } else if (choice < 12 && model.count > 0) {
    extract_from_both(rng);
  } else {
    assert_int_equal(pop_from_deque(&deque), model.count ? model_remove(model.count - 1) : NO_JOB);
    rota__deque_trim(&deque);
  }
}

static void random_operations_match_a_list(void **state) {
  (void)state;
  struct rng rng = rng_for(0);
  size_t push_percent = 0;
  for (size_t step = 0; step < scaled(500000); step++) {
    if (step % 1000 == 0)
      push_percent = 25 + rng_below(&rng, 70);
    bool only_extracts = step / 20000 % 2 == 1;
    if (model.count < COUNT_OF(model.entries) && rng_below(&rng, 100) < push_percent) {
      model.entries[model.count++] = (struct entry){step, deque_bottom(&deque)};
      assert_true(push_to_deque(&deque, step));
    } else if (only_extracts && model.count > 0) {
      extract_from_both(&rng);
    } else {
      take_from_both(&rng);
    }
    assert_true(deque_size(&deque) >= model.count);
  }
}

#define DEQUE_TEST(test) cmocka_unit_test_setup_teardown(test, setup_deque, teardown_deque)

int main(void) {
  const struct CMUnitTest tests[] = {
      DEQUE_TEST(empty_deque_gives_nothing_and_stays_usable),
      DEQUE_TEST(owner_takes_the_newest_and_a_thief_the_oldest),
      DEQUE_TEST(reclaim_fails_only_for_a_stolen_job),
      DEQUE_TEST(pop_for_leaves_a_job_of_another_owner),
      DEQUE_TEST(steal_for_takes_the_oldest_job_only_by_owner_or_origin),
      DEQUE_TEST(built_in_cells_need_no_memory),
      DEQUE_TEST(growth_keeps_the_order_and_memory_in_proportion),
      DEQUE_TEST(push_without_memory_fails_and_loses_nothing),
      DEQUE_TEST(trim_frees_a_large_ring_once_it_is_empty),
      DEQUE_TEST(trim_keeps_a_modest_ring_for_the_next_burst),
      DEQUE_TEST(rings_are_not_freed_under_a_thief),
      DEQUE_TEST(short_deque_gives_one_job_at_a_time),
      DEQUE_TEST(wide_deque_gives_batches_of_at_most_half),
      DEQUE_TEST(owner_within_reach_of_a_batch_fails_the_swaps_under_way),
      DEQUE_TEST(takers_at_both_ends_skip_holes),
      DEQUE_TEST(extract_fails_for_a_stolen_job),
      DEQUE_TEST(holes_do_not_pile_up_above_an_old_job),
      DEQUE_TEST(holes_between_a_few_jobs_need_no_memory),
      DEQUE_TEST(packing_keeps_the_order_and_memory_follows_the_live_jobs),
      DEQUE_TEST(random_operations_match_a_list),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
