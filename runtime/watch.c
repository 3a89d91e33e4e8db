/* A tick lists the slot holders, samples them without the pool's lock, and then acts. */
#include "runtime/watch.h"

#include "runtime/monitor.h"
#include "runtime/process.h"
#include "runtime/scheduler.h"

#include <inttypes.h>

#define FASTEST_TICK (500 * MICROSECOND) /* while a holder looks as if it may be asleep */
#define SLOWEST_TICK (4 * MILLISECOND)
#define LINGER (10 * MILLISECOND) /* so that a backlog that comes and goes needs no kicks */
#define CPU_WINDOW (7 * MILLISECOND)
#define THREAD_RETRY (10 * MILLISECOND)
#define STALLED_AFTER (1000 * MILLISECOND)

/* The slot holders at one moment. Sampling is slow, so it is done without the lock. */
struct sample {
  struct seat *holders;
  bool suspicious;           /* one of them may be on its way to a verdict */
  uint64_t all_asleep_since; /* NEVER unless they all are */
  uint64_t cpu_time;         /* that they have had since the last sample */
};

void rota__stall_track(struct stall *stall, bool stalled, uint64_t now,
                       const rota_scheduler *scheduler, const char *cause) {
  if (!stalled) {
    *stall = (struct stall){0};
  } else if (!stall->since) {
    stall->since = now;
  } else if (!stall->reported && now - stall->since >= STALLED_AFTER) {
    stall->reported = true;
    rota__report(ROTA_ETHREAD, "scheduler %" PRId64 " \"%.*s\" is stalled: %s", scheduler->id,
                 (int)sizeof scheduler->policy.name, scheduler->policy.name, cause);
  }
}

static uint64_t finished_in(const struct seat *seat) {
  return load_relaxed(&seat->completed) + load_relaxed(&seat->chunks);
}

static struct seat *list_holders(struct pool *pool, bool afresh, uint64_t now) {
  struct seat *holders = NULL;
  struct victims victims = seats_victims(&pool->seats);
  for (unsigned i = 0; i < victims.count; i++) {
    struct seat *seat = victim_at(victims, i);
    if (!seat->has_slot)
      continue;
    if (seat->watch.tenure != seat->tenure || (afresh && !seat->counted_asleep))
      seat->watch.sleep = (struct sleep_history){0};
    /* One that sleeps task after task is not stuck. */
    if (afresh || seat->watch.finished != finished_in(seat))
      seat->watch.sleep.asleep_since = now;
    seat->watch.finished = finished_in(seat);
    seat->watch.tenure = seat->tenure;
    seat->watch.thread = seat->context->os_thread;
    seat->watch.next_sampled = holders;
    holders = seat;
  }
  return holders;
}

static struct sample sample_holders(struct seat *holders, uint64_t now) {
  struct sample sample = {.holders = holders, .all_asleep_since = holders ? 0 : NEVER};
  for (struct seat *seat = holders; seat; seat = seat->watch.next_sampled) {
    struct sleep_history *history = &seat->watch.sleep;
    uint64_t cpu_time = rota__os_thread_cpu_time(seat->watch.thread);
    bool was_asleep = history->asleep;
    if (history->sampled_at && cpu_time > history->cpu_time)
      sample.cpu_time += cpu_time - history->cpu_time;
    bool in_kernel_wait = rota__sleep_needs_state(history, now, cpu_time) &&
                          rota__os_thread_in_kernel_wait(seat->watch.thread);
    rota__sleep_record(history, now, cpu_time, in_kernel_wait);
    sample.suspicious |= in_kernel_wait && !was_asleep;
    uint64_t since = history->asleep ? history->asleep_since : NEVER;
    if (since > sample.all_asleep_since)
      sample.all_asleep_since = since;
  }
  return sample;
}

static void count_sleepers(struct pool *pool, struct sample *sample) {
  unsigned still_holding = 0;
  pool->asleep = 0;
  for (struct seat *seat = sample->holders; seat; seat = seat->watch.next_sampled) {
    bool same_slot = seat->has_slot && seat->tenure == seat->watch.tenure;
    /* One that oversubscribes has already been replaced. */
    seat->counted_asleep = same_slot && seat->watch.sleep.asleep && !seat->is_oversubscribed;
    pool->asleep += seat->counted_asleep;
    still_holding += same_slot;
  }
  if (still_holding != pool->active)
    sample->all_asleep_since = NEVER;
}

static uint64_t count_finished(struct pool *pool) {
  uint64_t finished = atomic_load(&pool->completed) + pool->chunks;
  struct victims victims = seats_victims(&pool->seats);
  for (unsigned i = 0; i < victims.count; i++)
    finished += finished_in(victim_at(victims, i));
  return finished;
}

/* Background work that others outrank should get crumbs, not most of a CPU. */
static void flag_undue_cpu(struct watch *watch, struct pool *pool, const struct sample *sample,
                           uint64_t now) {
  watch->cpu_time += sample->cpu_time;
  uint64_t window = now - watch->cpu_time_since;
  if (window < CPU_WINDOW)
    return;
  if (load_relaxed(&pool->outranked) && watch->cpu_time > window / 3 * 2)
    atomic_fetch_or(&pool->signals, SIGNAL_STEP_ASIDE);
  watch->cpu_time = 0;
  watch->cpu_time_since = now;
}

