/* A worker's life. It is woken as a searcher; it takes that slot and runs tasks; with none left it
 * is a searcher again while it spins; then it rests until it is woken, dismissed or retires. */
#include "policy/settings.h"
#include "runtime/guest.h"
#include "runtime/search.h"
#include "runtime/suspend.h"

#include <sched.h>

#define LONG_SLEEP (8 * SPIN_LIMIT)
#define SECOND_LOOK (10 * MILLISECOND) /* see pool.h */

/* A worker that catches up with a producer slows it down, since they fight over each cache line.
 * Standing back for a moment lets a batch build up. */
#define STAND_BACK (2 * MICROSECOND)

/* A ring that a burst left is kept for a while, since bursts tend to come in a row: until the
 * second look, or by a worker that never rests so long, for this long. */
#define RING_KEPT (1000 * MILLISECOND)
#define TASKS_PER_CLOCK_READ 16U

/* Its thread's alone. */
struct worker {
  struct context *context;
  struct seat *seat;
  struct pool *pool;
  const rota_policy *policy;
  struct frame frame;
  struct spin_record spin;
  unsigned ring_tasks;   /* run while it had a ring to give back; it wraps */
  uint64_t ring_expires; /* 0 until it has begun to age one */
  bool slept_long;       /* and has had only one task since */
  bool was_displaced;    /* it rests because somebody else needs its slot, not for lack of work */
};

/* Returns with the lock held if there is still somebody who should have the slot. */
static bool confirm_rival(struct pool *pool) {
  pool_lock(pool);
  rota__pool_admit_woken(pool);
  if (pool->active > rota__pool_limit(pool) || !list_is_empty(&pool->ready))
    return true;
  rota__pool_unlock(pool);
  return false;
}

static void end_visits(struct seat *seat) {
  rota__visit_move(&seat->stay, NULL);
  rota__visit_move(&seat->turn, NULL);
}

static void give_back_ring(struct worker *worker) {
  rota__deque_trim(&worker->seat->deque);
  worker->ring_expires = 0;
}

static NOINLINE void age_ring(struct worker *worker) {
  if (deque_owner_size(&worker->seat->deque) > 0 || ++worker->ring_tasks % TASKS_PER_CLOCK_READ)
    return;
  if (!worker->ring_expires)
    worker->ring_expires = uv_hrtime() + RING_KEPT;
  else if (uv_hrtime() >= worker->ring_expires)
    give_back_ring(worker);
}

/* Runs tasks until there are none. Returns false, with the lock held, to cede the slot. */
static bool run_tasks(struct worker *worker, unsigned *ran) {
  struct pool *pool = worker->pool;
  struct seat *seat = worker->seat;
  rota_executor *default_executor = &pool_scheduler(pool)->default_group.executor;
  for (bool may_cede = true;;) {
    struct found found;
    enum search_result result = rota__search(seat, may_cede, &found);
    may_cede = result != FOUND_RIVAL;
    if (likely(result == FOUND_JOB)) {
      /* Submitters wake nobody while a worker searches, so the worker passes the word on. */
      if (unlikely(pool_wants_poke(atomic_load(&pool->state))) && pool_has_work(pool))
        rota__pool_poke(pool);
      worker->frame.executor = found.group ? &found.group->executor : default_executor;
      store_relaxed(&seat->working_for, found.group);
      found.job.owner->run(worker->context, &found.job);
      store_relaxed(&seat->working_for, NULL);
      seat->rescued = false;
      ++*ran;
      if (unlikely(deque_has_excess(&seat->deque)))
        age_ring(worker);
    } else if (result == FOUND_NOTHING) {
      return true;
    } else {
      rota__visit_pause(&seat->stay);
      if (confirm_rival(pool))
        return false;
    }
  }
}

static enum spin_poll poll_for_work(void *arg, uint64_t spun_ns) {
  struct pool *pool = arg;
  if (pool_has_work(pool) || load_relaxed(&pool->signals) >= SIGNAL_READY)
    return SPIN_DONE;
  /* An outside thread that leaves and comes straight back writes to both lines below. */
  if (spun_ns < MICROSECOND)
    return SPIN_AGAIN;
  /* An ending scheduler should not have to wait for the spin. */
  return load_relaxed(&pool->state) < POOL_SEARCHER || !load_relaxed(&pool_scheduler(pool)->count)
             ? SPIN_GIVE_UP
             : SPIN_AGAIN;
}

/* Hanging back spares busy victims only. It reads nothing that they write. */
static void hang_back(const struct seat *seat) {
  const struct pool *pool = seat->pool;
  bool had_groups = rotation_has_work(&pool->rotation);
  uint64_t deadline = uv_hrtime() + seat->hang_back;
  while (!load_relaxed(&pool->spinning_owners) && load_relaxed(&pool->signals) < SIGNAL_READY &&
         (had_groups || !rotation_has_work(&pool->rotation)) && uv_hrtime() < deadline)
    cpu_relax();
}

static void stand_back(struct seat *seat, unsigned ran) {
  if (ran == 0)
    seat_hang_back(seat); /* somebody else got there first */
  if (ran == 0 && seat->hang_back == LONGEST_HANG_BACK)
    sched_yield(); /* to whoever was preempted with the work in hand */
  /* One thief on a CPU is enough. Another that rested would be woken again at once; one that
   * dozes still counts as searching. */
  if (ran > 0 && seat->hang_back == LONGEST_HANG_BACK &&
      load_relaxed(&seat->pool->state) >= 2 * POOL_SEARCHER)
    context_doze(seat->context, 2 * LONGEST_HANG_BACK);
  else if (seat->hang_back)
    hang_back(seat);
  else if (ran > 1)
    rota__spin_for(STAND_BACK);
}

