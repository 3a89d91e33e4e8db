/* Accepting a task, and its handle. Whatever can fail is done before the task can run, so that a
 * refused task leaves no trace. */
#include "policy/settings.h"
#include "runtime/scheduler/current.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/task/task.h"

#include <rota/executor.h>
#include <rota/token.h>

#include <stdlib.h>
#include <string.h>

#define PUBLIC_FLAGS (ROTA_TASK_FAIR | ROTA_TASK_LONG_RUNNING | ROTA_TASK_ATTACHED)

struct request {
  job_fn fn;
  void *arg;
  rota_task *after;
  uint64_t period_ms;
};

rota_task *rota__task_make(struct context *context, uint32_t references) {
  rota_task *task = rota__block_alloc(&context->blocks);
  if (!task)
    return NULL;
  /* In parts, since gcc clears anything larger with a string instruction that is slow to start. */
  for (size_t cleared = 0; cleared < BLOCK_SIZE; cleared += BLOCK_SIZE / 3) {
    memset((char *)task + cleared, 0, BLOCK_SIZE / 3);
    __asm__ volatile("" ::: "memory");
  }
  task->frame.is_task = true;
  atomic_init(&task->references, references);
  atomic_init(&task->parts, 1);
  task->forks = (uint8_t)rota__generation;
  return task;
}

static void destroy(rota_task *task) {
  if (task->frame.token)
    rota_token_release(task->frame.token);
  if (task->delay)
    free(task->delay);
  rota__block_free(&this_context()->blocks, task);
}

void rota_task_reference(rota_task *task) {
  if (task)
    atomic_fetch_add(&task->references, 1);
}

void rota_task_release(rota_task *task) {
  /* The last holder needs no locked instruction. */
  if (task && (atomic_load(&task->references) == 1 || atomic_fetch_sub(&task->references, 1) == 1))
    destroy(task);
}

/* The running task with a handle, looking through the frames that only move work elsewhere. */
static rota_task *running_task(const struct context *context) {
  struct frame *frame = context->frame;
  while (frame && frame->inherits && frame->executor)
    frame = frame->outer;
  rota_task *task = frame && frame->is_task ? container_of(frame, rota_task, frame) : NULL;
  return task && load_relaxed(&task->parts) > 0 ? task : NULL;
}

static void on_earlier_task_ended(struct task_listener *listener, int result) {
  rota_task *task = container_of(listener, rota_task, listener);
  const struct task_cascade *cascade = rota__this_context.cascade;
  task->earlier_result = result;
  if (task->delay)
    rota__delay_arm(task);
  else
    rota__task_deliver(task, ADMIT_NESTED | (cascade ? cascade->admission : 0));
}

/* Queues the task, or takes a hold if it is to be queued later. */
static int admit(rota_task *task, bool later, uint64_t room_timeout_ms) {
  rota_executor *executor = task->frame.executor;
  unsigned bounded = task->flags & ROTA_TASK_LONG_RUNNING ? 0 : ADMIT_BOUNDED;
  for (uint64_t deadline = 0;;) {
    int error = later ? executor->type->hold(executor, bounded)
                      : rota__task_submit(task, bounded | ADMIT_NESTED);
    if (likely(error != ROTA_EFULL))
      return error;
    if (!deadline)
      deadline = deadline_after(room_timeout_ms);
    if ((error = rota__executor_await_room(executor, deadline)))
      return error;
  }
}

static int take_on(rota_task *task, const struct request *request,
                   const rota_task_options *options) {
  rota_executor *done_executor = task->done_executor;
  bool delayed = options->delay_ms || request->period_ms;
  int error = done_executor ? done_executor->type->hold(done_executor, 0) : 0;
  if (error)
    return error;
  if (task->parent)
    atomic_fetch_add(&task->parent->parts, 1);
  if (delayed)
    error = rota__delay_create(task, options->delay_ms, request->period_ms);
  if (!error && !(error = admit(task, delayed || request->after, options->room_timeout_ms))) {
    if (request->after) {
      task->listener.notify = on_earlier_task_ended;
      rota__task_add_listener(request->after, &task->listener);
    } else if (delayed) {
      rota__delay_arm(task);
    }
    return 0;
  }
  if (task->delay)
    rota__delay_end(task);
  if (task->parent)
    atomic_fetch_sub(&task->parent->parts, 1);
  if (done_executor)
    done_executor->type->unhold(done_executor);
  return error;
}

/* For a task that is only a function, an argument and a reply: the owner of a job that will do. */
static const struct job_owner *reply_route(const struct request *request,
                                           const rota_task_options *options) {
  rota_executor *replies = options->done ? options->done_executor : NULL;
  if (!replies || !replies->type->reply_route || options->token || options->flags ||
      options->delay_ms || options->name || options->room_timeout_ms || request->after ||
      request->period_ms)
    return NULL;
  return replies->type->reply_route(replies, options->done);
}

