/** @file
 * Tasks with a handle: results, continuations, delays and dependencies.
 */
#ifndef ROTA_TASK_H
#define ROTA_TASK_H

#include <rota/base.h>

ROTA_BEGIN_DECLS

/** Flags for rota_task_options. */
enum {
  /** Joins the FIFO, even when a task of the same scheduler starts it. */
  ROTA_TASK_FAIR = 1,
  /** Gets its own thread, at the scheduler's priority, and no slot. For a scheduler only. */
  ROTA_TASK_LONG_RUNNING = 2,
  /** The running task, which must have a handle, ends only after this one and takes on its error.
   * Without a token of its own, this one inherits that task's cancellation. */
  ROTA_TASK_ATTACHED = 4
};

/** How to run a task. */
typedef struct {
  rota_executor *executor; /**< NULL: the current scheduler. */
  rota_token *token;       /**< If canceled before the task starts, it ends as ROTA_ECANCELED. */
  unsigned flags;          /**< `ROTA_TASK_*` flags. */
  uint64_t delay_ms;       /**< Before it is queued; for a continuation, after the earlier task. */
  /** Gets the result and the task's `arg`, once, whether the task ran or was canceled. */
  rota_done_fn done;
  /** Where `done` runs. NULL: where the task ran, before its waiters and continuations. Otherwise
   * it is submitted once the task has ended, so a waiter may return first. */
  rota_executor *done_executor;
  const char *name;         /**< For traces and dumps; borrowed until the task has ended. */
  uint64_t room_timeout_ms; /**< How long to wait for room in a full queue. */
  uint64_t reserved[4];     /**< Zero. */
} rota_task_options;

/**
 * Starts `fn(arg)`. `out` may be NULL; otherwise undo with rota_task_release(). `*out` is written
 * before the task can run.
 * @return 0, ROTA_ETHREAD for a long-running or delayed task, or as rota_executor_schedule().
 */
ROTA_API int rota_task_start(rota_task **out, rota_task_fn fn, void *arg,
                             const rota_task_options *options);

/**
 * Starts `fn(result, arg)` once `after` has ended, whatever its outcome. It holds no thread until
 * then, but keeps its scheduler running.
 * @return As rota_task_start().
 */
ROTA_API int rota_task_then(rota_task **out, rota_task *after, rota_then_fn fn, void *arg,
                            const rota_task_options *options);

/**
 * Runs `fn(arg)` every `period_ms` (1 or more), first after `delay_ms`, or after one period if
 * that is 0. Runs never overlap, and missed ones are skipped. The task ends when `fn` returns
 * anything but 0, or when it is canceled; until then it keeps its scheduler running.
 * @return As rota_task_start().
 */
ROTA_API int rota_task_every(rota_task **out, uint64_t period_ms, rota_task_fn fn, void *arg,
                             const rota_task_options *options);

/**
 * Waits until the task has ended, and stores its outcome in `*result`, which may be NULL. Without
 * a timeout, a task that is still in the caller's local queue runs inline.
 * @return 0 whatever the outcome, ROTA_ETIMEDOUT, ROTA_EFORKED, or ROTA_EDEADLOCK for an untimed
 * wait for the caller's own task, one that it is attached to or one bound for its loop; or for a
 * task of its limited executor, when the tasks in all the other places are waiting likewise.
 */
ROTA_API int rota_task_wait(rota_task *task, uint64_t timeout_ms, int *result);

/**
 * Keeps the task from starting. It ends as ROTA_ECANCELED by its turn, without waiting for
 * its delay or for an earlier task; its own continuations still come after that one. A periodic
 * task finishes the run that it is in.
 * @return 0 if it will never start (again), ROTA_EBUSY if it has started or has no function, or
 * ROTA_EFORKED.
 */
ROTA_API int rota_task_cancel(rota_task *task);

/** Adds a reference; undo with rota_task_release(). */
ROTA_API void rota_task_reference(rota_task *task);

/** Drops a reference. The task goes on, if it has a function or anything follows it. */
ROTA_API void rota_task_release(rota_task *task);

/**
 * Makes a task that ends once all of 0 to INT_MAX tasks have. Its result is the first in `tasks`
 * that is not 0. It holds no thread.
 * @return 0, ROTA_ENOMEM or ROTA_EFORKED.
 */
ROTA_API int rota_task_when_all(rota_task **out, rota_task *const *tasks, size_t count);

/**
 * Makes a task that ends once one of 1 to INT_MAX tasks has. Its result is that task's index.
 * @return 0, ROTA_ENOMEM or ROTA_EFORKED.
 */
ROTA_API int rota_task_when_any(rota_task **out, rota_task *const *tasks, size_t count);

/** The right to end a task by hand, for a result that comes from a callback. */
typedef struct rota_promise rota_promise;

/**
 * Makes a task that has no function, and the promise that ends it. Release both.
 * @return 0 or ROTA_ENOMEM.
 */
ROTA_API int rota_promise_create(rota_promise **out, rota_task **task);

/**
 * Ends the promise's task with `result`.
 * @return 0, ROTA_EBUSY if it has already ended, or ROTA_EFORKED.
 */
ROTA_API int rota_promise_complete(rota_promise *promise, int result);

/** Frees the promise. If it was never completed, its task ends as ROTA_ECANCELED. */
ROTA_API void rota_promise_release(rota_promise *promise);

ROTA_END_DECLS

#endif