/* As a searcher. Returns whether there seems to be work. */
static bool spin_for_work(struct worker *worker, unsigned ran) {
  if (worker->policy->spin == ROTA_SPIN_ALWAYS)
    worker->spin = (struct spin_record){0};
  /* Lone tasks that come far apart are not worth even a probe. */
  worker->slept_long &= ran == 1 && worker->policy->spin == ROTA_SPIN_ADAPTIVE;
  bool spins = worker->policy->spin != ROTA_SPIN_NEVER && !worker->slept_long;
  if ((spins && worker->spin.skips == 0) || pool_has_work(worker->pool))
    stand_back(worker->seat, ran);
  return spins && rota__spin(&worker->spin, poll_for_work, worker->pool);
}

/* Starts as a searcher. Returns with the lock held, and whether it still has a slot. */
static bool work(struct worker *worker) {
  struct pool *pool = worker->pool;
  bool has_slot = pool_take_searcher(pool);
  worker->was_displaced = true;
  for (bool go_on = true; has_slot && go_on; has_slot = pool_take_searcher(pool)) {
    /* With several groups to choose from, it is their order that counts. */
    if (load_relaxed(&pool->rotation.listed) > 1)
      end_visits(worker->seat);
    unsigned ran = 0;
    if (!run_tasks(worker, &ran))
      return true;
    atomic_fetch_add(&pool->state, POOL_SEARCHER);
    go_on = spin_for_work(worker, ran);
  }
  worker->was_displaced = !has_slot;
  pool_lock(pool);
  return has_slot || rota__pool_stop_searching(pool);
}

/* Sleeps among the idle until `deadline`. Returns false, with the lock held, if nobody woke it. */
static bool sleep_until(struct worker *worker, uint64_t deadline) {
  uv_sem_t *wakeup = &worker->context->wakeup;
  if (rota__os_sem_wait_until(wakeup, deadline))
    return true;
  pool_lock(worker->pool);
  if (list_is_linked(&worker->seat->link))
    return false;
  rota__pool_unlock(worker->pool);
  uv_sem_wait(wakeup);
  return true;
}

/* Needs the lock. Returns true if woken as a searcher; false, with the lock held, to exit. */
static bool rest(struct worker *worker, bool has_slot) {
  struct pool *pool = worker->pool;
  struct seat *seat = worker->seat;
  rota__pool_leave(seat, has_slot);
  list_append(&pool->idle, &seat->link);
  pool->idle_count++;
  bool looks_again = seats_victims(&pool->seats).count > 0 || deque_has_excess(&seat->deque);
  rota__pool_unlock(pool);
  end_visits(seat);

  struct roster_entry *entry = &worker->context->entry;
  unsigned span = rota__roster_wait_begins(entry, (struct wait_reason){"idle", entry});
  uint64_t now = load_relaxed(&entry->since);
  uint64_t retire_at = time_plus_ms(now, rota__policy_retire_after_ms(worker->policy));
  bool woken = (worker->was_displaced && rota__pool_spin_for_slot(worker->context)) ||
               sleep_until(worker, looks_again ? earlier(now + SECOND_LOOK, retire_at) : retire_at);
  if (!woken && looks_again) {
    rota__pool_unlock(pool);
    give_back_ring(worker);
    woken = sleep_until(worker, retire_at);
  }
  rota__roster_wait_ends(entry, span);
  worker->slept_long = woken && seat->busy_since > now + LONG_SLEEP;
  if (woken && seat->dismissed)
    pool_lock(pool);
  return woken && !seat->dismissed;
}

void rota__worker_failed(struct pool *pool) {
  pool_lock(pool);
  pool->workers--;
  pool->refused = true;
  pool->active -= rota__pool_stop_searching(pool);
  rota__pool_unlock(pool);
}

void rota__worker_enters_hook(struct pool *pool) {
  pool_lock(pool);
  pool->active -= rota__pool_stop_searching(pool);
  pool->in_hook++;
  pool->hooks_due = uv_hrtime() + STUCK_AFTER;
  rota__pool_unlock(pool);
}

void rota__worker_run(struct context *context, rota_scheduler *scheduler) {
  struct pool *pool = &scheduler->pool;
  rota__guest_leave(context);
  pool_lock(pool);
  if (scheduler->policy.on_thread_start) {
    pool->in_hook--;
    pool->displaced++;
  }
  struct seat *seat = rota__seat_occupy(pool, context);
  context->is_worker = seat;
  if (seat)
    rota__pool_seat_gains_slot(seat);
  rota__pool_unlock(pool);
  if (!seat) {
    atomic_fetch_add(&scheduler->threads.retired, 1);
    rota__worker_failed(pool);
    return;
  }

  struct worker worker = {context, seat, pool, &scheduler->policy, .spin = {0}};
  context->seat = seat;
  context->frame = &worker.frame;
  context->has_slot = true;
  rota__context_refresh(context);
  while (rest(&worker, work(&worker))) {
  }

  pool->idle_count -= !seat->dismissed;
  list_remove(&seat->link);
  seat->dismissed = false;
  rota__seat_vacate(seat);
  atomic_fetch_add(&scheduler->threads.retired, 1);
  pool->workers--;
  context->seat = NULL;
  context->frame = NULL;
  context->is_worker = context->has_slot = false;
  rota__pool_unlock(pool);
  rota__context_refresh(context);
}
