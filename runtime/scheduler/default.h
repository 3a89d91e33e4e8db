/* The default scheduler. It lies under an empty stack of attachments, not on it. */
#ifndef ROTA_RUNTIME_SCHEDULER_DEFAULT_H
#define ROTA_RUNTIME_SCHEDULER_DEFAULT_H

#include "runtime/scheduler/scheduler.h"

bool rota__is_default(const rota_scheduler *scheduler);

/* Finds the default scheduler, and creates it if need be. The caller's thread retains it until its
 * next such call. The monitor may get ROTA_EBUSY. */
int rota__default_scheduler(rota_scheduler **out);

/* Returns `use(default scheduler, arg)`. rota_shutdown on another thread can end that scheduler at
 * any moment, and `use` is then called again with the next one. */
static inline int on_default_scheduler(int (*use)(rota_scheduler *scheduler, void *arg),
                                       void *arg) {
  rota_scheduler *scheduler;
  int error;
  while (!(error = rota__default_scheduler(&scheduler)) &&
         unlikely((error = use(scheduler, arg)) == ROTA_ECLOSED) && !rota__is_default(scheduler)) {
  }
  return error;
}

/* The same for the current scheduler. */
static inline int on_current_scheduler(int (*use)(rota_scheduler *scheduler, void *arg),
                                       void *arg) {
  rota_scheduler *current = this_strand()->current;
  return current ? use(current, arg) : on_default_scheduler(use, arg);
}

/* The same, for a caller that can do without. After a failure it leaves the default scheduler alone
 * for a while, since failing to start one is slow. */
static inline int try_current_scheduler(int (*use)(rota_scheduler *scheduler, void *arg),
                                        void *arg) {
  struct strand *strand = this_strand();
  if (strand->current)
    return use(strand->current, arg);
  if (!retry_is_due(strand->thread->default_retry_at))
    return ROTA_ETHREAD;
  strand->thread->default_retry_at = 0;
  int error = on_default_scheduler(use, arg);
  if (error && !rota__is_default(strand->thread->default_seen))
    strand->thread->default_retry_at = retry_time();
  return error;
}

/* Finds the current scheduler's executor and takes a hold on it. Undo with its `unhold`. */
int rota__current_hold(rota_executor **out);

/* Queues a lightweight task on the default scheduler, whatever its bound. */
int rota__default_schedule(rota_fn fn, void *arg);

/* How the monitor gets user code run on time. After an error it should try again later. */
int rota__default_post_urgent(struct urgent_job *job, rota_fn fn, void *arg);

#endif
