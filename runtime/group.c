/* Groups as executors: submitting, holding, and their handles. */
#include "runtime/group.h"

#include "policy/settings.h"
#include "runtime/event.h"
#include "runtime/scheduler.h"

#include <rota/executor.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A submitter that woke for each place that came free would cost more than short tasks do. So it
 * first gives the queue this long to become half empty. */
#define BATCH_WAIT (200 * MICROSECOND)

static _Atomic int64_t next_id;

static rota_group *group_of(rota_executor *executor) {
  return container_of(executor, rota_group, executor);
}

static bool is_default(const rota_group *group) {
  return group == &group->executor.scheduler->default_group;
}

static bool is_full(const struct group *queue) {
  return queue->max_queued && atomic_load(&queue->queued) >= queue->max_queued;
}

/* Clears the room event and then looks again, as a worker frees room and then sets it. */
static int refuse_as_full(rota_group *group) {
  rota_event_reset(group->executor.room);
  if (!is_full(&group->queue))
    rota_event_set(group->executor.room);
  return ROTA_EFULL;
}

/* The rare end of a submit that saw POOL_NOT_OPEN with a cell in hand. */
static NOINLINE int confirm_open(struct pool *pool, const struct fifo_ticket *ticket) {
  int error = rota__pool_keep_open(pool);
  if (error) {
    rota__fifo_abandon(ticket);
    rota__rotation_clear(&pool->rotation);
  }
  return error;
}

static NOINLINE bool publish_and_poke(rota_scheduler *scheduler, const struct fifo_ticket *ticket,
                                      const struct job *job) {
  scheduler_retain(scheduler);
  bool published = fifo_publish(ticket, job);
  rota__pool_poke(&scheduler->pool);
  rota__scheduler_unretain(scheduler);
  return published;
}

/* Once the job is published it may release the caller's handle, so that comes last. */
static inline int enqueue(rota_group *group, const struct job *job) {
  rota_scheduler *scheduler = group->executor.scheduler;
  for (;;) {
    struct fifo_ticket ticket;
    __builtin_prefetch(&group->queue.state);
    if (unlikely(!fifo_reserve(&group->queue.fifo, &ticket)))
      return ROTA_ENOMEM;
    prefetch_for_write(&ticket.cell->owner);
    bool may_start = group_offer(&group->queue);
    uint32_t state = atomic_load(&scheduler->pool.state);
    int error = unlikely(state & POOL_NOT_OPEN) ? confirm_open(&scheduler->pool, &ticket) : 0;
    if (error)
      return error;
    if (may_start && pool_wants_poke(state) ? publish_and_poke(scheduler, &ticket, job)
                                            : fifo_publish(&ticket, job))
      return 0;
  }
}

static NOINLINE int enqueue_counted(rota_group *group, const struct job *job, unsigned admission) {
  if (!rota__group_count_in(&group->queue, admission & ADMIT_BOUNDED))
    return refuse_as_full(group);
  int error = enqueue(group, job);
  if (error)
    rota__group_count_out(&group->queue);
  return error;
}

static inline int submit_to_fifo(rota_group *group, const struct job *job, unsigned admission) {
  struct pool *pool = &group->executor.scheduler->pool;
  if (unlikely(load_relaxed(&pool->state) & (POOL_CLOSED | POOL_FORKED)))
    return rota__pool_keep_open(pool);
  return group->queue.max_queued ? enqueue_counted(group, job, admission) : enqueue(group, job);
}

int rota__group_submit(rota_executor *executor, const struct job *job, unsigned admission) {
  rota_group *group = group_of(executor);
  struct seat *seat = own_slot(executor->scheduler);
  if (!(admission & ADMIT_NESTED && seat && is_default(group)))
    return submit_to_fifo(group, job, admission);
  if (!deque_push(&seat->deque, job))
    return ROTA_ENOMEM;
  if (!(admission & ADMIT_LAST))
    pool_notify(seat->pool);
  return 0;
}

static void unhold(rota_executor *executor) {
  rota_group *group = group_of(executor);
  rota_scheduler *scheduler = executor->scheduler;
  if (!is_default(group))
    group_release(&group->queue, 1);
  rota__scheduler_unhold(scheduler);
}

static int hold(rota_executor *executor, unsigned admission) {
  rota_group *group = group_of(executor);
  int error = rota__scheduler_hold(executor->scheduler);
  if (error)
    return error;
  if (!is_default(group))
    group_retain(&group->queue, 1);
  if (!(admission & ADMIT_BOUNDED && is_full(&group->queue)))
    return 0;
  unhold(executor);
  return refuse_as_full(group);
}

static void announce_room(struct group *queue) {
  rota_event_set(group_of_queue(queue)->executor.room);
}

static void announce_half_empty(struct group *queue) {
  rota_event_set(group_of_queue(queue)->half_empty);
}

