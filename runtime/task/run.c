/* Queueing a task's steps, and running them. */
#include "runtime/scheduler/process.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/task/task.h"

#include <rota/token.h>

static rota_executor *executor_of_step(const rota_task *task) {
  return task->step == STEP_DONE ? task->done_executor : task->frame.executor;
}

int rota__task_submit(rota_task *task, unsigned admission) {
  rota_executor *executor = executor_of_step(task);
  struct job job = {.arg = task, .owner = &rota__task_owner};
  if (unlikely(task->flags & ROTA_TASK_LONG_RUNNING) && task->step == STEP_BODY)
    return rota__thread_start_dedicated(executor->scheduler, &job, admission);
  const struct context *context = &rota__this_context;
  if (task->flags & ROTA_TASK_FAIR)
    admission &= ~(unsigned)ADMIT_NESTED;
  else if (context->has_slot)
    store_relaxed(&task->local_index, deque_bottom(&context->seat->deque));
  return executor->type->submit(executor, &job, admission);
}

/* User code runs in the task's frame, and outside any cascade: it may wait for what it ends. */
struct interrupted {
  struct frame *frame;
  struct task_cascade *cascade;
};

static struct interrupted enter(struct context *context, struct frame *frame) {
  struct interrupted interrupted = {context->frame, context->cascade};
  context->frame = frame;
  context->cascade = NULL;
  return interrupted;
}

static struct interrupted enter_task(struct context *context, rota_task *task) {
  task->frame.outer = context->frame;
  return enter(context, &task->frame);
}

static void leave(struct context *context, struct interrupted interrupted) {
  context->frame = interrupted.frame;
  context->cascade = interrupted.cascade;
}

static void call_done_here(struct context *context, rota_task *task) {
  struct interrupted interrupted = enter_task(context, task);
  task->done(load_relaxed(&task->result), task->arg);
  leave(context, interrupted);
}

/* The function is over, or will never run. Returns whether the task is, too. */
static bool end_body(struct context *context, rota_task *task, int result) {
  rota_executor *executor = task->frame.executor;
  bool done_runs_here = task->done && !task->done_executor;
  bool is_over = true;
  bool was_periodic = task->flags & TASK_IS_PERIODIC;
  if (result)
    atomic_store(&task->result, result);
  if (unlikely(task->delay))
    rota__delay_end(task);
  if (likely(atomic_load(&task->parts) == 1)) {
    store_relaxed(&task->parts, 0);
  } else {
    if (done_runs_here)
      (void)executor->type->hold(executor, ADMIT_HELD);
    is_over = atomic_fetch_sub(&task->parts, 1) == 1;
    if (done_runs_here && is_over)
      executor->type->unhold(executor);
  }
  if (is_over && done_runs_here)
    call_done_here(context, task);
  if (was_periodic)
    executor->type->unhold(executor);
  return is_over;
}

static bool may_start(rota_task *task) {
  bool canceled = task->frame.token && rota_token_is_canceled(task->frame.token);
  uint8_t stage = TASK_PENDING;
  if (unlikely(task->flags & TASK_IS_PERIODIC) && !canceled)
    return atomic_load(&task->stage) == TASK_PENDING;
  return atomic_compare_exchange_strong(&task->stage, &stage,
                                        canceled ? TASK_CANCELED : TASK_STARTED) &&
         !canceled;
}

static int call(const rota_task *task) {
  return task->flags & TASK_IS_CONTINUATION
             ? ((rota_then_fn)task->fn)(task->earlier_result, task->arg)
             : ((rota_task_fn)task->fn)(task->arg);
}

static NOINLINE int call_by_name(struct context *context, const rota_task *task) {
  struct task_name outer = rota__roster_swap_name(&context->entry, rota__task_name(task->name));
  unsigned span = trace_begin("task", task->name ? task->name : "task");
  int result = call(task);
  trace_end(span);
  (void)rota__roster_swap_name(&context->entry, outer);
  return result;
}

int rota__task_call(struct context *context, rota_task *task) {
  struct interrupted interrupted = enter_task(context, task);
  int result = task->name || is_tracing() ? call_by_name(context, task) : call(task);
  leave(context, interrupted);
  task_returned(context);
  return result;
}

void rota__task_end(struct context *context, rota_task *task, int result, unsigned admission) {
  bool is_over = end_body(context, task, result);
  undo_leftovers(context);
  if (is_over)
    rota__task_publish(context, task, admission);
}

void rota__task_run(struct context *context, rota_task *task, bool is_inline) {
  int result = likely(may_start(task)) ? rota__task_call(context, task) : ROTA_ECANCELED;
  if (unlikely(task->flags & TASK_IS_PERIODIC)) {
    if (result == 0) {
      rota__delay_arm(task);
      return;
    }
    uint8_t stage = TASK_PENDING;
    (void)atomic_compare_exchange_strong(&task->stage, &stage, TASK_STARTED);
  }
  bool searches_next = !is_inline && context->has_slot && !context->activation->lent;
  rota__task_end(context, task, result, searches_next ? ADMIT_LAST : 0);
}

static void run_step(struct context *context, const struct job *job) {
  rota_task *task = job->arg;
  if (likely(task->step == STEP_BODY)) {
    rota__task_run(context, task, false);
  } else if (task->step == STEP_FINISH) {
    call_done_here(context, task);
    undo_leftovers(context);
    rota__task_publish(context, task, 0);
  } else {
    struct interrupted interrupted = enter(context, context->frame);
    task->done(load_relaxed(&task->result), task->arg);
    leave(context, interrupted);
    task_returned(context);
    rota_task_release(task);
  }
}

const struct job_owner rota__task_owner = {run_step};

/* A user's executor would not take the step. The task still ends, and `done` still runs. */
static void go_on_here(rota_task *task, int error) {
  struct context *context = this_context();
  if (task->step == STEP_BODY) {
    uint8_t stage = TASK_PENDING;
    bool canceled = !atomic_compare_exchange_strong(&task->stage, &stage, TASK_CANCELED);
    if (end_body(context, task, canceled ? ROTA_ECANCELED : error))
      rota__task_publish(context, task, 0);
    return;
  }
  call_done_here(context, task);
  if (task->step == STEP_FINISH)
    rota__task_publish(context, task, 0);
  else
    rota_task_release(task);
}

static void deliver_now(void *task) {
  rota__task_deliver(task, 0);
}

static void deliver_again(struct chore *chore) {
  deliver_now(container_of(chore, rota_task, chore));
  rota__runtime_leave();
}

static void deliver_later(rota_task *task) {
  /* With neither memory nor a thread, all that is left is to wait for one. */
  while (rota__runtime_enter() != 0)
    uv_sleep(1);
  task->chore.retry = deliver_again;
  rota__monitor_retry(&task->chore);
}

void rota__task_deliver(rota_task *task, unsigned admission) {
  rota_executor *executor = executor_of_step(task);
  const struct executor_type *type = executor->type;
  if (unlikely(type->calls_user_code) && rota__monitor_is_caller()) {
    if (rota__default_schedule(deliver_now, task) != 0)
      deliver_later(task);
    return;
  }
  bool keeps_hold = task->flags & TASK_IS_PERIODIC && task->step == STEP_BODY;
  int error = rota__task_submit(task, admission | ADMIT_HELD);
  if (unlikely(error) && !type->calls_user_code) {
    deliver_later(task);
    return;
  }
  if (unlikely(error))
    go_on_here(task, error);
  if (!keeps_hold)
    type->unhold(executor);
}
