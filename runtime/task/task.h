/* Tasks with a handle. A task goes through these steps, skipping those that do not apply:
 *
 *   accepted -> the earlier task ends -> its delay passes -> queued -> its function runs
 *            -> its attached children end -> `done` -> published
 *
 * With a `done_executor`, `done` is queued there just after the task is published instead.
 *
 * start.c accepts it, delay.c times it, run.c queues and runs it, and finish.c publishes it. While
 * it is in no queue it has a hold on its executor, which therefore cannot end. combine.c makes the
 * tasks that have no function. */
#ifndef ROTA_RUNTIME_TASK_TASK_H
#define ROTA_RUNTIME_TASK_TASK_H

#include "runtime/scheduler/monitor.h"
#include "runtime/os/generation.h"
#include "runtime/task/cancel.h"
#include "runtime/context/wait_list.h"

#include <rota/task.h>

/* Something that is told, once, that a task has ended. */
struct task_listener {
  struct task_listener *next;
  void (*notify)(struct task_listener *listener, int result);
};

/* task.listeners is the newest listener's address, perhaps with the first flag; or the second. */
#define TASK_HAS_WAITERS ((uintptr_t)1)
#define TASK_ENDED ((uintptr_t)2)

/* task.flags, beside the public ones. */
enum { TASK_IS_CONTINUATION = 8, TASK_IS_PERIODIC = 16 };

enum task_stage { TASK_PENDING, TASK_STARTED, TASK_CANCELED };

/* What the task's job does when it next runs. */
enum task_step {
  STEP_BODY,
  STEP_FINISH, /* the children have ended, and `done` must run where the function ran */
  STEP_DONE,   /* `done`, on `done_executor` */
};

struct task_delay;

/* Unless it says otherwise a field is fixed, or belongs to whoever has the task's next step. */
struct rota_task {
  struct frame frame;
  job_fn fn;
  void *arg;
  _Atomic uintptr_t listeners; /* any thread adds to it */
  struct wait_list waiters;
  union { /* it is in one place at a time */
    struct task_listener listener;
    struct chore chore;
    rota_task *next_ended;
  };
  rota_done_fn done;
  rota_executor *done_executor;
  rota_task *parent; /* that it is attached to */
  const char *name;
  struct task_delay *delay;
  const struct context *thread; /* its executor's, which may be gone when a waiter asks */
  _Atomic uint32_t references;  /* the handles, and one until its last step */
  _Atomic uint32_t parts;       /* its function and its attached children, while unfinished */
  _Atomic int result;           /* children may set it too */
  int earlier_result;
  _Atomic uint32_t local_index; /* where it may be in a local queue */
  _Atomic uint8_t stage;        /* a start and a cancel race to swap it */
  uint8_t step, flags;
  uint8_t forks; /* rota__generation when it was made */
};

_Static_assert(sizeof(rota_task) <= BLOCK_SIZE, "a task must fit in a block");

static inline bool task_has_ended(const rota_task *task) {
  /* Pairs with the exchange in publish, so the result and the task's writes are seen. */
  return atomic_load(&task->listeners) == TASK_ENDED;
}

/* Whether it was unfinished when this process was forked, and so never will be. */
static inline bool task_is_forked(const rota_task *task) {
  return task->forks != (uint8_t)rota__generation && !task_has_ended(task);
}

/* start.c: a task with no function, or NULL. */
rota_task *rota__task_make(struct context *context, uint32_t references);

/* run.c */

extern const struct job_owner rota__task_owner;

/* Queues the task's next step. Returns the executor's answer. */
int rota__task_submit(rota_task *task, unsigned admission);
/* The same for a task that has a hold, which this drops. It cannot fail. */
void rota__task_deliver(rota_task *task, unsigned admission);
/* Runs the function of a task that the caller has taken from a queue. */
void rota__task_run(struct context *context, rota_task *task, bool is_inline);
/* Its two halves: calling the function, and all that follows. */
int rota__task_call(struct context *context, rota_task *task);
void rota__task_end(struct context *context, rota_task *task, int result, unsigned admission);

/* delay.c */

/* Returns 0, ROTA_ENOMEM or ROTA_ETHREAD. */
int rota__delay_create(rota_task *task, uint64_t delay_ms, uint64_t period_ms);
/* Delivers the task after its delay, or at its next period. */
void rota__delay_arm(rota_task *task);
/* Delivers it now, if it is waiting for that. */
void rota__delay_cut_short(rota_task *task);
/* The task will not be armed again. */
void rota__delay_end(rota_task *task);

/* finish.c */

/* Makes the result known, and drops the task's own reference or passes it to a queued `done`.
 * `admission` is for continuations. */
void rota__task_publish(struct context *context, rota_task *task, unsigned admission);
/* Notifies at once if the task has ended. */
void rota__task_add_listener(rota_task *task, struct task_listener *listener);
/* As rota__event_listen. Undo by leaving the task's `waiters`. */
bool rota__task_listen(rota_task *task, struct wait_node *node, struct waiter *waiter, int outcome);

/* Tasks whose end is being published on this thread. Ending one task can end others, a million
 * deep, so they are queued here and not on the stack. */
struct task_cascade {
  rota_task *ended;
  unsigned admission;
};

#endif
