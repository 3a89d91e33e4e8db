/* A scheduler has two lifetimes. It runs while its count is above 0 or it has work. Its memory
 * lasts for as long as anything retains it: the runtime until it has ended, its groups, and any
 * call that might end it and then still touch it. */
#ifndef ROTA_RUNTIME_SCHEDULER_H
#define ROTA_RUNTIME_SCHEDULER_H

#include "runtime/group.h"
#include "runtime/pool.h"
#include "runtime/thread.h"
#include "runtime/watch.h"

#include <rota/scheduler.h>

/* scheduler.count is the sum of these. */
#define COUNT_RELEASABLE UINT64_C(1)
#define COUNT_PINNED (UINT64_C(1) << 32) /* an attachment, or the runtime's own reference */

struct rota_scheduler {
  struct pool pool;
  rota_group default_group;

  /* Fixed. */
  _Alignas(CACHE_LINE) int64_t id;
  rota_policy policy; /* except its concurrency, which is under the pool's lock */
  struct os_placement placement;
  bool admits_guests;
  _Atomic unsigned width; /* not fixed: a copy of the pool's `range.max`, to read with no lock */

  /* Any thread. */
  _Alignas(CACHE_LINE) _Atomic uint64_t count; /* keeps it running */
  _Atomic size_t retained;                     /* keeps its memory */
  struct inbox shutdown_events;                /* sealed when they are set */
  _Atomic bool priority_applied;

  uv_mutex_t groups_lock;
  struct list groups; /* under `groups_lock`; not the default one */

  struct threads threads;
  struct watch watch;

  /* The market's; see market.h. */
  struct share_claim claim; /* under the market's lock; its rank is fixed */
  _Atomic bool enlisted;
  _Atomic(rota_scheduler *) next_enlisted;

  struct list runtime_link; /* under the runtime's lock */
};

static inline rota_scheduler *pool_scheduler(struct pool *pool) {
  return container_of(pool, rota_scheduler, pool);
}

static inline bool scheduler_is_referenced(const rota_scheduler *scheduler) {
  return atomic_load(&scheduler->count) != 0;
}

/* The most slots that it can have, injection aside. */
static inline unsigned scheduler_width(const rota_scheduler *scheduler) {
  return load_relaxed(&scheduler->width);
}

static inline bool scheduler_is_forked(const rota_scheduler *scheduler) {
  return load_relaxed(&scheduler->pool.state) & POOL_FORKED;
}

/* The caller's seat, if it holds one of this scheduler's slots. */
static inline struct seat *own_slot(const rota_scheduler *scheduler) {
  const struct context *context = &rota__this_context;
  return context->has_slot && context->seat->pool == &scheduler->pool ? context->seat : NULL;
}

static inline void scheduler_retain(rota_scheduler *scheduler) {
  atomic_fetch_add(&scheduler->retained, 1);
}
void rota__scheduler_unretain(rota_scheduler *scheduler);

/* Makes a scheduler with `count`, which is one of the two units. It has no id yet, and takes over
 * a rota__runtime_enter from the caller if it succeeds. */
int rota__scheduler_make(rota_scheduler **out, const rota_policy *policy, uint64_t count);
/* All of that, for any scheduler but the default one. */
int rota__scheduler_create(rota_scheduler **out, const rota_policy *policy, uint64_t count);

/* Add and drop one unit. They return the new count or an error. */
int rota__scheduler_count_up(rota_scheduler *scheduler, uint64_t unit);
int rota__scheduler_count_down(rota_scheduler *scheduler, uint64_t unit);

/* Keeps the scheduler running for work that is in no queue. Returns 0, ROTA_ECLOSED or
 * ROTA_EFORKED. */
int rota__scheduler_hold(rota_scheduler *scheduler);
void rota__scheduler_unhold(rota_scheduler *scheduler);

/* The monitor's last step, once the threads are joined: sets the shutdown events. */
void rota__scheduler_finish(rota_scheduler *scheduler);

/* How often `event` is registered on a scheduler that the caller keeps running. */
size_t rota__scheduler_registrations(const rota_scheduler *scheduler, const rota_event *event);

static inline void undo_leftovers(struct context *context) {
  if (unlikely(context->activation->dirty) && !context->activation->lent)
    rota__activation_tidy(context);
}

/* Call when a task's function has returned, before anybody can learn that it has. */
static inline void task_returned(struct context *context) {
  const struct rota_context *activation = context->activation;
  if (unlikely(activation->lent))
    return;
  undo_leftovers(context);
  if (likely(context->has_slot))
    counter_add(&context->seat->completed, 1);
  else if (activation->home)
    atomic_fetch_add(&activation->home->pool.completed, 1);
}

#endif
