/* Scopes. A spawned task is one cell in a deque, and nothing else. The owner counts its own spawns
 * and runs in a plain number; a thief counts what it finishes as credit, spends that on its own
 * spawns, and settles with the shared count only when it leaves the scope. */
#include "runtime/scheduler/current.h"
#include "runtime/pool/guest.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/pool/suspend.h"
#include "runtime/task/cancel.h"
#include "runtime/task/join.h"

#include <rota/fork.h>

/* The three parts lie a cache line apart, since each is written by somebody else. */
struct scope {
  /* Fixed between waits, but for cancellation. */
  struct frame frame;
  const struct context *owner;
  uintptr_t origin;
  void *apart_from_join[CACHE_LINE / sizeof(void *) - 1];

  struct join join;
  void *apart_from_count[CACHE_LINE / sizeof(void *) - 1];

  /* The owner's thread's alone. */
  int64_t own_count;
  uint32_t first_index; /* in the local queue; its jobs are seldom below this */
} __attribute__((may_alias));

_Static_assert(sizeof(struct scope) <= sizeof(rota_scope), "rota_scope is too small");

static inline bool call_unless_canceled(struct scope *scope, const struct job *job) {
  if (unlikely(frame_is_canceled(&scope->frame)))
    return false;
  int result = ((rota_task_fn)job->fn)(job->arg);
  if (unlikely(result))
    rota__frame_stop(&scope->frame, result);
  return true;
}

/* A job that came through the FIFO may hold a reference on its group (see visit.h). That is the
 * default group, which lasts as long as its scheduler, so the reference need not be dropped. */
static inline void run_task(struct context *context, struct scope *scope, const struct job *job) {
  if (likely(call_unless_canceled(scope, job)))
    task_returned(context);
}

/* Goes on with the scope's jobs for as long as they are the newest in the local queue. */
static void run_stolen(struct context *context, const struct job *job) {
  struct scope *scope = container_of(job->owner, struct scope, join.owner);
  struct seat *seat = context->seat;
  struct frame *frame = context->frame;
  const struct job_owner *serving = context->serving;
  int64_t credit = context->credit;
  context->frame = &scope->frame;
  context_serve(context, job->owner);
  context->credit = 0;
  struct job next = *job;
  unsigned span = trace_begin("task", "scope");
  do {
    run_task(context, scope, &next);
    context->credit++;
  } while (!load_relaxed(&seat->pool->signals) && deque_owner_size(&seat->deque) > 0 &&
           deque_pop_for(&seat->deque, job->owner, &next));
  trace_end(span);
  rota__join_finish(&scope->join, context->credit);
  context->frame = frame;
  context_serve(context, serving);
  context->credit = credit;
}

void rota_scope_init(rota_scope *storage, rota_token *token) {
  if (!storage)
    return;
  struct scope *scope = (struct scope *)storage;
  struct context *context = &rota__this_context;
  frame_init_nested(&scope->frame, context->frame, token);
  scope->owner = context;
  scope->origin = (uintptr_t)context->serving;
  scope->join.owner.run = run_stolen;
  atomic_init(&scope->join.state, 0);
  scope->own_count = 0;
  scope->first_index = context->local ? deque_bottom(&context->local->deque) : 0;
}

static inline void count_spawn(struct context *context, struct scope *scope) {
  if (likely(scope->owner == context))
    scope->own_count++;
  else if (context->serving == &scope->join.owner && context->credit > 0)
    context->credit--;
  else
    atomic_fetch_add(&scope->join.state, 2);
}

static bool queue_anywhere(struct context *context, const struct job *job) {
  rota_scheduler *scheduler;
  if (current_scheduler(context, &scheduler) != 0)
    return false;
  if (!own_slot(scheduler) && !rota__guest_sit(context, scheduler))
    return rota__group_submit(&scheduler->default_group.executor, job, 0) == 0;
  if (!deque_push(&context->seat->deque, job))
    return false;
  pool_notify(&scheduler->pool);
  return true;
}

static NOINLINE void spawn_slowly(struct scope *scope, rota_task_fn fn, void *arg) {
  if (!scope)
    return;
  if (!fn) {
    rota__frame_stop(&scope->frame, ROTA_EINVAL);
    return;
  }
  struct context *context = this_context();
  struct job job = {(job_fn)fn, arg, &scope->join.owner, scope->origin};
  count_spawn(context, scope);
  if (queue_anywhere(context, &job))
    return;
  struct frame *frame = context->frame;
  context->frame = &scope->frame;
  (void)call_unless_canceled(scope, &job);
  context->frame = frame;
  rota__join_finish(&scope->join, 1);
}

