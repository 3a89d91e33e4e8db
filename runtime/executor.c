/* What all executors share: lightweight jobs, and waiting for room. */
#include "runtime/executor.h"

#include "runtime/scheduler.h"

#include <rota/context.h>
#include <rota/executor.h>

/* A lightweight task goes by its group's name. */
static NOINLINE void run_traced(const struct job *job) {
  const rota_group *group = rota_context_group();
  bool named = group && group->name[0];
  unsigned span = rota__trace_begin("task", named ? group->name : "task", sizeof group->name);
  ((rota_fn)job->fn)(job->arg);
  trace_end(span);
}

static void run_lightweight(struct context *context, const struct job *job) {
  if (is_tracing())
    run_traced(job);
  else
    ((rota_fn)job->fn)(job->arg);
  task_returned(context);
}

const struct job_owner rota__lightweight = {run_lightweight};

void rota__executor_run(rota_executor *executor, const struct job *job) {
  struct context *context = this_context();
  struct rota_context *activation = context->activation;
  struct frame frame = {.outer = context->frame, .executor = executor};
  bool was_lent = activation->lent;
  activation->lent = true;
  context->frame = &frame;
  job->owner->run(context, job);
  context->frame = frame.outer;
  activation->lent = was_lent;
}

/* Whether none of the executor's jobs can start until the caller returns: it is the caller's loop,
 * or a serial executor that the caller is running on. */
static bool is_occupied_by(const rota_executor *executor, const struct context *context) {
  return executor->thread == context ||
         (executor->max_concurrency == 1 && frame_occupies(context->frame, executor));
}

int rota__executor_await_room(rota_executor *executor, uint64_t deadline) {
  if (!executor->room || uv_hrtime() >= deadline)
    return ROTA_EFULL;
  if (deadline == NEVER && is_occupied_by(executor, this_context()))
    return ROTA_EDEADLOCK;
  return rota__group_await_room(executor, deadline) == 0 ? 0 : ROTA_EFULL;
}

int rota_executor_schedule(rota_executor *executor, rota_fn fn, void *arg, uint64_t timeout_ms) {
  if (!executor || !fn)
    return ROTA_EINVAL;
  struct job job = lightweight_job(fn, arg);
  int error = executor->type->submit(executor, &job, ADMIT_BOUNDED);
  if (likely(error != ROTA_EFULL))
    return error;
  uint64_t deadline = deadline_after(timeout_ms);
  while (error == ROTA_EFULL) {
    if ((error = rota__executor_await_room(executor, deadline)))
      return error;
    error = executor->type->submit(executor, &job, ADMIT_BOUNDED);
  }
  return error;
}

rota_event *rota_executor_room_event(rota_executor *executor) {
  return executor ? executor->room : NULL;
}
