/* A scheduler's life:
 * 1. Its count reaches 0, and whoever made it so pokes the pool.
 * 2. The first dispatch that finds no work left closes the pool, and dismisses the workers.
 * 3. The monitor joins the threads.
 * 4. The monitor sets the shutdown events and lets go of the memory. */
#include "runtime/scheduler.h"

#include "policy/settings.h"
#include "runtime/event.h"
#include "runtime/market.h"
#include "runtime/process.h"

#include <stdlib.h>
#include <string.h>

struct shutdown_registration {
  struct inbox_link link;
  rota_event *event;
};

static struct inbox_link sealed;

static struct slot_range range_of(const rota_scheduler *scheduler, rota_policy policy) {
  /* Only the CPUs that the process has count. */
  if (rota__policy_has_affinity(&policy))
    memcpy(policy.affinity, scheduler->placement.affinity, sizeof policy.affinity);
  return rota__slot_range(&policy, rota__machine.cpus);
}

static int apply_policy(rota_scheduler *scheduler, const rota_policy *policy) {
  const struct os_placement *process = &rota__machine.placement;
  scheduler->policy = policy ? *policy : (rota_policy){0};
  policy = &scheduler->policy;
  int error = rota__os_placement_for(&scheduler->placement, policy, process);
  if (error)
    return error;
  scheduler->admits_guests = rota__policy_admits_guests(policy);
  scheduler->claim.rank = policy->priority == ROTA_PRIORITY_INHERIT
                              ? rota__os_placement_rank(&scheduler->placement, process)
                              : policy->priority;
  store_relaxed(&scheduler->priority_applied,
                rota__os_priority_allowed(&scheduler->placement, process));
  return 0;
}

static int init_parts(rota_scheduler *scheduler) {
  struct slot_range range = range_of(scheduler, scheduler->policy);
  store_relaxed(&scheduler->width, range.max);
  list_init(&scheduler->groups);
  if (!rota__pool_init(&scheduler->pool, range, rota__policy_max_threads(&scheduler->policy)))
    return ROTA_ENOMEM;
  if (uv_mutex_init(&scheduler->groups_lock) == 0) {
    if (rota__group_setup(&scheduler->default_group, scheduler,
                          &(rota_group_options){.max_queued = scheduler->policy.max_queued}) == 0)
      return 0;
    uv_mutex_destroy(&scheduler->groups_lock);
  }
  rota__pool_destroy(&scheduler->pool);
  return ROTA_ENOMEM;
}

int rota__scheduler_make(rota_scheduler **out, const rota_policy *policy, uint64_t count) {
  rota_scheduler *scheduler = aligned_alloc(CACHE_LINE, sizeof *scheduler);
  if (!scheduler)
    return ROTA_ENOMEM;
  *scheduler = (rota_scheduler){.count = count, .retained = 1};
  int error = apply_policy(scheduler, policy);
  if (!error)
    error = init_parts(scheduler);
  if (error)
    free(scheduler);
  else
    *out = scheduler;
  return error;
}

int rota__scheduler_create(rota_scheduler **out, const rota_policy *policy, uint64_t count) {
  int error = rota__policy_validate(policy);
  if (error || (error = rota__runtime_enter()))
    return error;
  error = rota__scheduler_make(out, policy, count);
  if (error)
    rota__runtime_leave();
  else
    rota__runtime_add(*out);
  return error;
}

int rota_scheduler_create(rota_scheduler **out, const rota_policy *policy) {
  return out ? rota__scheduler_create(out, policy, COUNT_RELEASABLE) : ROTA_EINVAL;
}

void rota__scheduler_unretain(rota_scheduler *scheduler) {
  /* In a child, the parent's threads may have left it in any state. */
  if (atomic_fetch_sub(&scheduler->retained, 1) != 1 || scheduler_is_forked(scheduler))
    return;
  rota__group_teardown(&scheduler->default_group);
  uv_mutex_destroy(&scheduler->groups_lock);
  rota__pool_destroy(&scheduler->pool);
  free(scheduler);
}

static int total(uint64_t count) {
  return (int)(count / COUNT_PINNED + count % COUNT_PINNED);
}

static bool is_own_task(const rota_scheduler *scheduler) {
  const struct rota_context *activation = this_context()->activation;
  return activation->home == scheduler && !activation->lent;
}

int rota__scheduler_count_up(rota_scheduler *scheduler, uint64_t unit) {
  if (scheduler_is_forked(scheduler))
    return ROTA_EFORKED;
  uint64_t count = atomic_load(&scheduler->count);
  do {
    if ((count == 0 && !is_own_task(scheduler)) || total(count) == INT_MAX)
      return ROTA_EREFERENCE;
  } while (!atomic_compare_exchange_weak(&scheduler->count, &count, count + unit));
  return total(count + unit);
}

