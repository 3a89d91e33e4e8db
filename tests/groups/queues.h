/* What the tests of groups/ share: numbered jobs, and producers that behave as the runtime's do. */
#ifndef ROTA_TESTS_QUEUES_H
#define ROTA_TESTS_QUEUES_H

#include "tests/support/support.h"

#include "groups/visit.h"
#include "runtime/os/lock.h"
#include "tests/support/heap.h"

/* Takes even the largest table from the heap, where heap_bytes() sees it. */
extern const struct system queue_system;

/* Every field depends on the number, so a job that was pieced together from two is noticed. */
struct job numbered_job(size_t number);
size_t number_of(const struct job *job); /* checks the other fields */

#define NO_JOB SIZE_MAX

bool push_to_deque(struct deque *deque, size_t number);
size_t pop_from_deque(struct deque *deque);   /* or NO_JOB */
size_t steal_from_deque(struct deque *deque); /* or NO_JOB */
/* Starts a new deque `distance` pushes before its indices wrap, and one before its version does. */
void init_deque_near_wrap(struct deque *deque, uint32_t distance);

bool push_to_fifo(struct fifo *fifo, size_t number);
size_t take_from_fifo(struct fifo *fifo); /* or NO_JOB */

/* A group that counts how often it was found unused. */
struct counted_group {
  struct group group;
  atomic_uint times_unused;
};
/* Returns whether a worker needs waking. */
bool push_to_group(struct group *group, size_t number);

/* A rotation and its groups, which the setup makes and the teardown checks for leaked references.
 * The teardown also fails a test that leaks memory, or in which a CHECK failed. */
enum { GROUP_COUNT = 4 };
extern struct rotation rotation;
extern struct counted_group counted_groups[GROUP_COUNT];
static inline struct group *group_at(size_t index) {
  return &counted_groups[index].group;
}
int setup_queues(void **state);
int teardown_queues(void **state);
#define QUEUE_TEST(test) cmocka_unit_test_setup_teardown(test, setup_queues, teardown_queues)

#endif