int rota__group_await_room(rota_executor *executor, uint64_t deadline) {
  rota_group *group = group_of(executor);
  size_t bound = group->queue.max_queued;
  rota_event_reset(group->half_empty);
  if (bound > 2 && atomic_load(&group->queue.queued) > bound / 2)
    (void)rota__event_wait_until(group->half_empty, earlier(deadline, uv_hrtime() + BATCH_WAIT));
  return rota__event_wait_until(executor->room, deadline);
}

static void destroy(struct group *queue) {
  rota_group *group = group_of_queue(queue);
  rota_scheduler *scheduler = group->executor.scheduler;
  if (scheduler_is_forked(scheduler))
    return;
  uv_mutex_lock(&scheduler->groups_lock);
  list_remove(&group->link);
  uv_mutex_unlock(&scheduler->groups_lock);
  rota__group_teardown(group);
  free(group);
  rota__scheduler_unretain(scheduler);
}

int rota__group_setup(rota_group *group, rota_scheduler *scheduler,
                      const rota_group_options *options) {
  static const struct executor_type type = {
      .submit = rota__group_submit, .hold = hold, .unhold = unhold};
  static const struct group_hooks hooks = {announce_room, announce_half_empty, destroy};
  *group = (rota_group){
      .executor = {&type, scheduler, .max_concurrency = options->max_concurrency},
      .id = atomic_fetch_add(&next_id, 1),
  };
  memcpy(group->name, options->name, sizeof group->name);
  rota__group_init(&group->queue, &scheduler->pool.rotation, &hooks);
  group->queue.max_concurrency = options->max_concurrency;
  group->queue.max_queued = options->max_queued;
  group->queue.keeps_segments = is_default(group);
  if (options->max_queued && (rota_event_create(&group->executor.room) != 0 ||
                              rota_event_create(&group->half_empty) != 0)) {
    rota__group_teardown(group);
    return ROTA_ENOMEM;
  }
  rota_event_set(group->executor.room);
  return 0;
}

void rota__group_teardown(rota_group *group) {
  rota__fifo_destroy(&group->queue.fifo);
  rota_event_release(group->executor.room);
  rota_event_release(group->half_empty);
}

int rota_scheduler_create_group(rota_scheduler *scheduler, rota_group **out,
                                const rota_group_options *options) {
  if (!scheduler || !out)
    return ROTA_EINVAL;
  int error = rota__group_options_validate(options);
  if (error)
    return error;
  if (atomic_load(&scheduler->pool.state) & (POOL_CLOSED | POOL_FORKED))
    return rota__pool_keep_open(&scheduler->pool);
  rota_group *group = aligned_alloc(CACHE_LINE, sizeof *group);
  if (!group || rota__group_setup(group, scheduler, options ? options : &(rota_group_options){0})) {
    free(group);
    return ROTA_ENOMEM;
  }
  store_relaxed(&group->handles, 1);
  scheduler_retain(scheduler);
  uv_mutex_lock(&scheduler->groups_lock);
  list_append(&scheduler->groups, &group->link);
  uv_mutex_unlock(&scheduler->groups_lock);
  *out = group;
  return 0;
}

int rota_group_reference(rota_group *group) {
  if (!group)
    return ROTA_EINVAL;
  int handles = atomic_load(&group->handles);
  do {
    if (handles == INT_MAX)
      return ROTA_EREFERENCE;
  } while (!atomic_compare_exchange_weak(&group->handles, &handles, handles + 1));
  /* From 0 only in one of its tasks, which keeps it alive meanwhile. */
  if (handles == 0 && is_default(group))
    scheduler_retain(group->executor.scheduler);
  else if (handles == 0)
    group_retain(&group->queue, 1);
  return handles + 1;
}

int rota_group_release(rota_group *group) {
  if (!group)
    return 0;
  int handles = atomic_load(&group->handles);
  do {
    if (handles == 0)
      return ROTA_EUNBALANCED;
  } while (!atomic_compare_exchange_weak(&group->handles, &handles, handles - 1));
  if (handles == 1 && is_default(group))
    rota__scheduler_unretain(group->executor.scheduler);
  else if (handles == 1)
    group_release(&group->queue, 1);
  return handles - 1;
}

int rota_group_schedule(rota_group *group, rota_fn fn, void *arg) {
  if (!group || !fn)
    return ROTA_EINVAL;
  struct job job = lightweight_job(fn, arg);
  return submit_to_fifo(group, &job, ADMIT_BOUNDED);
}

int rota_scheduler_schedule(rota_scheduler *scheduler, rota_fn fn, void *arg) {
  return scheduler ? rota_group_schedule(&scheduler->default_group, fn, arg) : ROTA_EINVAL;
}

int64_t rota_group_id(const rota_group *group) {
  return group ? group->id : ROTA_EINVAL;
}

rota_executor *rota_group_executor(rota_group *group) {
  return group ? &group->executor : NULL;
}

rota_executor *rota_scheduler_executor(rota_scheduler *scheduler) {
  return scheduler ? &scheduler->default_group.executor : NULL;
}
