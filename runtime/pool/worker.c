/* A worker's life. It is woken as a searcher; it takes that slot and runs tasks; with none left it
 * is a searcher again while it spins; then it rests until it is woken, told to leave or retires. */
#include "runtime/pool/worker.h"

#include "policy/settings.h"
#include "runtime/os/float_mode.h"
#include "runtime/pool/search.h"
#include "runtime/pool/slots.h"
#include "runtime/pool/suspend.h"

#define TASKS_PER_CLOCK_READ 16U

/* Its thread's alone. */
struct worker {
  struct thread *thread;
  struct seat *seat;
  struct pool *pool;
  struct frame frame;
  struct spin_record spin;
  unsigned ran;          /* tasks, since it last was a searcher */
  unsigned ring_tasks;   /* run while it had a ring to give back; it wraps */
  uint64_t ring_expires; /* 0 until it has begun to age one */
  bool slept_long;       /* and has had only one task since */
  bool was_displaced;    /* it rests because somebody else needs its slot, not for lack of work */
  bool looks_again;      /* see pool.h */
};

enum step { STEP_CLAIM, STEP_RUN, STEP_SPIN, STEP_SLEEP, STEP_LEAVE };

static void give_back_ring(struct worker *worker) {
  rota__deque_trim(&worker->seat->deque);
  worker->ring_expires = 0;
}

/* A ring that a burst left is kept for a while, since bursts tend to come in a row: until the
 * second look, or by a worker that never rests so long, until the next review. */
static NOINLINE void age_ring(struct worker *worker) {
  if (deque_owner_size(&worker->seat->deque) > 0 || ++worker->ring_tasks % TASKS_PER_CLOCK_READ)
    return;
  if (!worker->ring_expires)
    worker->ring_expires = uv_hrtime() + REVIEW_EVERY;
  else if (uv_hrtime() >= worker->ring_expires)
    give_back_ring(worker);
}

/* Needs the pool's lock. */
static void go_idle(struct worker *worker, bool is_searcher, bool was_displaced) {
  rota__seat_rest(worker->seat, is_searcher);
  worker->was_displaced = was_displaced;
  worker->looks_again = holders(&worker->pool->counts) > 0 ||
                        worker->pool->counts.seats[SEAT_VISITING] > 0 ||
                        deque_has_excess(&worker->seat->deque);
}

static enum step stop(struct worker *worker, bool is_searcher, bool was_displaced) {
  lock(&worker->pool->lock);
  go_idle(worker, is_searcher, was_displaced);
  rota__pool_dispatch_and_unlock(worker->pool);
  return STEP_SLEEP;
}

/* Goes idle if there is still somebody who should have the slot. */
static bool cede(struct worker *worker) {
  rota__visit_pause(&worker->seat->stay);
  lock(&worker->pool->lock);
  bool cedes = rota__slots_have_rival(worker->pool);
  if (cedes)
    go_idle(worker, false, true);
  rota__pool_dispatch_and_unlock(worker->pool);
  return cedes;
}

static enum step claim_slot(struct worker *worker) {
  if (!pool_take_searcher(worker->pool))
    return stop(worker, true, true);
  /* With several groups to choose from, it is their order that counts. */
  if (load_relaxed(&worker->pool->rotation.listed) > 1)
    rota__visit_move(&worker->seat->stay, NULL);
  return STEP_RUN;
}

static void run_job(struct worker *worker, const struct found *found) {
  struct pool *pool = worker->pool;
  struct seat *seat = worker->seat;
  /* Submitters wake nobody while a worker searches, so the worker passes the word on. */
  if (unlikely(pool_wants_poke(atomic_load(&pool->state))) && pool_may_have_work(pool))
    rota__pool_poke(pool);
  worker->frame.executor = (found->group ? found->group : pool->default_group)->executor;
  store_relaxed(&seat->working_for, found->group);
  found->job.owner->run(&found->job);
  float_mode_set(pool->float_mode);
  store_relaxed(&seat->working_for, seat);
  worker->ran++;
  if (unlikely(deque_has_excess(&seat->deque)))
    age_ring(worker);
}

static enum step run_tasks(struct worker *worker) {
  worker->ran = 0;
  for (bool may_cede = true;;) {
    struct found found;
    enum search_result result = search(worker->seat, may_cede, &found);
    may_cede = result != FOUND_RIVAL;
    if (likely(result == FOUND_JOB))
      run_job(worker, &found);
    else if (result == FOUND_NOTHING)
      return STEP_SPIN;
    else if (cede(worker))
      return STEP_SLEEP;
  }
}

