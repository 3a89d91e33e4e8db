/* Counters are kept by each seat and added up here, so that counting costs a task nothing shared.
 * The dump prints the same counters. */
#include "runtime/scheduler/process.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/observe/text.h"

#include <rota/stats.h>

#include <inttypes.h>

static rota_queue_wait percentiles(const struct histogram *waits) {
  return (rota_queue_wait){rota__histogram_percentile(waits, 50),
                           rota__histogram_percentile(waits, 90),
                           rota__histogram_percentile(waits, 99)};
}

/* Needs the pool's lock. */
static rota_stats read_pool(rota_scheduler *scheduler) {
  struct pool *pool = &scheduler->pool;
  unsigned running = pool->active - atomic_load(&pool->state) / POOL_SEARCHER;
  rota_stats stats = {
      .slots = running || pool->hungry ? rota__pool_limit(pool) : pool->range.min,
      .threads = pool->workers + atomic_load(&scheduler->threads.dedicated),
      .running = running,
      .blocked = atomic_load(&pool->blocked),
      .queued = rota__fifo_length(&scheduler->default_group.queue.fifo),
      .completed = atomic_load(&pool->completed),
      .stolen = pool->stolen,
      .priority_applied = atomic_load(&scheduler->priority_applied),
      .threads_retired = atomic_load(&scheduler->threads.retired),
      .busy_ns = pool->busy_ns,
      .queue_wait = percentiles(&pool->rotation.waits),
  };
  /* After `retired`, so that it is never the smaller. */
  stats.threads_started = atomic_load(&scheduler->threads.started);
  uint64_t now = uv_hrtime();
  struct victims victims = seats_victims(&pool->seats);
  for (unsigned i = 0; i < victims.count; i++) {
    const struct seat *seat = victim_at(victims, i);
    stats.queued += deque_size(&seat->deque) + rota__fork_stack_size(&seat->forks);
    stats.completed += load_relaxed(&seat->completed);
    stats.stolen += load_relaxed(&seat->stolen);
    stats.busy_ns += seat->busy_since ? now - seat->busy_since : 0;
  }
  const struct list *orphans = &pool->seats.orphans;
  for (struct list *link = orphans->next; link != orphans; link = link->next)
    stats.queued += deque_size(&container_of(link, struct seat, orphan_link)->deque);
  return stats;
}

/* Needs the groups' lock. */
static uint64_t queued_in_groups(const rota_scheduler *scheduler) {
  uint64_t queued = 0;
  for (struct list *link = scheduler->groups.next; link != &scheduler->groups; link = link->next)
    queued += rota__fifo_length(&container_of(link, rota_group, link)->queue.fifo);
  return queued;
}

int rota_scheduler_stats(rota_scheduler *scheduler, rota_stats *out) {
  if (!scheduler || !out)
    return ROTA_EINVAL;
  if (scheduler_is_forked(scheduler))
    return ROTA_EFORKED;
  pool_lock(&scheduler->pool);
  *out = read_pool(scheduler);
  rota__pool_unlock(&scheduler->pool);
  uv_mutex_lock(&scheduler->groups_lock);
  out->queued += queued_in_groups(scheduler);
  uv_mutex_unlock(&scheduler->groups_lock);
  return 0;
}

static unsigned count_in_list(const struct list *seats, const rota_group *group) {
  unsigned count = 0;
  for (struct list *link = seats->next; link != seats; link = link->next)
    count += load_relaxed(&container_of(link, struct seat, link)->working_for) == group;
  return count;
}

int rota_group_stats(rota_group *group, rota_group_counters *out) {
  if (!group || !out)
    return ROTA_EINVAL;
  if (scheduler_is_forked(group->executor.scheduler))
    return ROTA_EFORKED;
  struct pool *pool = &group->executor.scheduler->pool;
  uint64_t taken = load_relaxed(&group->queue.taken);
  *out = (rota_group_counters){.queued = rota__fifo_length(&group->queue.fifo),
                               .queue_wait = percentiles(&group->queue.waits)};
  pool_lock(pool);
  struct victims victims = seats_victims(&pool->seats);
  for (unsigned i = 0; i < victims.count; i++)
    out->running += load_relaxed(&victim_at(victims, i)->working_for) == group;
  out->blocked = count_in_list(&pool->waiting, group) + count_in_list(&pool->yielded, group) +
                 count_in_list(&pool->ready, group);
  rota__pool_unlock(pool);
  uint64_t unfinished = (uint64_t)out->running + out->blocked;
  out->completed = taken > unfinished ? taken - unfinished : 0;
  return 0;
}

static void dump_group(FILE *out, const rota_group *group, bool is_default) {
  const struct group *queue = &group->queue;
  char name[256];
  (void)fprintf(out, "  group %" PRId64 " %s: %" PRIu64 " queued, %" PRIu64 " started", group->id,
                is_default ? "(default)"
                           : rota__quote(name, sizeof name, group->name, sizeof group->name),
                rota__fifo_length(&queue->fifo), load_relaxed(&queue->taken));
  if (queue->max_queued)
    (void)fprintf(out, ", bound %zu", queue->max_queued);
  if (queue->max_concurrency)
    (void)fprintf(out, ", %u running of at most %u", group_places_taken(load_relaxed(&queue->state)),
                  queue->max_concurrency);
  (void)fputc('\n', out);
}

static void dump_counters(FILE *out, rota_scheduler *scheduler) {
  struct pool *pool = &scheduler->pool;
  if (!rota__lock_for_dump(&pool->lock.mutex)) {
    (void)fputs("  counters: locked\n", out);
    return;
  }
  rota_stats stats = read_pool(scheduler);
  unsigned max_threads = pool->max_workers;
  rota__pool_unlock(pool);
  (void)fprintf(out,
                "  %u slots, %u threads of at most %u, %u running, %u blocked (%u of them only for "
                "a slot), %" PRIu64 " queued outside named groups, %" PRIu64 " completed\n",
                stats.slots, stats.threads, max_threads, stats.running, stats.blocked,
                load_relaxed(&pool->signals) / SIGNAL_READY, stats.queued, stats.completed);
}

static void dump_scheduler(rota_scheduler *scheduler, void *out) {
  char name[256];
  uint64_t count = atomic_load(&scheduler->count);
  (void)fprintf(
      out, "scheduler %" PRId64 " %s%s: %u references, %u attachments%s\n", scheduler->id,
      rota__quote(name, sizeof name, scheduler->policy.name, sizeof scheduler->policy.name),
      rota__is_default(scheduler) ? " (default)" : "", (uint32_t)count,
      (unsigned)(count / COUNT_PINNED) - rota__is_default(scheduler),
      atomic_load(&scheduler->pool.state) & POOL_CLOSED ? ", joining its threads" : "");
  dump_counters(out, scheduler);
  dump_group(out, &scheduler->default_group, true);
  if (!rota__lock_for_dump(&scheduler->groups_lock)) {
    (void)fputs("  groups: locked\n", out);
    return;
  }
  for (struct list *link = scheduler->groups.next; link != &scheduler->groups; link = link->next)
    dump_group(out, container_of(link, rota_group, link), false);
  uv_mutex_unlock(&scheduler->groups_lock);
}

int rota_dump(FILE *out) {
  if (!out)
    return ROTA_EINVAL;
  (void)fputs("Rota's state\n", out);
  if (!rota__runtime_visit(dump_scheduler, out))
    (void)fputs("schedulers: locked\n", out);
  rota__roster_dump(out);
  return fflush(out) == 0 && !ferror(out) ? 0 : ROTA_EINVAL;
}
