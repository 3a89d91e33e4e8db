/* A crew is the tasks of one executor that work on one loop. The first is running already. It
 * queues offers for the others, and does not depend on them: the executor may refuse an offer, or
 * its other places may be held by tasks that wait for this one. So when the work runs out it closes
 * the crew and waits only for those that have joined. An offer that runs later finds it closed. */
#include "runtime/parallel/crew.h"

#include "runtime/scheduler/executor.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/task/join.h"

#include <stdlib.h>

#define CREW_CLOSED (SIZE_MAX / 2 + 1)

/* On the heap, since offers can outlive the loop. The rest is fixed. */
struct crew {
  _Atomic size_t references;
  _Atomic size_t joined; /* how many, plus CREW_CLOSED */
  struct join join;
  rota_executor *executor;
  struct frame *frame;
  rota_task_fn fn;
  void *arg;
};

static void crew_release(struct crew *crew, size_t count) {
  if (atomic_fetch_sub(&crew->references, count) == count)
    free(crew);
}

static void run_offer(struct context *context, const struct job *job) {
  struct crew *crew = job->arg;
  atomic_fetch_sub(&crew->executor->queued_helpers, 1);
  bool has_joined = atomic_fetch_add(&crew->joined, 1) < CREW_CLOSED;
  if (has_joined) {
    struct frame *frame = context->frame;
    context->frame = crew->frame;
    crew->fn(crew->arg);
    context->frame = frame;
  }
  task_returned(context);
  if (has_joined)
    rota__join_finish(&crew->join, 1);
  crew_release(crew, 1);
}

static bool make_offer(struct crew *crew) {
  static const struct job_owner offers = {run_offer};
  struct job job = {.arg = crew, .owner = &offers};
  rota_executor *executor = crew->executor;
  unsigned most = MOST_QUEUED_HELPERS + executor->max_concurrency;
  if (atomic_fetch_add(&executor->queued_helpers, 1) < most &&
      executor->type->submit(executor, &job, ADMIT_HELD) == 0)
    return true;
  atomic_fetch_sub(&executor->queued_helpers, 1);
  return false;
}

void rota__crew_run(rota_executor *executor, size_t size, rota_task_fn fn, void *arg) {
  struct crew *crew = size > 1 ? malloc(sizeof *crew) : NULL;
  if (!crew) {
    fn(arg);
    return;
  }
  struct context *context = this_context();
  *crew = (struct crew){
      .references = size, .executor = executor, .frame = context->frame, .fn = fn, .arg = arg};
  size_t offers = 0;
  while (offers < size - 1 && make_offer(crew))
    offers++;
  fn(arg);
  size_t joined = atomic_fetch_add(&crew->joined, CREW_CLOSED);
  while (!rota__join_await(context, &crew->join, (int64_t)joined)) {
  }
  crew_release(crew, size - offers);
}
