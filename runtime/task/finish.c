/* Publishing a task's end. That can end other tasks, a million deep, so they are kept in a list and
 * not on the stack. No user code runs until all of it is announced. */
#include "runtime/pool/pool.h"
#include "runtime/scheduler/executor.h"
#include "runtime/task/task.h"

static void prepend(rota_task **list, rota_task *task) {
  task->next = *list;
  *list = task;
}

static void child_ended(rota_task *parent, int result, rota_task **ready) {
  int none = 0;
  if (result)
    (void)atomic_compare_exchange_strong(&parent->result, &none, result);
  if (atomic_fetch_sub(&parent->parts, 1) != 1)
    return;
  if (parent->done && !parent->done_executor) {
    parent->step = STEP_FINISH;
    rota__task_deliver(parent, 0);
  } else {
    prepend(ready, parent);
  }
}

static NOINLINE void tell_waiters(rota_task *task, rota_task **ready) {
  struct waiter *claimed;
  lock(&task->waiters.lock);
  (void)rota__wait_list_claim_all(&task->waiters, &claimed);
  rota__dependents_take(task, ready);
  unlock(&task->waiters.lock);
  rota__waiter_wake(claimed);
}

static void publish(rota_task *task, rota_task **ready) {
  if (unlikely(task->flags & (TASK_IS_ALL | TASK_IS_ANY)))
    rota__inputs_conclude(task);
  bool is_awaited = atomic_exchange(&task->end, TASK_HAS_ENDED) & TASK_IS_AWAITED;
  if (task->parent)
    child_ended(task->parent, load_relaxed(&task->result), ready);
  if (is_awaited)
    tell_waiters(task, ready);
  if (task->done_executor) {
    task->step = STEP_DONE;
    rota__task_deliver(task, 0);
  } else {
    rota_task_release(task);
  }
}

/* Only a continuation that has yet to run is both that and unfinished. */
static bool is_following(const rota_task *task) {
  return task->flags & TASK_IS_CONTINUATION && load_relaxed(&task->parts) > 0;
}

static bool goes_to_local_queue(const rota_task *task) {
  const struct seat *seat = rota__here.slot;
  return seat && task->frame.executor == seat->pool->default_group->executor &&
         !(task->flags & (ROTA_TASK_FAIR | ROTA_TASK_LONG_RUNNING));
}

/* A worker goes on with its newest job, so the continuations that it will find are queued in
 * reverse. Anybody else takes the oldest. */
static NOINLINE void go_through(rota_task *ready, const struct callouts *callouts,
                                unsigned admission) {
  rota_task *reversed = NULL;
  for (rota_task *task; (task = ready);) {
    ready = task->next;
    if (!is_following(task))
      publish(task, &ready);
    else if (!rota__task_is_due(task))
      continue;
    else if (admission & ADMIT_QUIETLY && goes_to_local_queue(task))
      prepend(&reversed, task);
    else
      rota__task_deliver(task, ADMIT_NESTED);
  }
  for (rota_task *task; (task = reversed);) {
    reversed = task->next;
    rota__task_deliver(task, ADMIT_NESTED | (reversed || callouts->first ? 0 : admission));
  }
}

void rota__task_publish(rota_task *task, unsigned admission) {
  struct strand *strand = this_strand();
  const struct callout *cause = &task->callout;
  struct callouts callouts;
  rota_task *ready = NULL;
  callouts_defer(strand, &callouts);
  publish(task, &ready);
  if (ready)
    go_through(ready, &callouts, admission);
  callouts_resume(strand, &callouts, cause);
}
