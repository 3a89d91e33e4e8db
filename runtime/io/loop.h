/* What the files of a loop binding share. loop.c says how it works. */
#ifndef ROTA_RUNTIME_TASK_LOOP_H
#define ROTA_RUNTIME_TASK_LOOP_H

#include "groups/fifo.h"
#include "groups/base/inbox.h"
#include "runtime/scheduler/executor.h"

#include <rota/loop.h>
#include <uv.h>

enum { REPLY_ROUTES = 32 }; /* tasks with any further `done` function take the ordinary way */

/* See loop_reply.c. */
struct reply_route {
  struct job_owner owner;
  rota_loop *loop;
  _Atomic(rota_done_fn) done; /* set once */
};

struct rota_loop {
  /* Fixed. */
  rota_executor executor;
  rota_event *closed_event;
  int bell; /* open for as long as this struct exists */
  unsigned forks;

  /* Read for each job, but seldom written. */
  _Atomic uint64_t nap; /* odd while the bell must be rung; each nap has a number of its own */
  _Atomic bool is_closed;
  _Atomic size_t references; /* the user's */
  /* Keep the memory: one for all the references, one for `poll`, one while `holds` is not 0, and
   * one for each call that goes on after it may have let the binding end. */
  _Atomic size_t pins;
  struct inbox spare_posts;
  struct reply_route routes[REPLY_ROUTES];

  /* Work that is accepted but not yet queued, plus `stock`. It shares a line with the FIFO's tail,
   * which the same threads write. */
  _Alignas(CACHE_LINE) _Atomic uint64_t holds;
  struct fifo fifo;

  /* The loop's thread's alone. */
  uint64_t stock; /* holds taken in advance */
  rota_keep_alive keep_alive;
  bool is_unreferenced; /* `poll` is open, but does not keep the loop alive */
  bool has_reported;
  uv_poll_t poll;
};

/* A job with room of its own in which to wait, should the FIFO have no memory. */
struct sure_post {
  struct job job;
  struct inbox_link link;
};

/* Cannot fail. The caller has a hold, and `post` stays valid until its job runs. */
void rota__loop_post_surely(rota_loop *loop, struct sure_post *post);

void rota__loop_init_routes(rota_loop *loop);
/* The executor's `reply_route`. */
const struct job_owner *rota__loop_route(rota_executor *executor, rota_done_fn done);

#endif
