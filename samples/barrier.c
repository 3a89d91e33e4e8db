/* A barrier, built on block and unblock. A task that waits at it hands its slot on, so fifty tasks
 * can keep in step on two slots.
 *
 * Output:
 *   50 tasks took 500 steps; 0 went ahead of the others
 */
#include "sample.h"

#include <stdatomic.h>

enum { TASKS = 50, STEPS_EACH = 10 };

/* Lives on the stack of the task that waits. */
struct waiter {
  rota_context *context;
  struct waiter *next;
};

struct barrier {
  rota_mutex lock; /* Protects the rest. */
  unsigned arrived;
  struct waiter *waiters;
};

/* Returns once `count` callers have arrived. The barrier is then ready to be used again. */
static void barrier_wait(struct barrier *barrier, unsigned count) {
  CHECK(rota_mutex_lock(&barrier->lock));
  if (++barrier->arrived < count) {
    struct waiter self = {.context = rota_context_current(), .next = barrier->waiters};
    barrier->waiters = &self;
    CHECK(rota_mutex_unlock(&barrier->lock));
    CHECK(rota_context_block()); /* An unblock that comes before this is not lost. */
    return;
  }
  struct waiter *waiter = barrier->waiters;
  barrier->waiters = NULL;
  barrier->arrived = 0;
  CHECK(rota_mutex_unlock(&barrier->lock));

  while (waiter) {
    struct waiter *next = waiter->next; /* Read first: a waiter that is unblocked may be gone. */
    CHECK(rota_context_unblock(waiter->context));
    waiter = next;
  }
}

static atomic_int steps, went_ahead;

static void take_steps(void *barrier) {
  for (int step = 1; step <= STEPS_EACH; step++) {
    steps++;
    barrier_wait(barrier, TASKS);
    if (steps < step * TASKS)
      went_ahead++;
  }
}

int main(void) {
  static struct barrier barrier;
  rota_scheduler *scheduler;
  CHECK(rota_scheduler_create(&scheduler, &(rota_policy){.max_concurrency = 2}));
  for (int i = 0; i < TASKS; i++)
    CHECK(rota_scheduler_schedule(scheduler, take_steps, &barrier));
  release_and_wait(scheduler);
  printf("%d tasks took %d steps; %d went ahead of the others\n", TASKS, steps, went_ahead);
  return 0;
}