void rota_scope_spawn(rota_scope *storage, rota_task_fn fn, void *arg) {
  struct scope *scope = (struct scope *)storage;
  struct context *context = &rota__this_context;
  struct seat *seat = context->local;
  uint32_t size = seat ? deque_owner_size(&seat->deque) : 0;
  if (unlikely(size == 0 || size >= seat->deque.room || !scope || !fn)) {
    spawn_slowly(scope, fn, arg);
    return;
  }
  count_spawn(context, scope);
  deque_append(&seat->deque, &(struct job){(job_fn)fn, arg, &scope->join.owner, scope->origin});
  pool_notify(seat->pool);
}

void rota_scope_cancel(rota_scope *storage) {
  if (storage)
    rota__frame_stop(&((struct scope *)storage)->frame, ROTA_ECANCELED);
}

/* A search for the scope's jobs under other jobs. It sweeps down from the newest, then over what
 * has been pushed meanwhile, and so on, so that it looks at each cell once. */
struct dig {
  bool has_begun, is_deep;
  uint32_t start, cursor, end; /* of this sweep */
};

static NOINLINE bool dig_out(struct seat *seat, const struct scope *scope, struct dig *dig,
                             struct job *job) {
  struct deque *deque = &seat->deque;
  if (!dig->has_begun) {
    /* Older jobs are looked through only as a last resort. */
    bool is_shallow = !dig->is_deep && deque_holds(deque, scope->first_index);
    *dig = (struct dig){.has_begun = true,
                        .start = is_shallow ? scope->first_index : deque_top(deque)};
  }
  for (;;) {
    while (dig->cursor != dig->end && deque_holds(deque, --dig->cursor)) {
      *job = deque_cell_read(deque_cell_at(deque, dig->cursor));
      if (job->owner != &scope->join.owner)
        continue;
      bool taken = rota__deque_extract(deque, dig->cursor);
      pool_notify(seat->pool);
      return taken;
    }
    uint32_t bottom = deque_bottom(deque);
    if ((int32_t)(bottom - dig->start) <= 0)
      return false;
    *dig = (struct dig){.has_begun = true, .start = bottom, .cursor = bottom, .end = dig->start};
  }
}

/* Runs those of the scope's jobs that are in the local queue. Returns whether there were any. */
static inline bool run_own(struct context *context, struct scope *scope, bool digs_deep) {
  struct seat *seat = context->seat;
  struct frame *frame = context->frame;
  struct rota_context activation;
  struct dig dig;
  dig.has_begun = false;
  dig.is_deep = digs_deep;
  bool ran = false;
  struct job job;
  activation_begin(context, &activation, pool_scheduler(seat->pool));
  context->frame = &scope->frame;
  while (likely(deque_pop_for(&seat->deque, &scope->join.owner, &job)) ||
         dig_out(seat, scope, &dig, &job)) {
    run_task(context, scope, &job);
    ran = true;
    if (join_is_done(&scope->join, --scope->own_count))
      break;
    seat_checkpoint(context, seat);
  }
  context->frame = frame;
  activation_end(context, &activation);
  return ran;
}

static inline void complete(struct context *context, struct scope *scope) {
  for (bool digs_deep = false; !join_is_done(&scope->join, scope->own_count);) {
    bool ran =
        context->has_slot && context_has_stack(context) && run_own(context, scope, digs_deep);
    if (!ran && digs_deep && rota__join_await(context, &scope->join, scope->own_count))
      return;
    digs_deep = !ran;
  }
}

static NOINLINE void complete_from_outside(struct context *context, struct scope *scope) {
  if (context->seat && !join_is_done(&scope->join, scope->own_count) &&
      rota__guest_enter(context, pool_scheduler(context->seat->pool)))
    complete(context, scope);
  else {
    rota__guest_leave(context);
    complete(context, scope);
  }
  rota__guest_leave(context);
}

static NOINLINE int check_caller(const struct context *context, const struct scope *scope) {
  for (const struct frame *frame = context->frame; frame; frame = frame->outer)
    if (frame == &scope->frame)
      return ROTA_EDEADLOCK;
  return scope->owner == context ? 0 : ROTA_EINVAL;
}

int rota_scope_wait(rota_scope *storage) {
  if (!storage)
    return ROTA_EINVAL;
  struct scope *scope = (struct scope *)storage;
  struct context *context = &rota__this_context;
  if (unlikely(scope->owner != context || scope->frame.outer != context->frame)) {
    int error = check_caller(context, scope);
    if (error)
      return error;
  }
  if (likely(context->has_slot))
    complete(context, scope);
  else
    complete_from_outside(this_context(), scope);

  store_relaxed(&scope->join.state, 0);
  scope->own_count = 0;
  int outcome = frame_outcome(&scope->frame);
  if (unlikely(outcome))
    atomic_store(&scope->frame.stop, 0);
  return outcome;
}