static enum spin_poll poll_for_work(void *arg, uint64_t spun_ns) {
  struct pool *pool = arg;
  uint32_t signals = load_relaxed(&pool->signals);
  if (pool_may_have_work(pool) || signals >= SIGNAL_READY || signals & SIGNAL_URGENT)
    return SPIN_DONE;
  /* A guest that leaves and comes straight back writes to both lines below. */
  if (spun_ns < BATCH_TIME)
    return SPIN_AGAIN;
  /* An ending scheduler should not have to wait for the spin. */
  return load_relaxed(&pool->state) < POOL_SEARCHER || !load_relaxed(&pool->references)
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

/* A worker that catches up with a producer slows it down, since they fight over each cache line.
 * Standing back for a moment lets a batch build up. */
static void stand_back(struct seat *seat, unsigned ran) {
  if (ran == 0)
    seat_hang_back(seat); /* somebody else got there first */
  /* If it keeps finding nothing, whoever has the work in hand has been preempted, and needs the
   * CPU. And one thief on a CPU is enough. One that rested would be woken again at once; one that
   * dozes still counts as searching. */
  if (seat->hang_back == LONGEST_HANG_BACK &&
      (ran == 0 || load_relaxed(&seat->pool->state) >= 2 * POOL_SEARCHER))
    rota__os_doze(2 * LONGEST_HANG_BACK);
  else if (seat->hang_back)
    hang_back(seat);
  else if (ran > 1)
    rota__spin_for(BATCH_TIME);
}

static enum step spin_for_work(struct worker *worker) {
  struct pool *pool = worker->pool;
  rota_spin policy = pool->policy->spin;
  /* More searchers than this find no more work, and each one's looks slow the others down. */
  if (atomic_fetch_add(&pool->state, POOL_SEARCHER) / POOL_SEARCHER >=
      load_relaxed(&pool->most_searchers))
    return stop(worker, true, false);
  if (policy == ROTA_SPIN_ALWAYS)
    worker->spin = (struct spin_record){0};
  /* Lone tasks that come far apart are not worth even a probe. */
  worker->slept_long &= worker->ran == 1 && policy == ROTA_SPIN_ADAPTIVE;
  bool spins = policy != ROTA_SPIN_NEVER && !worker->slept_long;
  if ((spins && worker->spin.skips == 0) || pool_may_have_work(pool))
    stand_back(worker->seat, worker->ran);
  if (spins && rota__spin(&worker->spin, poll_for_work, pool))
    return STEP_CLAIM;
  return stop(worker, true, load_relaxed(&pool->state) < POOL_SEARCHER);
}

static bool park_until(struct worker *worker, uint64_t deadline) {
  return rota__thread_park(worker->thread, deadline, (struct wait_reason){"idle", worker->thread});
}

/* Returns whether it was still idle; otherwise somebody is about to unpark it. */
static bool look_again(struct worker *worker) {
  lock(&worker->pool->lock);
  bool is_idle = seat_state(worker->seat) == SEAT_IDLE;
  rota__slots_look_again(worker->pool);
  rota__pool_dispatch_and_unlock(worker->pool);
  return is_idle;
}

static bool retire(struct worker *worker) {
  lock(&worker->pool->lock);
  bool is_idle = seat_state(worker->seat) == SEAT_IDLE;
  if (is_idle)
    rota__seat_retire(worker->seat);
  rota__pool_dispatch_and_unlock(worker->pool);
  return is_idle;
}

static enum step sleep_until_needed(struct worker *worker) {
  struct pool *pool = worker->pool;
  rota__visit_move(&worker->seat->stay, NULL);
  uint64_t now = uv_hrtime();
  if (unlikely(now >= load_relaxed(&pool->review_at)))
    pool_call_monitor(pool);
  uint64_t retire_at = time_plus_ms(now, rota__policy_retire_after_ms(pool->policy));
  bool is_woken = worker->was_displaced && rota__pool_spin_for_slot(worker->seat);
  if (!is_woken && worker->looks_again) {
    is_woken = park_until(worker, earlier(now + LOOK_AGAIN, retire_at));
    if (!is_woken && look_again(worker))
      give_back_ring(worker);
  }
  if (!is_woken && !park_until(worker, retire_at) && !retire(worker))
    (void)park_until(worker, NEVER);
  worker->slept_long = uv_hrtime() > now + 2 * FEW_WAKEUPS;
  return seat_state(worker->seat) == SEAT_LEAVING ? STEP_LEAVE : STEP_CLAIM;
}

bool rota__worker_fails(struct pool *pool) {
  if (!thread_lock_or_refuse(&pool->lock))
    return false;
  rota__slots_fail_to_start(pool);
  rota__pool_dispatch_and_unlock(pool);
  return true;
}

void rota__worker_enters_hook(struct pool *pool) {
  lock(&pool->lock);
  rota__slots_enter_hook(pool);
  rota__pool_dispatch_and_unlock(pool);
}

static struct seat *take_seat(struct pool *pool, struct thread *thread) {
  lock(&pool->lock);
  if (pool->policy->on_thread_start)
    rota__slots_leave_hook(pool);
  struct seat *seat = rota__seat_occupy(pool, thread, true);
  rota__pool_dispatch_and_unlock(pool);
  return seat;
}

static void work(struct worker *worker) {
  for (enum step step = STEP_CLAIM; step != STEP_LEAVE;) {
    if (step == STEP_CLAIM)
      step = claim_slot(worker);
    else if (step == STEP_RUN)
      step = run_tasks(worker);
    else if (step == STEP_SPIN)
      step = spin_for_work(worker);
    else
      step = sleep_until_needed(worker);
  }
}

void rota__worker_run(struct pool *pool, _Atomic uint64_t *retired) {
  struct worker worker = {.thread = this_thread(), .pool = pool};
  worker.seat = take_seat(pool, worker.thread);
  if (worker.seat) {
    frame_init_place(&worker.frame, NULL, NULL);
    rota__here.frame = &worker.frame;
    rota__pool_seat_thread(worker.thread, worker.seat, true);
    atomic_store(&worker.thread->works_in, pool);
    work(&worker);
    atomic_store(&worker.thread->works_in, NULL);
    rota__pool_seat_thread(worker.thread, NULL, false);
    rota__here.frame = NULL;
  }
  atomic_fetch_add(retired, 1);
  lock(&pool->lock);
  if (worker.seat)
    rota__seat_vacate(worker.seat);
  else
    rota__slots_fail_to_start(pool);
  rota__pool_dispatch_and_unlock(pool);
}
