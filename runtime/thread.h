/* A scheduler's threads: who may start one, and how it is joined.
 *
 * A new thread inherits its starter's priority and affinity, and without privilege a lowered
 * priority cannot be raised again. So a caller starts a thread itself only if it is placed like the
 * process or like the scheduler; otherwise the monitor does. */
#ifndef ROTA_RUNTIME_THREAD_H
#define ROTA_RUNTIME_THREAD_H

#include "groups/inbox.h"
#include "runtime/context.h"
#include "runtime/watch.h"

struct pool;

struct threads {
  /* Any thread. */
  _Atomic unsigned unjoined;  /* from before one is started until it is joined, or has failed */
  _Atomic unsigned dedicated; /* long-running tasks */
  _Atomic uint64_t started, retired;
  struct inbox unstarted; /* for the monitor to start */
  struct inbox exiting;   /* for the monitor to join */

  /* The monitor's alone. */
  struct inbox_link *joining;
  uint64_t last_exit;
  struct stall stall; /* of long-running tasks */
};

/* Starts the worker that dispatch has counted. If that fails, the pool is told. */
void rota__thread_start_worker(rota_scheduler *scheduler);

/* Runs `job` on a thread of its own. With ADMIT_HELD a refused thread is tried again later;
 * otherwise it gives ROTA_ETHREAD. */
int rota__thread_start_dedicated(rota_scheduler *scheduler, const struct job *job,
                                 unsigned admission);

/* The monitor only: starts and joins what it can. Returns when to come back. */
uint64_t rota__threads_tend(rota_scheduler *scheduler, uint64_t now);

static inline bool threads_await_monitor(const struct threads *threads) {
  return atomic_load(&threads->unstarted.newest) || atomic_load(&threads->exiting.newest);
}

/* A worker's life (worker.c). */
void rota__worker_run(struct context *context, rota_scheduler *scheduler);
/* Comes first if there is a start hook. Gives up the slot, so that others can have it meanwhile. */
void rota__worker_enters_hook(struct pool *pool);
/* Takes back what dispatch counted for a worker that will never work. */
void rota__worker_failed(struct pool *pool);

#endif
