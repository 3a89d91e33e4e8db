/* A crew is the tasks of one executor that work on one loop. The first is running already, and
 * recruits helpers. When the work runs out it closes the crew, and waits only for those that have
 * joined. One that starts later finds it closed. */
#include "runtime/parallel/crew.h"

#include "runtime/scheduler/references.h"
#include "runtime/task/cancel.h"
#include "runtime/task/helpers.h"
#include "runtime/task/join.h"

#include <stdlib.h>

#define CREW_CLOSED (SIZE_MAX / 2 + 1)

struct crew {
  struct helpers helpers;
  _Atomic size_t joined; /* how many, plus CREW_CLOSED */
  struct join join;

  /* Fixed. They can be followed only by a helper that has joined. */
  struct frame *frame;
  rota_task_fn fn;
  void *arg;
};

static void help(struct helpers *helpers) {
  struct crew *crew = container_of(helpers, struct crew, helpers);
  if (atomic_fetch_add(&crew->joined, 1) >= CREW_CLOSED)
    return;
  struct frame frame, *job_frame = rota__here.frame;
  frame_init_nested(&frame, crew->frame, NULL);
  frame.executor = helpers->executor;
  frame.holds_place = true;
  rota__here.frame = &frame;
  crew->fn(crew->arg);
  rota__here.frame = job_frame;
  undo_leftovers(rota__here.strand);
  rota__join_finish(&crew->join, 1);
}

void rota__crew_run(rota_executor *executor, size_t size, rota_task_fn fn, void *arg) {
  struct crew *crew = size > 1 ? malloc(sizeof *crew) : NULL;
  if (!crew) {
    fn(arg);
    return;
  }
  *crew = (struct crew){
      .helpers = {1, executor, help}, .frame = rota__here.frame, .fn = fn, .arg = arg};
  while (size > 1 && rota__helpers_recruit(&crew->helpers))
    size--;
  fn(arg);
  size_t joined = atomic_fetch_add(&crew->joined, CREW_CLOSED);
  while (!rota__join_await(&crew->join, (int64_t)joined, false)) {
  }
  rota__helpers_release(&crew->helpers);
}
