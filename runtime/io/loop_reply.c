/* Offload and reply: a task with no handle whose `done` runs on a loop. A loop may start a million
 * before it takes its first slice, so such a task has no record while it is queued, either way. It
 * is a job whose owner, a route, names the loop and the `done`; it borrows a record only while it
 * runs, in case it attaches children. */
#include "runtime/io/loop.h"
#include "runtime/task/task.h"

static void run_reply(const struct job *job) {
  rota_loop *loop = container_of(rota__here.frame->executor, rota_loop, executor);
  ((rota_done_fn)job->fn)(0, job->arg);
  loop->stock++; /* drops the hold; the slice that this is part of sees to the rest */
}

static void run_offloaded(const struct job *job) {
  static const struct job_owner reply = {run_reply};
  const struct reply_route *route = container_of(job->owner, struct reply_route, owner);
  rota_executor *loop = &route->loop->executor;
  rota_task *task;
  /* It has been accepted, so all that is left is to wait for memory. */
  for (uint64_t since = 0; unlikely(!(task = rota__task_make(1)));)
    (void)rota__back_off(&since);
  task->frame.executor = rota__here.frame->executor;
  task->fn = job->fn;
  task->arg = job->arg;
  task->done = load_relaxed(&route->done);
  task->done_executor = loop;
  store_relaxed(&task->stage, TASK_STARTED);

  int result = rota__task_call(task);
  if (likely(result == 0 && atomic_load(&task->parts) == 1 && load_relaxed(&task->result) == 0) &&
      loop->type->submit(loop, &(struct job){(job_fn)task->done, task->arg, &reply, 0},
                         ADMIT_HELD) == 0)
    rota__task_discard(task);
  else
    rota__task_end(task, result, 0);
}

void rota__loop_init_routes(rota_loop *loop) {
  for (size_t i = 0; i < REPLY_ROUTES; i++)
    loop->routes[i] = (struct reply_route){.owner = {run_offloaded}, .loop = loop};
}

const struct job_owner *rota__loop_route(rota_executor *executor, rota_done_fn done) {
  rota_loop *loop = container_of(executor, rota_loop, executor);
  for (struct reply_route *route = loop->routes; route < loop->routes + REPLY_ROUTES; route++) {
    rota_done_fn taken = load_relaxed(&route->done);
    if ((!taken && atomic_compare_exchange_strong(&route->done, &taken, done)) || taken == done)
      return &route->owner;
  }
  return NULL;
}
