/* Waiting for a join, running a stolen fork, and moving a call to another executor. */
#include "runtime/task/join.h"

#include "runtime/scheduler/current.h"
#include "runtime/pool/guest.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/pool/suspend.h"
#include "runtime/task/cancel.h"

void rota__join_finish(struct join *join, int64_t count) {
  /* With the joiner asleep and nothing left, the join stays until it is woken. */
  if (atomic_fetch_sub(&join->state, 2 * count) == 2 * count + 1 && waiter_claim(join->waiter, 0))
    rota__waiter_wake(join->waiter);
}

struct joining {
  struct join *join;
  int64_t own_count;
  struct seat *seat; /* NULL if the joiner cannot help */
  struct job job;    /* has an owner once one is stolen */
};

static bool steal_for_join(struct joining *joining) {
  struct victims victims = seats_victims(&joining->seat->pool->seats);
  const struct job_owner *join = &joining->join->owner;
  struct job job;
  for (unsigned i = 0; i < victims.count; i++) {
    struct seat *victim = victim_at(victims, i);
    if (victim == joining->seat)
      continue;
    if (deque_size(&victim->deque) > 0 ? rota__deque_steal_for(&victim->deque, join, &job)
                                       : rota__fork_stack_steal(&victim->forks, join, &job)) {
      joining->job = job;
      return true;
    }
  }
  return false;
}

static bool is_done_or_can_help(void *arg) {
  struct joining *joining = arg;
  return join_is_done(joining->join, joining->own_count) ||
         (joining->seat && steal_for_join(joining));
}

static void help(struct context *context, const struct job *job) {
  struct seat *seat = context->seat;
  struct group *claimed_from = job_claimed_from(job);
  struct rota_context activation;
  seat_count_steal(seat, 1);
  if (pool_has_work(seat->pool))
    pool_notify(seat->pool);
  activation_begin(context, &activation, pool_scheduler(seat->pool));
  job->owner->run(context, job);
  activation_end(context, &activation);
  if (claimed_from)
    group_release(claimed_from, 1);
  seat_checkpoint(context, seat);
}

bool rota__join_await(struct context *context, struct join *join, int64_t own_count) {
  bool can_help = context->has_slot && context_has_stack(context);
  struct joining joining = {join, own_count, can_help ? context->seat : NULL, {.owner = NULL}};
  if (rota__wait_briefly(context, is_done_or_can_help, &joining)) {
    if (joining.job.owner)
      help(context, &joining.job);
    return !joining.job.owner;
  }
  struct waiter waiter;
  waiter_init(&waiter, context);
  join->waiter = &waiter;
  if (atomic_fetch_add(&join->state, 2 * own_count + 1) + 2 * own_count != 0)
    (void)rota__waiter_sleep(&waiter, NEVER, (struct wait_reason){"join", join});
  return true;
}

void rota__fork_run(struct context *context, const struct job *job) {
  struct fork *fork = container_of(job->owner, struct fork, join.owner);
  struct frame *frame = context->frame;
  const struct job_owner *serving = context->serving;
  context->frame = fork->frame;
  context_serve(context, job->owner);
  unsigned span = trace_begin("task", "fork");
  fork->result = fork->fn(fork->arg);
  trace_end(span);
  task_returned(context);
  context->frame = frame;
  context_serve(context, serving);
  rota__join_finish(&fork->join, 1);
}

/* Runs it here if the caller has, or can borrow, a slot of the scheduler. */
static bool run_in_slot(struct context *context, rota_scheduler *scheduler, rota_task_fn fn,
                        void *arg, int *result) {
  bool borrowed = !own_slot(scheduler);
  if (borrowed ? !rota__guest_enter(context, scheduler) : !context_has_stack(context))
    return false;
  if (!borrowed && context->current == scheduler) {
    *result = fn(arg);
    return true;
  }
  struct rota_context activation;
  activation_begin(context, &activation, scheduler);
  *result = fn(arg);
  undo_leftovers(context);
  activation_end(context, &activation);
  if (borrowed)
    rota__guest_leave(context);
  return true;
}

static int run_on(struct context *context, rota_executor *executor, rota_task_fn fn, void *arg,
                  int *result) {
  rota_scheduler *scheduler = executor->scheduler;
  if (scheduler && executor == &scheduler->default_group.executor &&
      run_in_slot(context, scheduler, fn, arg, result))
    return 0;
  /* One of its tasks must not wait for another of its places, whose holders may all be doing so. */
  if (executor->thread == context ||
      (executor_confines(executor) && frame_runs_on(context->frame, executor))) {
    /* A stolen fork of a loop's callback is off the loop's thread, which is waiting for it. */
    if (executor->thread && executor->thread != context)
      return ROTA_EDEADLOCK;
    *result = fn(arg);
    return 0;
  }
  if (!context->has_slot)
    rota__guest_leave(context);
  struct frame frame;
  frame_init_nested(&frame, context->frame, NULL);
  frame.executor = executor;
  struct fork fork;
  fork_init(&fork, &frame, context->serving, fn, arg);
  struct job job = fork_job(&fork);
  int error = executor->type->submit(executor, &job, ADMIT_NESTED);
  if (error)
    return error;
  while (!rota__join_await(context, &fork.join, 1)) {
  }
  *result = fork.result;
  return 0;
}

int rota__run_on(rota_executor *executor, rota_task_fn fn, void *arg, int *result) {
  struct context *context = this_context();
  if (executor)
    return run_on(context, executor, fn, arg, result);
  rota_scheduler *scheduler;
  int error;
  while (!(error = current_scheduler(context, &scheduler)) &&
         current_has_ended(context, error = run_on(context, &scheduler->default_group.executor, fn,
                                                   arg, result))) {
  }
  return error;
}
