/* Tasks with a handle. A task goes through these steps, skipping those that do not apply:
 *
 *   accepted -> its inputs end -> its delay passes -> queued -> its function runs
 *            -> its attached children end -> `done` -> published
 *
 * With a `done_executor`, `done` is queued there just after the task is published instead. While a
 * task is in no queue it has a hold on its executor, which therefore cannot end.
 *
 * start.c accepts it, record.c ties it to its inputs, delay.c times it, run.c queues and runs it,
 * finish.c publishes it, and wait.c waits for that. combine.c makes the tasks with no function. */
#ifndef ROTA_RUNTIME_TASK_TASK_H
#define ROTA_RUNTIME_TASK_TASK_H

#include "runtime/context/callout.h"
#include "runtime/scheduler/runtime.h"
#include "runtime/task/cancel.h"

#include <rota/task.h>

/* task.flags, beside the public ones. */
enum { TASK_IS_CONTINUATION = 8, TASK_IS_PERIODIC = 16, TASK_IS_ALL = 32, TASK_IS_ANY = 64 };

/* task.end */
enum { TASK_IS_AWAITED = 1, TASK_HAS_ENDED = 2 };

enum task_stage {
  TASK_PENDING,
  TASK_STARTED,
  TASK_CANCELED,
  TASK_RETURNED, /* and its children may yet be running */
};

/* What happens to the task next. */
enum task_step {
  STEP_BODY,
  STEP_FINISH, /* the children have ended, and `done` must run where the function ran */
  STEP_DONE,   /* `done`, on `done_executor` */
  STEP_INPUTS, /* it waits for those */
};

/* A task that another one, its dependent, is waiting for. */
struct input {
  rota_task *source;     /* referenced; changed under the dependent's lock */
  struct inputs *inputs; /* fixed */
  /* Under the source's lock: its place among that one's dependents. */
  struct input *next, **link; /* `link` is NULL when it has none */
};

/* A continuation has one, and keeps this until it is freed. So does a canceled one its source,
 * since its own continuations must still wait for that. */
struct inputs {
  rota_task *dependent;   /* fixed */
  size_t count;           /* fixed */
  _Atomic int64_t needed; /* whoever takes this from 1 to 0 has the dependent's next step */
  size_t last;            /* which input that was */
  struct input each[];
};

/* Unless it says otherwise a field is fixed, or belongs to whoever has the task's next step. */
struct rota_task {
  struct frame frame;
  job_fn fn;
  void *arg;
  struct wait_list waiters; /* its lock is the task's; its generation is the one that made it */
  struct input *dependents; /* under the lock; the newest first */
  struct inputs *inputs;    /* a when_all or when_any clears this under the lock */
  union {                   /* it is in one place at a time */
    struct callout callout;
    struct chore chore;
    rota_task *next;
  };
  rota_done_fn done;
  rota_executor *done_executor;
  rota_task *parent; /* that it is attached to */
  const char *name;
  struct delay *delay;
  const struct thread *thread; /* its executor's, which may be gone when a waiter asks */
  /* Handles and dependents; and one until its last step, unless it is a when_all or when_any. */
  _Atomic uint32_t references;
  _Atomic uint32_t parts; /* its function and its attached children, while unfinished */
  _Atomic int result;     /* children may set it too */
  int earlier_result;
  _Atomic uint32_t local_index; /* where it may be in a local queue */
  _Atomic uint8_t stage;        /* a start and a cancel race to swap it */
  _Atomic uint8_t end;          /* a waiter or a dependent marks it under the lock */
  uint8_t step, flags;
};

_Static_assert(sizeof(rota_task) <= BLOCK_SIZE, "a task must fit in a block");

static inline bool task_has_ended(const rota_task *task) {
  /* Pairs with the exchange in publish, so the result and the task's writes are seen. */
  return atomic_load(&task->end) & TASK_HAS_ENDED;
}

