/** @file
 * Executors of your own. Rota hands you pieces of work; you decide where and when each one runs.
 *
 * To order work by something that differs from task to task, such as a deadline, make an executor
 * for each value, keep the value in its `arg`, and let them all feed one queue. An executor is one
 * small allocation, and can be released as soon as its tasks have been started.
 */
#ifndef ROTA_CUSTOM_EXECUTOR_H
#define ROTA_CUSTOM_EXECUTOR_H

#include <rota/base.h>

ROTA_BEGIN_DECLS

/** A task, a continuation, a `done` callback or part of an algorithm, ready to run. */
typedef struct rota_work rota_work;

/** What an executor is made of. */
typedef struct {
  /**
   * Takes `work` and returns 0; you must then pass it to rota_work_run() or rota_work_hand_back()
   * exactly once, which you may do before you return. Or refuses it with a negative code (a
   * positive one is negated), and never touches it again.
   *
   * A refusal comes back from the call that offered the work. If that call has already returned,
   * as for a continuation or a delayed task, the task ends with the code as its result instead.
   * A refused `done` runs on the thread that offered it. Nobody waits for room after ROTA_EFULL.
   *
   * Required. Any thread can call it, and several at once.
   */
  int (*submit)(rota_work *work, void *arg);
  /**
   * Runs once, after the last reference is dropped, the last work bound for the executor has run
   * and the last `submit` has returned. It runs on the thread that did the last of these, so it
   * may be inside rota_work_run(). Optional.
   */
  rota_fn destroy;
  void *arg; /**< For both callbacks. */
  /**
   * Your promise of the most work that you run at once, up to ROTA_MAX_CONCURRENCY; 0 for none.
   * Algorithms split no wider. As in a limited group, an untimed wait in its work for a later task
   * of its own gives ROTA_EDEADLOCK once that many would be waiting.
   */
  unsigned max_concurrency;
  uint64_t reserved[4]; /**< Zero. */
} rota_executor_options;

/**
 * Creates an executor; undo with rota_executor_release(). In a forked child it refuses work with
 * ROTA_EFORKED.
 * @return 0 or ROTA_ENOMEM.
 */
ROTA_API int rota_executor_create(rota_executor **out, const rota_executor_options *options);

/** Adds a reference; undo with rota_executor_release(). Ignores a borrowed executor. */
ROTA_API void rota_executor_reference(rota_executor *executor);

/** Drops a reference. Work that was accepted is still submitted. Ignores a borrowed executor. */
ROTA_API void rota_executor_release(rota_executor *executor);

/**
 * Runs `work` on this thread, and frees it. A task that has been canceled ends without running.
 * @return 0, or ROTA_EFORKED for work from before a fork, which is freed but not run.
 */
ROTA_API int rota_work_run(rota_work *work);

/**
 * Gives up `work` that you took and will not run, as when your threads are stopping. It runs on
 * `executor` instead, or on the default scheduler if that is NULL.
 * @return As rota_executor_schedule() without waiting. After a failure the work is still yours.
 */
ROTA_API int rota_work_hand_back(rota_work *work, rota_executor *executor);

ROTA_END_DECLS

#endif