static int start_unrecorded(rota_executor *executor, const struct job *job,
                            rota_executor *replies) {
  int error = replies->type->hold(replies, 0);
  if (!error && (error = executor->type->submit(executor, job, ADMIT_BOUNDED | ADMIT_NESTED)))
    replies->type->unhold(replies);
  return error;
}

static int start_on(struct context *context, rota_executor *executor, rota_task **out,
                    const struct request *request, const rota_task_options *options) {
  const struct job_owner *route =
      out || !executor->scheduler ? NULL : reply_route(request, options);
  if (route)
    return start_unrecorded(executor, &(struct job){request->fn, request->arg, route, 0},
                            options->done_executor);
  rota_task *parent = options->flags & ROTA_TASK_ATTACHED ? running_task(context) : NULL;
  if ((options->flags & ROTA_TASK_ATTACHED && !parent) ||
      (options->flags & ROTA_TASK_LONG_RUNNING &&
       executor != rota_scheduler_executor(executor->scheduler)))
    return ROTA_EINVAL;
  rota_task *task = rota__task_make(context, out ? 2 : 1);
  if (!task)
    return ROTA_ENOMEM;
  task->frame.executor = executor;
  task->frame.token = options->token || !parent ? options->token : parent->frame.token;
  if (task->frame.token)
    rota_token_reference(task->frame.token);
  task->fn = request->fn;
  task->arg = request->arg;
  task->done = options->done;
  task->done_executor = options->done ? options->done_executor : NULL;
  task->parent = parent;
  task->name = options->name;
  task->thread = executor->thread;
  task->flags = (uint8_t)(options->flags | (request->after ? TASK_IS_CONTINUATION : 0U) |
                          (request->period_ms ? TASK_IS_PERIODIC : 0U));
  rota_task *before = out ? *out : NULL;
  if (out)
    *out = task;
  int error = take_on(task, request, options);
  if (unlikely(error)) {
    if (out) {
      *out = before;
      rota_task_release(task);
    }
    rota_task_release(task);
  }
  return error;
}

static inline int start(rota_task **out, const struct request *request,
                        const rota_task_options *options) {
  static const rota_task_options defaults;
  if (!options)
    options = &defaults;
  else if (options->flags & ~(unsigned)PUBLIC_FLAGS || !ALL_ZERO(options->reserved))
    return ROTA_EINVAL;
  if (!request->fn)
    return ROTA_EINVAL;
  struct context *context = this_context();
  for (rota_executor *executor = options->executor;; executor = NULL) {
    rota_scheduler *scheduler;
    int error = executor ? 0 : current_scheduler(context, &scheduler);
    if (error)
      return error;
    if (!executor)
      executor = &scheduler->default_group.executor;
    error = start_on(context, executor, out, request, options);
    /* ROTA_ECLOSED may also be the answer of `done_executor`. */
    if (likely(!current_has_ended(context, error)) || options->executor ||
        scheduler_is_referenced(executor->scheduler))
      return error;
  }
}

int rota_task_start(rota_task **out, rota_task_fn fn, void *arg, const rota_task_options *options) {
  return start(out, &(struct request){.fn = (job_fn)fn, .arg = arg}, options);
}

int rota_task_then(rota_task **out, rota_task *after, rota_then_fn fn, void *arg,
                   const rota_task_options *options) {
  if (!after)
    return ROTA_EINVAL;
  if (task_is_forked(after))
    return ROTA_EFORKED;
  return start(out, &(struct request){.fn = (job_fn)fn, .arg = arg, .after = after}, options);
}

int rota_task_every(rota_task **out, uint64_t period_ms, rota_task_fn fn, void *arg,
                    const rota_task_options *options) {
  if (period_ms == 0)
    return ROTA_EINVAL;
  return start(out, &(struct request){.fn = (job_fn)fn, .arg = arg, .period_ms = period_ms},
               options);
}

int rota_task_cancel(rota_task *task) {
  if (!task)
    return ROTA_EINVAL;
  if (task_is_forked(task))
    return ROTA_EFORKED;
  uint8_t stage = TASK_PENDING;
  if (!task->fn || (!atomic_compare_exchange_strong(&task->stage, &stage, TASK_CANCELED) &&
                    stage != TASK_CANCELED))
    return ROTA_EBUSY;
  if (task->flags & TASK_IS_PERIODIC)
    rota__frame_stop(&task->frame, ROTA_ECANCELED); /* for the run that it may be in */
  if (task->delay)
    rota__delay_cut_short(task);
  return 0;
}