/* Needs the lock. Returns false if it has ended; otherwise its end will take the lock. */
static inline bool task_mark_awaited(rota_task *task) {
  return !(atomic_fetch_or(&task->end, TASK_IS_AWAITED) & TASK_HAS_ENDED);
}

/* Whether it was unfinished when this process was forked, and so never will be. */
static inline bool task_is_forked(const rota_task *task) {
  return task->waiters.generation != rota__generation && !task_has_ended(task);
}

/* Whether it will not start (again). */
static inline bool task_is_canceled(const rota_task *task) {
  return atomic_load(&task->stage) == TASK_CANCELED || token_is_canceled(task->frame.token);
}

/* For a canceled continuation. Takes its next step, if that was to wait for the earlier task. */
static inline bool task_stop_following(rota_task *task) {
  int64_t needed = 1;
  return task->flags & TASK_IS_CONTINUATION &&
         atomic_compare_exchange_strong(&task->inputs->needed, &needed, 0);
}

/* record.c */

/* A task with no function, or NULL. */
rota_task *rota__task_make(uint32_t references);
/* Frees one that nobody else has seen, and that has only a function. */
void rota__task_discard(rota_task *task);

/* Gives it these inputs, which it does not yet wait for. Returns false without memory. */
bool rota__inputs_make(rota_task *task, rota_task *const *sources, size_t count);
/* Makes a when_all or a when_any wait. Returns whether the caller has its next step. */
bool rota__inputs_await(rota_task *task);
/* Then gives it its result, and lets go of them. */
void rota__inputs_conclude(rota_task *task);
/* Makes a continuation wait, at first or when its input has ended. Returns as above. */
bool rota__inputs_follow(rota_task *task);
/* For a continuation whose function is over or will never run. Of a chain of canceled ones before
 * it, it keeps none that has ended, so that those who follow it need not walk the chain. */
void rota__inputs_leave(rota_task *task);
/* Needs the lock of a task that has ended. Puts the dependents that can now go on in front of
 * `*ready`, oldest first. */
void rota__dependents_take(rota_task *task, rota_task **ready);

/* run.c */

extern const struct job_owner rota__task_owner;

/* Queues the task's next step. Returns the executor's answer. */
int rota__task_submit(rota_task *task, unsigned admission);
/* The same for a task that has a hold, which this drops. It cannot fail, and calls a user's
 * executor through a callout. */
void rota__task_deliver(rota_task *task, unsigned admission);
/* What the callout does. A rota_fn. */
void rota__task_deliver_now(void *task);
/* Runs the function of a task that the caller has taken from a queue. */
void rota__task_run(rota_task *task, bool is_inline);
/* Its two halves: calling the function, and all that follows. */
int rota__task_call(rota_task *task);
void rota__task_end(rota_task *task, int result, unsigned admission);

/* delay.c: for a task that waits for a time, or that a token must reach while it waits. */

/* Both times may be 0. Returns 0, ROTA_ENOMEM or ROTA_ETHREAD. */
int rota__delay_create(rota_task *task, uint64_t delay_ms, uint64_t period_ms);
/* Delivers the task after its delay, or at its next period. Returns false if it has neither. */
bool rota__delay_arm(rota_task *task);
/* Has it wait for its earlier task, and then for its delay. Returns true if there is neither left,
 * so that the caller must deliver it. */
bool rota__task_is_due(rota_task *task);
/* Delivers a canceled task now, if it is waiting for a time or for an earlier task. */
void rota__task_cut_short(rota_task *task);
/* The task will not wait again. */
void rota__delay_end(rota_task *task);
/* For the monitor: has a worker call rota__task_deliver_now. Returns false if that must wait. */
bool rota__delay_pass_to_worker(rota_task *task);

/* finish.c */

/* Makes the result known, and drops a reference or passes it to a queued `done`. ADMIT_QUIETLY says
 * that the caller is a worker that looks for its next task straight afterwards. */
void rota__task_publish(rota_task *task, unsigned admission);

#endif