int rota__scheduler_count_down(rota_scheduler *scheduler, uint64_t unit) {
  scheduler_retain(scheduler);
  int result;
  uint64_t count = atomic_load(&scheduler->count);
  do
    result = (uint32_t)(count / unit) == 0 ? ROTA_EUNBALANCED : total(count - unit);
  while (result >= 0 && !atomic_compare_exchange_weak(&scheduler->count, &count, count - unit));
  if (result == 0)
    rota__pool_poke(&scheduler->pool);
  rota__scheduler_unretain(scheduler);
  return result;
}

int rota_scheduler_reference(rota_scheduler *scheduler) {
  return scheduler ? rota__scheduler_count_up(scheduler, COUNT_RELEASABLE) : ROTA_EINVAL;
}

int rota_scheduler_release(rota_scheduler *scheduler) {
  return scheduler ? rota__scheduler_count_down(scheduler, COUNT_RELEASABLE) : 0;
}

/* A slot holder keeps its own count of holds, since the scheduler cannot end while it has one. */
int rota__scheduler_hold(rota_scheduler *scheduler) {
  struct seat *seat = own_slot(scheduler);
  if (seat) {
    seat->holds++;
    return 0;
  }
  struct pool *pool = &scheduler->pool;
  atomic_fetch_add(&pool->holds, 1);
  return unlikely(atomic_load(&pool->state) & POOL_NOT_OPEN) ? rota__pool_keep_open(pool) : 0;
}

void rota__scheduler_unhold(rota_scheduler *scheduler) {
  struct seat *seat = own_slot(scheduler);
  if (seat) {
    seat->holds--;
    return;
  }
  scheduler_retain(scheduler);
  if (atomic_fetch_sub(&scheduler->pool.holds, 1) == 1 && !scheduler_is_referenced(scheduler))
    rota__pool_poke(&scheduler->pool);
  rota__scheduler_unretain(scheduler);
}

static void fire(struct shutdown_registration *registration) {
  rota_event *event = registration->event;
  free(registration);
  rota_event_set(event);
  atomic_fetch_sub(&event->shutdown_registrations, 1);
  rota_event_release(event);
}

int rota_scheduler_register_shutdown_event(rota_scheduler *scheduler, rota_event *event) {
  if (!scheduler || !event)
    return ROTA_EINVAL;
  if (scheduler_is_forked(scheduler))
    return ROTA_EFORKED;
  struct shutdown_registration *registration = malloc(sizeof *registration);
  if (!registration)
    return ROTA_ENOMEM;
  rota_event_reference(event);
  atomic_fetch_add(&event->shutdown_registrations, 1);
  registration->event = event;
  if (!inbox_push_unless(&scheduler->shutdown_events, &registration->link, &sealed))
    fire(registration);
  return 0;
}

size_t rota__scheduler_registrations(const rota_scheduler *scheduler, const rota_event *event) {
  size_t count = 0;
  for (struct inbox_link *link = atomic_load(&scheduler->shutdown_events.newest); link;
       link = link->next)
    count += container_of(link, struct shutdown_registration, link)->event == event;
  return count;
}

void rota__scheduler_finish(rota_scheduler *scheduler) {
  struct inbox_link *link =
      inbox_reverse(atomic_exchange(&scheduler->shutdown_events.newest, &sealed));
  while (link) {
    struct shutdown_registration *registration =
        container_of(link, struct shutdown_registration, link);
    link = link->next;
    fire(registration);
  }
  rota__runtime_remove(scheduler);
}

int rota_scheduler_get_policy(const rota_scheduler *scheduler, rota_policy *out) {
  if (!scheduler || !out)
    return ROTA_EINVAL;
  /* A child has nobody to change it, and nobody to release the lock. */
  bool needs_lock = !scheduler_is_forked(scheduler);
  struct pool *pool = (struct pool *)&scheduler->pool;
  if (needs_lock)
    pool_lock(pool);
  *out = scheduler->policy;
  if (needs_lock)
    rota__pool_unlock(pool);
  return 0;
}

int rota_scheduler_set_concurrency(rota_scheduler *scheduler, unsigned min, unsigned max) {
  rota_policy policy;
  int error = rota_scheduler_get_policy(scheduler, &policy);
  if (error)
    return error;
  policy.min_concurrency = min;
  policy.max_concurrency = max;
  if ((error = rota__policy_validate(&policy)))
    return error;
  if (scheduler_is_forked(scheduler))
    return ROTA_EFORKED;

  struct pool *pool = &scheduler->pool;
  rota__market_lock();
  pool_lock(pool);
  scheduler->policy.min_concurrency = min;
  scheduler->policy.max_concurrency = max;
  pool->range = range_of(scheduler, policy);
  pool->max_workers = rota__policy_max_threads(&policy);
  store_relaxed(&scheduler->width, pool->range.max);
  rota__market_grant(pool, atomic_load(&pool->share));
  rota__pool_unlock(pool);
  rota__market_unlock();
  return 0;
}

int64_t rota_scheduler_id(const rota_scheduler *scheduler) {
  return scheduler ? scheduler->id : ROTA_EINVAL;
}
