/* Publishing a task's end, and waiting for it. */
#include "runtime/scheduler/scheduler.h"
#include "runtime/pool/suspend.h"
#include "runtime/task/task.h"

static struct task_listener *newest_listener(uintptr_t word) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  return (struct task_listener *)(word & ~TASK_HAS_WAITERS);
}

void rota__task_add_listener(rota_task *task, struct task_listener *listener) {
  uintptr_t word = atomic_load(&task->listeners);
  while (word != TASK_ENDED) {
    listener->next = newest_listener(word);
    if (atomic_compare_exchange_weak(&task->listeners, &word,
                                     (uintptr_t)listener | (word & TASK_HAS_WAITERS)))
      return;
  }
  listener->notify(listener, load_relaxed(&task->result));
}

bool rota__task_listen(rota_task *task, struct wait_node *node, struct waiter *waiter,
                       int outcome) {
  node->next = NULL;
  rota__wait_list_lock(&task->waiters);
  uintptr_t word = atomic_load(&task->listeners);
  while (word != TASK_ENDED &&
         !atomic_compare_exchange_weak(&task->listeners, &word, word | TASK_HAS_WAITERS)) {
  }
  if (word != TASK_ENDED)
    rota__wait_list_add(&task->waiters, node, waiter, outcome);
  rota__wait_list_unlock(&task->waiters);
  return word != TASK_ENDED;
}

static void notify_oldest_first(struct task_listener *newest, int result) {
  struct task_listener *oldest = NULL;
  for (struct task_listener *next; newest; newest = next) {
    next = newest->next;
    newest->next = oldest;
    oldest = newest;
  }
  for (struct task_listener *next; oldest; oldest = next) {
    next = oldest->next;
    oldest->notify(oldest, result);
  }
}

static void add_to(struct task_cascade *cascade, rota_task *task) {
  task->next_ended = cascade->ended;
  cascade->ended = task;
}

static void child_ended(struct task_cascade *cascade, rota_task *parent, int result) {
  int none = 0;
  if (result)
    (void)atomic_compare_exchange_strong(&parent->result, &none, result);
  if (atomic_fetch_sub(&parent->parts, 1) != 1)
    return;
  if (parent->done && !parent->done_executor) {
    parent->step = STEP_FINISH;
    rota__task_deliver(parent, 0);
  } else {
    add_to(cascade, parent);
  }
}

static void publish(struct task_cascade *cascade, rota_task *task) {
  int result = load_relaxed(&task->result);
  uintptr_t word = atomic_exchange(&task->listeners, TASK_ENDED);
  if (word & TASK_HAS_WAITERS) {
    rota__wait_list_lock(&task->waiters);
    struct waiter *claimed = rota__wait_list_claim(&task->waiters, SIZE_MAX);
    rota__wait_list_unlock(&task->waiters);
    rota__waiter_wake(claimed);
  }
  rota_task *parent = task->parent;
  if (task->done_executor) {
    task->step = STEP_DONE;
    rota__task_deliver(task, 0);
  } else {
    rota_task_release(task);
  }
  notify_oldest_first(newest_listener(word), result);
  if (parent)
    child_ended(cascade, parent, result);
}

void rota__task_publish(struct context *context, rota_task *task, unsigned admission) {
  if (context->cascade) {
    add_to(context->cascade, task);
    return;
  }
  struct task_cascade cascade = {NULL, admission};
  context->cascade = &cascade;
  publish(&cascade, task);
  while ((task = cascade.ended)) {
    cascade.ended = task->next_ended;
    publish(&cascade, task);
  }
  context->cascade = NULL;
}

static bool take_from_local_queue(struct seat *seat, const rota_task *task) {
  struct deque *deque = &seat->deque;
  uint32_t index = load_relaxed(&task->local_index);
  struct job job = deque_cell_read(deque_cell_at(deque, index));
  if (!deque_holds(deque, index) || job.owner != &rota__task_owner || job.arg != task || job.origin)
    return false;
  bool is_buried = index + 1 != deque_bottom(deque);
  bool taken = rota__deque_extract(deque, index);
  if (is_buried)
    pool_notify(seat->pool);
  return taken;
}

static void run_inline_if_local(struct context *context, rota_task *task) {
  struct seat *seat = context->seat;
  if (!context->has_slot || !context_has_stack(context) || !take_from_local_queue(seat, task))
    return;
  struct rota_context activation;
  activation_begin(context, &activation, pool_scheduler(seat->pool));
  rota__task_run(context, task, true);
  activation_end(context, &activation);
  seat_checkpoint(context, seat);
}

/* Whether the task cannot end before the caller returns. */
static bool depends_on_caller(const rota_task *task, const struct context *context) {
  if (task->fn && atomic_load(&task->stage) != TASK_STARTED &&
      (task->thread == context || frame_occupies(context->frame, task->frame.executor)))
    return true;
  bool has_children = atomic_load(&task->parts) > 0 && atomic_load(&task->stage) == TASK_STARTED;
  for (const struct frame *frame = context->frame; frame; frame = frame->outer) {
    const rota_task *own = frame->is_task ? container_of(frame, rota_task, frame) : NULL;
    for (; own; own = has_children ? own->parent : NULL)
      if (own == task)
        return true;
  }
  return false;
}

static bool has_ended(void *task) {
  return task_has_ended(task);
}

static int await_end(rota_task *task, uint64_t timeout_ms) {
  struct context *context = this_context();
  if (task_is_forked(task))
    return ROTA_EFORKED;
  if (timeout_ms == 0)
    return ROTA_ETIMEDOUT;
  uint64_t deadline = deadline_after(timeout_ms);
  if (timeout_ms == ROTA_FOREVER)
    run_inline_if_local(context, task);
  if (task_has_ended(task) || rota__wait_briefly(context, has_ended, task))
    return 0;
  if (deadline == NEVER && depends_on_caller(task, context))
    return task_has_ended(task) ? 0 : ROTA_EDEADLOCK;
  struct waiter waiter;
  struct wait_node node;
  waiter_init(&waiter, context);
  if (!rota__task_listen(task, &node, &waiter, 0))
    return 0;
  int outcome = rota__waiter_sleep(&waiter, deadline, (struct wait_reason){"task", task});
  if (outcome == ROTA_ETIMEDOUT)
    rota__wait_list_leave(&task->waiters, &node);
  return outcome;
}

int rota_task_wait(rota_task *task, uint64_t timeout_ms, int *result) {
  if (!task)
    return ROTA_EINVAL;
  int error = task_has_ended(task) ? 0 : await_end(task, timeout_ms);
  if (!error && result)
    *result = load_relaxed(&task->result);
  return error;
}
