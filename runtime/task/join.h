/* Waiting for forked work: what invoke, scopes and the algorithms share.
 *
 * A join counts its unfinished jobs in two parts: a plain number that only the joiner keeps, and an
 * atomic one for everybody else. Jobs that nobody steals never touch the atomic.
 *
 * While it waits, a joiner may steal a job of its own join, or one whose `origin` is its join: that
 * was forked by a thief in the middle of one of its jobs, so the join cannot return without it. */
#ifndef ROTA_RUNTIME_TASK_JOIN_H
#define ROTA_RUNTIME_TASK_JOIN_H

#include "runtime/task/nest.h"

static inline bool join_is_done(const struct join *join, int64_t own_count) {
  /* Acquire: pairs with rota__join_finish, so the jobs' writes are seen. */
  return atomic_load_explicit(&join->state, memory_order_acquire) + 2 * own_count == 0;
}

/* Counts `count` jobs as finished. The join may be gone as soon as it has. */
void rota__join_finish(struct join *join, int64_t count);

/* Returns true once the join is done, or false after helping with one job. If the caller
 * `has_left_jobs` of the join in its seat, it also returns false when it is cornered. */
bool rota__join_await(struct join *join, int64_t own_count, bool has_left_jobs);

/* Whether the caller may run the jobs in its seat now. A guest borrows a slot for that. */
bool rota__may_run_own_jobs(void);

void rota__fork_run(const struct job *job);

static inline void fork_init(struct fork *fork, struct frame *frame, rota_task_fn fn, void *arg) {
  fork->join.owner.run = rota__fork_run;
  atomic_init(&fork->join.state, 0);
  fork->frame = frame;
  fork->origin = rota__here.serving;
  fork->fn = fn;
  fork->arg = arg;
}

/* Runs `fn(arg)` on `executor` (NULL: the current scheduler), as part of the caller's frame and in
 * its floating-point mode, and stores the result. The caller runs it itself if it holds or can
 * borrow a slot of that scheduler, or if it is one of the tasks of an executor that confines its
 * work. Returns 0, or the error with which the executor refused it. */
int rota__run_on(rota_executor *executor, rota_task_fn fn, void *arg, int *result);

/* The same on the current scheduler, for a caller that will run it itself if that fails. */
int rota__try_to_run_on_current(rota_task_fn fn, void *arg, int *result);

#endif
