/* What every executor provides. Schedulers and groups implement it in group.c; task/ adds loops
 * and users' own. */
#ifndef ROTA_RUNTIME_EXECUTOR_H
#define ROTA_RUNTIME_EXECUTOR_H

#include "groups/job.h"

#include <rota/base.h>

/* How work asks to be let in. With neither of the first two it is new work that ignores bounds. */
enum admission {
  ADMIT_BOUNDED = 1, /* new work that a full queue refuses */
  ADMIT_HELD = 2,    /* the caller has a hold, or is running on the executor: never ECLOSED */
  ADMIT_NESTED = 4,  /* may go on the caller's local queue */
  ADMIT_LAST = 8,    /* the caller is about to look for work itself, so nobody needs waking */
};

struct executor_type {
  /* Queues a job to run exactly once, or returns an error. The job may run, and free the
   * executor, before this returns. With ADMIT_HELD only ROTA_ENOMEM is possible, and the caller
   * tries again later; or, if `calls_user_code`, any error, which is then final. */
  int (*submit)(rota_executor *executor, const struct job *job, unsigned admission);
  /* Accepts work that will be submitted later, and keeps the executor open until `unhold`. Cannot
   * fail with ADMIT_HELD. */
  int (*hold)(rota_executor *executor, unsigned admission);
  void (*unhold)(rota_executor *executor);
  /* Optional. The owner for a job, made of a task's function and argument, that has a hold on this
   * executor and sends `done` here; or NULL. Such a task needs no record. */
  const struct job_owner *(*reply_route)(rota_executor *executor, rota_done_fn done);
  bool calls_user_code; /* in `submit` or `unhold`, so the monitor must not call them */
};

/* Bounds `queued_helpers`, or a task that runs algorithm after algorithm while the executor's other
 * places are held would pile them up. */
#define MOST_QUEUED_HELPERS 1024U

/* Fixed for the executor's life. */
struct rota_executor {
  const struct executor_type *type;
  rota_scheduler *scheduler;    /* whose workers run its jobs; NULL for other kinds */
  const struct context *thread; /* the one thread that runs its jobs, if there is one */
  rota_event *room;             /* see rota_executor_room_event; NULL with no bound */
  unsigned max_concurrency;     /* 0: no limit of its own */
  /* Not fixed: algorithms' offers of work that have yet to run; see parallel/crew.c. */
  _Atomic unsigned queued_helpers;
};

/* Whether its work must run in its own tasks, since forks would escape its limit or its threads. */
static inline bool executor_confines(const rota_executor *executor) {
  return executor->max_concurrency || !executor->scheduler;
}

/* The owner of every lightweight job. */
extern const struct job_owner rota__lightweight;

static inline struct job lightweight_job(rota_fn fn, void *arg) {
  return (struct job){.fn = (job_fn)fn, .arg = arg, .owner = &rota__lightweight};
}

/* Runs a job of a loop or a user's executor on the calling thread, whose stack of schedulers stays
 * as it is. */
void rota__executor_run(rota_executor *executor, const struct job *job);

/* After ROTA_EFULL: waits until there may be room. Returns 0 to try again, ROTA_EFULL at the
 * deadline, or ROTA_EDEADLOCK. */
int rota__executor_await_room(rota_executor *executor, uint64_t deadline);

#endif
