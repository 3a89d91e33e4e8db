#include "tests/groups/queues.h"

#include <stdlib.h>

struct rotation rotation;
struct counted_group counted_groups[GROUP_COUNT];

static void *alloc_table(size_t size) {
  return calloc(1, size);
}

static void free_table(void *memory, size_t size) {
  (void)size;
  free(memory);
}

const struct system queue_system = {
    .lock = lock, .try_lock = try_lock, .unlock = unlock, .alloc = alloc_table, .free = free_table};

static const struct job_owner owners[3];

struct job numbered_job(size_t number) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  return (struct job){(job_fn)~number, as_arg(number), &owners[number % COUNT_OF(owners)], 0};
}

size_t number_of(const struct job *job) {
  size_t number = as_number(job->arg);
  struct job expected = numbered_job(number);
  CHECK(job->fn == expected.fn && job->owner == expected.owner);
  return number;
}

bool push_to_deque(struct deque *deque, size_t number) {
  struct job job = numbered_job(number);
  return deque_push(deque, &job);
}

size_t pop_from_deque(struct deque *deque) {
  struct job job;
  return rota__deque_pop(deque, &job) ? number_of(&job) : NO_JOB;
}

size_t steal_from_deque(struct deque *deque) {
  struct job job;
  return rota__deque_steal(deque, &job, 1) ? number_of(&job) : NO_JOB;
}

void init_deque_near_wrap(struct deque *deque, uint32_t distance) {
  rota__deque_init(deque, &queue_system);
  deque->bottom = 0 - distance;
  deque->top = (uint64_t)(UINT32_MAX - 1) << 32 | deque->bottom;
}

/* `group` is NULL for a FIFO that is in none. */
static bool push(struct fifo *fifo, struct group *group, size_t number, bool *offered) {
  struct job job = numbered_job(number);
  struct fifo_ticket ticket;
  do {
    if (!fifo_reserve(fifo, &ticket))
      return false;
    *offered = group && group_offer(group);
  } while (!fifo_publish(&ticket, &job));
  return true;
}

bool push_to_fifo(struct fifo *fifo, size_t number) {
  bool offered;
  return push(fifo, NULL, number, &offered);
}

bool push_to_group(struct group *group, size_t number) {
  bool offered = false;
  CHECK(push(&group->fifo, group, number, &offered));
  return offered;
}

size_t take_from_fifo(struct fifo *fifo) {
  struct job job;
  return fifo_take(fifo, &job) ? number_of(&job) : NO_JOB;
}

static void count_out(struct group *group) {
  CHECK(group->queued-- > 0);
}

static void count_unused(struct group *group) {
  container_of(group, struct counted_group, group)->times_unused++;
}

int setup_queues(void **state) {
  (void)state;
  static const struct group_hooks hooks = {.count_out = count_out, .unused = count_unused};
  rota__rotation_init(&rotation, &queue_system);
  for (size_t i = 0; i < GROUP_COUNT; i++) {
    counted_groups[i].times_unused = 0;
    rota__group_init(group_at(i), &rotation, &hooks);
  }
  return 0;
}

int teardown_queues(void **state) {
  (void)state;
  heap_refuse(false);
  rota__rotation_clear(&rotation);
  CHECK(!rotation_has_work(&rotation));
  for (size_t i = 0; i < GROUP_COUNT; i++) {
    if (counted_groups[i].times_unused == 0)
      group_release(group_at(i), 1);
    CHECK_EQUAL(counted_groups[i].times_unused, 1);
    CHECK_EQUAL(group_at(i)->state, 0);
    rota__fifo_destroy(&group_at(i)->fifo);
  }
  CHECK_EQUAL(heap_bytes(), 0);
  return take_failed_checks() == 0 ? 0 : -1;
}
