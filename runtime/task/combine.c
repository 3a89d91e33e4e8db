/* Tasks that have no function: ended by other tasks, or by hand. */
#include "runtime/task/task.h"

#include <stdlib.h>

static void end_with(rota_task *task, int result) {
  store_relaxed(&task->result, result);
  rota__task_publish(this_context(), task, 0);
}

static int check(rota_task **out, rota_task *const *tasks, size_t count) {
  if (!out || count > INT_MAX || (count > 0 && !tasks))
    return ROTA_EINVAL;
  for (size_t i = 0; i < count; i++)
    if (!tasks[i] || task_is_forked(tasks[i]))
      return tasks[i] ? ROTA_EFORKED : ROTA_EINVAL;
  return 0;
}

/* Allocates a header with `count` parts after it, and the task that it will end. */
static void *make(size_t header_size, size_t count, size_t part_size, rota_task **task) {
  void *block = count <= (SIZE_MAX - header_size) / part_size
                    ? malloc(header_size + count * part_size)
                    : NULL;
  *task = block ? rota__task_make(this_context(), 2) : NULL;
  if (*task)
    return block;
  free(block);
  return NULL;
}

struct all_part {
  struct task_listener listener;
  struct all *all;
  int result; /* read by whoever takes `pending` to 0 */
};

struct all {
  rota_task *task;
  size_t count;
  _Atomic size_t pending; /* the parts, and their maker */
  struct all_part parts[];
};

static void all_step(struct all *all) {
  if (atomic_fetch_sub(&all->pending, 1) != 1)
    return;
  int result = 0;
  for (size_t i = 0; i < all->count && !result; i++)
    result = all->parts[i].result;
  rota_task *task = all->task;
  free(all);
  end_with(task, result);
}

static void on_part_ended(struct task_listener *listener, int result) {
  struct all_part *part = container_of(listener, struct all_part, listener);
  part->result = result;
  all_step(part->all);
}

int rota_task_when_all(rota_task **out, rota_task *const *tasks, size_t count) {
  int error = check(out, tasks, count);
  if (error)
    return error;
  rota_task *task;
  struct all *all = make(sizeof *all, count, sizeof all->parts[0], &task);
  if (!all)
    return ROTA_ENOMEM;
  *all = (struct all){task, count, count + 1};
  for (size_t i = 0; i < count; i++) {
    all->parts[i] = (struct all_part){.listener.notify = on_part_ended, .all = all};
    rota__task_add_listener(tasks[i], &all->parts[i].listener);
  }
  *out = task; /* only now, since it may be one of `tasks` */
  all_step(all);
  return 0;
}

/* A waiter and not a listener, so that it can leave the losers, which may live for long. */
struct any {
  struct waiter waiter;
  rota_task *task;
  size_t count;
  _Atomic unsigned pending; /* the winner, and the maker */
  struct {
    struct wait_node node;
    rota_task *task;
  } parts[];
};

static void any_step(struct any *any) {
  if (atomic_fetch_sub(&any->pending, 1) != 1)
    return;
  for (size_t i = 0; i < any->count; i++) {
    rota__wait_list_leave(&any->parts[i].task->waiters, &any->parts[i].node);
    rota_task_release(any->parts[i].task);
  }
  rota_task *task = any->task;
  int winner = atomic_load(&any->waiter.outcome);
  free(any);
  end_with(task, winner);
}

static void on_first_ended(struct waiter *waiter, int outcome) {
  (void)outcome;
  any_step(container_of(waiter, struct any, waiter));
}

int rota_task_when_any(rota_task **out, rota_task *const *tasks, size_t count) {
  int error = count > 0 ? check(out, tasks, count) : ROTA_EINVAL;
  if (error)
    return error;
  rota_task *task;
  struct any *any = make(sizeof *any, count, sizeof any->parts[0], &task);
  if (!any)
    return ROTA_ENOMEM;
  *any = (struct any){.task = task, .pending = 2};
  waiter_init_callback(&any->waiter, on_first_ended);
  size_t heard = 0;
  for (; heard < count; heard++) {
    if (!rota__task_listen(tasks[heard], &any->parts[heard].node, &any->waiter, (int)heard))
      break;
    rota_task_reference(any->parts[heard].task = tasks[heard]);
  }
  any->count = heard;
  if (heard < count && waiter_claim(&any->waiter, (int)heard))
    atomic_fetch_sub(&any->pending, 1);
  *out = task;
  any_step(any);
  return 0;
}

/* A promise is its task under another name, with a reference of its own. */
static rota_task *task_of(rota_promise *promise) {
  return (rota_task *)promise;
}

int rota_promise_create(rota_promise **out, rota_task **task) {
  if (!out || !task)
    return ROTA_EINVAL;
  rota_task *made = rota__task_make(this_context(), 3);
  if (!made)
    return ROTA_ENOMEM;
  *task = made;
  *out = (rota_promise *)made;
  return 0;
}

int rota_promise_complete(rota_promise *promise, int result) {
  if (!promise)
    return ROTA_EINVAL;
  rota_task *task = task_of(promise);
  if (task_is_forked(task))
    return ROTA_EFORKED;
  if (atomic_exchange(&task->stage, TASK_STARTED) != TASK_PENDING)
    return ROTA_EBUSY;
  end_with(task, result);
  return 0;
}

void rota_promise_release(rota_promise *promise) {
  (void)rota_promise_complete(promise, ROTA_ECANCELED);
  rota_task_release(task_of(promise));
}