static struct seat *rescue_all(struct pool *pool, struct list *list, struct seat *chain) {
  while (!list_is_empty(list)) {
    struct seat *seat = container_of(list->prev, struct seat, link);
    pool->active++;
    rota__pool_resume(seat);
    seat->rescued = true;
    seat->next_to_wake = chain;
    chain = seat;
  }
  return chain;
}

/* The holders may be stuck on a lock that a woken task has. Returns the seats to wake. */
static struct seat *rescue_if_stuck(const struct watch *watch, struct pool *pool,
                                    const struct sample *sample, uint64_t now) {
  bool all_asleep =
      sample->all_asleep_since != NEVER && now - sample->all_asleep_since >= STUCK_AFTER;
  if (!all_asleep && !(pool->range.automatic && now - watch->finished_at >= STUCK_AFTER))
    return NULL;
  return rescue_all(pool, &pool->ready, rescue_all(pool, &pool->yielded, NULL));
}

/* The cause, if work waits and nothing runs because no thread can be had. */
static const char *lack_of_threads(const struct pool *pool) {
  if (!list_is_empty(&pool->idle) || pool->in_hook > 0 || pool->active > pool->asleep ||
      pool->active >= rota__pool_limit(pool))
    return NULL;
  if (pool->workers >= pool->max_workers)
    return "it has max_threads threads, and they are all waiting";
  return pool->refused ? "the system refuses it a thread" : NULL;
}

static void begin_watch(struct watch *watch, struct pool *pool, uint64_t now) {
  watch->is_on = true;
  watch->interval = FASTEST_TICK;
  watch->backlog_at = watch->finished_at = watch->starvation.served_at = now;
  watch->finished = count_finished(pool);
  watch->resumed = pool->resumed;
}

static void end_watch(struct watch *watch, struct pool *pool) {
  watch->is_on = pool->watched = pool->refused = false;
  watch->owes_second_look = seats_victims(&pool->seats).count > 0;
  rota__seats_trim(&pool->seats);
  atomic_store(&pool->overdue_seat, NULL);
  atomic_fetch_and(&pool->signals, ~(SIGNAL_TURNS | SIGNAL_SLICE | SIGNAL_STEP_ASIDE));
}

/* Needs the lock, and releases it. */
static void act_on(rota_scheduler *scheduler, struct sample *sample, bool contended, uint64_t now) {
  struct watch *watch = &scheduler->watch;
  struct pool *pool = &scheduler->pool;
  count_sleepers(pool, sample);
  rota__pool_admit_woken(pool);
  rota__seats_prune(&pool->seats);
  bool has_work = pool_has_work(pool);
  if (has_work || !list_is_empty(&pool->ready) || (contended && pool->active > 0))
    watch->backlog_at = now;

  uint64_t finished = count_finished(pool);
  bool resumed = pool->resumed != watch->resumed;
  bool progressed = resumed || finished != watch->finished;
  if (finished != watch->finished)
    watch->finished_at = now;
  rota__starvation_advance(&watch->starvation, pool, progressed, now);
  watch->finished = count_finished(pool); /* after the round has begun */
  watch->resumed = pool->resumed;
  rota__starvation_flag(&watch->starvation, pool, resumed, now);
  flag_undue_cpu(watch, pool, sample, now);
  struct seat *rescued = rescue_if_stuck(watch, pool, sample, now);

  const char *cause = has_work && watch->finished_at != now ? lack_of_threads(pool) : NULL;
  /* A retry makes the cause go away for a moment, but not the stall. */
  bool stalled = cause || (watch->stall.since && has_work && watch->finished_at != now);
  if (pool->refused && now - watch->refused_at >= THREAD_RETRY) {
    watch->refused_at = now;
    pool->refused = false;
  }
  if (now - watch->backlog_at >= LINGER)
    end_watch(watch, pool);
  rota__pool_unlock(pool);
  rota__seats_wake(rescued);
  if (cause || !stalled)
    rota__stall_track(&watch->stall, stalled, now, scheduler, cause);
}

uint64_t rota__watch_tick(rota_scheduler *scheduler, uint64_t now, bool contended) {
  struct watch *watch = &scheduler->watch;
  struct pool *pool = &scheduler->pool;
  if (watch->is_on && now < watch->due)
    return watch->due;
  if (!relay_try_lock(&pool->lock))
    return now + MONITOR_RETRY;
  bool afresh = !watch->is_on;
  if (afresh && !pool->watched && !(contended && pool->active > 0)) {
    watch->owes_second_look &= now < watch->due;
    rota__pool_unlock(pool);
    return watch->owes_second_look ? watch->due : NEVER;
  }
  if (afresh)
    begin_watch(watch, pool, now);
  struct seat *holders = list_holders(pool, afresh, now);
  rota__pool_unlock(pool);

  struct sample sample = sample_holders(holders, now);
  if (!relay_try_lock(&pool->lock))
    return watch->due = now + FASTEST_TICK;
  act_on(scheduler, &sample, contended, now);

  watch->interval = sample.suspicious ? FASTEST_TICK : earlier(2 * watch->interval, SLOWEST_TICK);
  /* Sampling hundreds of threads must not take a CPU. */
  uint64_t end = uv_hrtime();
  uint64_t cost = earlier(4 * (end - now), 5 * SLOWEST_TICK);
  watch->due = end + (cost > watch->interval ? cost : watch->interval);
  return watch->is_on || watch->owes_second_look ? watch->due : NEVER;
}
