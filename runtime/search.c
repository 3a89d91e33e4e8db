/* A slot's search for its next task, with stealing and the turns of overdue work. */
#include "runtime/search.h"

#include "runtime/suspend.h"

/* A task that waits in turn for tasks of its own queue wants the oldest, as thieves do. A thief
 * that has just finished one for it would always get the next too, and leave it nothing to run. */
#define OWNER_FIRST (MICROSECOND / 2)

/* For a job from a deque. One that was claimed in a run brings a reference on its group. */
static enum search_result found_in_deque(struct seat *seat, struct found *found) {
  struct group *queue = job_claimed_from(&found->job);
  if (seat->stay.has_permit)
    rota__visit_pause(&seat->stay);
  if (queue)
    rota__visit_move(queue == seat->stay.group ? &seat->stay : &seat->turn, queue);
  found->group = queue ? group_of_queue(queue) : NULL;
  return FOUND_JOB;
}

/* Takes the oldest job, and with the thief's own deque empty, perhaps more to go in it. */
static NOINLINE bool steal(struct seat *thief, struct seat *victim, struct job *job) {
  struct job jobs[DEQUE_BATCH];
  unsigned most = deque_owner_size(&thief->deque) == 0 ? DEQUE_BATCH : 1;
  unsigned count = rota__deque_steal(&victim->deque, jobs, most);
  if (count == 0)
    return false;
  if (victim != thief)
    seat_count_steal(thief, count);
  *job = jobs[0];
  /* Backwards, so that they still start oldest first. */
  for (unsigned i = count - 1; i > 0; i--)
    deque_append(&thief->deque, &jobs[i]);
  if (count > 1)
    deque_flush(&thief->deque);
  return true;
}

/* Slow unless the victim hides nothing, or answers. */
static bool steal_hidden_first(struct seat *thief, struct seat *victim, struct job *job) {
  if (!rota__fork_stack_steal(&victim->forks, NULL, job))
    return steal(thief, victim, job);
  seat_count_steal(thief, 1);
  return true;
}

static NOINLINE bool steal_from_orphans(struct seat *seat, struct job *job) {
  struct pool *pool = seat->pool;
  for (struct seat *orphan; (orphan = atomic_load(&pool->seats.newest_orphan));) {
    if (steal_hidden_first(seat, orphan, job))
      return true;
    if (!seat_has_jobs(orphan)) {
      pool_lock(pool);
      rota__pool_unlock(pool); /* dispatch forgets it */
    }
  }
  return false;
}

static bool last_steal_paid(struct seat *seat) {
  bool paid = uv_hrtime() >= seat->loot_pays_at;
  seat->loot_pays_at = 0;
  if (paid)
    seat->hang_back = 0;
  else
    seat_hang_back(seat);
  return paid;
}

static NOINLINE bool steal_from_victims(struct seat *seat, struct job *job) {
  bool comes_from_loot = seat->loot_pays_at;
  if (comes_from_loot && !last_steal_paid(seat))
    return false;
  struct victims victims = seats_victims(&seat->pool->seats);
  struct seat *hiding = NULL;
  for (unsigned tried = 0; tried < victims.count; tried++, seat->next_victim++) {
    if (seat->next_victim >= victims.count)
      seat->next_victim %= victims.count;
    struct seat *victim = victim_at(victims, seat->next_victim);
    uint32_t size = victim == seat ? 0 : seat_jobs_on_offer(victim);
    if (size > 1 && comes_from_loot && load_relaxed(&seat->pool->spinning_owners))
      rota__spin_for(OWNER_FIRST);
    if (size > 0 && steal(seat, victim, job)) {
      seat->loot_pays_at = uv_hrtime() + (size > 1 ? WORTHWHILE_LOOT : WORTHWHILE_LAST_JOB);
      return true;
    }
    if (size == 0 && fork_stack_may_have_jobs(&victim->forks))
      hiding = victim;
  }
  return hiding && steal_hidden_first(seat, hiding, job);
}

/* More may be overdue, but woken tasks must not starve in their place. */
static void renew_signal(struct pool *pool, uint32_t signal) {
  if (load_relaxed(&pool->signals) < SIGNAL_READY)
    atomic_fetch_or(&pool->signals, signal);
}

/* The overdue job may be shown or hidden, and its owner may keep making jobs of the other kind. */
static bool steal_overdue(struct seat *thief, struct seat *victim, struct job *job) {
  thief->serves_deque_first = !thief->serves_deque_first;
  return (thief->serves_deque_first && steal(thief, victim, job)) ||
         steal_hidden_first(thief, victim, job);
}

static bool take_seat_turn(struct seat *seat, struct found *found) {
  struct pool *pool = seat->pool;
  struct seat *overdue =
      pool_take_signal(pool, SIGNAL_SEAT_TURN) ? atomic_load(&pool->overdue_seat) : NULL;
  if (!overdue || !steal_overdue(seat, overdue, &found->job))
    return false;
  /* The rest of a run has waited just as long. */
  if (job_claimed_from(&found->job))
    renew_signal(pool, SIGNAL_SEAT_TURN);
  return found_in_deque(seat, found) == FOUND_JOB;
}

static bool take_group_turn(struct seat *seat, struct found *found) {
  struct pool *pool = seat->pool;
  if (!pool_take_signal(pool, SIGNAL_GROUP_TURN))
    return false;
  rota__visit_pause(&seat->stay);
  struct group *queue =
      rota__rotation_next_overdue(&pool->rotation, seats_victims(&pool->seats).count + 1);
  if (!queue)
    return false;
  renew_signal(pool, SIGNAL_GROUP_TURN);
  rota__visit_move(&seat->turn, queue);
  found->group = group_of_queue(queue);
  return rota__visit_take(&seat->turn, &found->job, NULL);
}

static NOINLINE enum search_result heed_signals(struct seat *seat, bool may_cede,
                                                struct found *found) {
  rota__pool_step_aside(seat->pool);
  if (may_cede && load_relaxed(&seat->pool->signals) & SIGNAL_OVER)
    return FOUND_RIVAL;
  /* Turns alternate with local jobs, which would otherwise pile up behind them. */
  bool may_take_turn = !seat->took_turn || deque_owner_size(&seat->deque) == 0;
  seat->took_turn = may_take_turn && (take_seat_turn(seat, found) || take_group_turn(seat, found));
  if (seat->took_turn)
    return FOUND_JOB;
  return may_cede && load_relaxed(&seat->pool->signals) >= SIGNAL_READY ? FOUND_RIVAL
                                                                        : FOUND_NOTHING;
}

enum search_result rota__search(struct seat *seat, bool may_cede, struct found *found) {
  struct pool *pool = seat->pool;
  if (unlikely(seat->turn.group))
    rota__visit_move(&seat->turn, NULL);
  if (unlikely(load_relaxed(&pool->signals))) {
    enum search_result result = heed_signals(seat, may_cede, found);
    if (result != FOUND_NOTHING)
      return result;
  }
  if (deque_owner_size(&seat->deque) > 0 && rota__deque_pop(&seat->deque, &found->job))
    return found_in_deque(seat, found);
  if (unlikely(load_relaxed(&pool->seats.newest_orphan)) && steal_from_orphans(seat, &found->job))
    return found_in_deque(seat, found);
  bool move_on = pool_scheduler(pool)->policy.protocol == ROTA_FORWARD_PROGRESS;
  if (rota__visit_next(&seat->stay, &pool->rotation, move_on, &found->job, &seat->deque)) {
    found->group = group_of_queue(seat->stay.group);
    seat->hang_back = 0;
    return FOUND_JOB;
  }
  return steal_from_victims(seat, &found->job) ? found_in_deque(seat, found) : FOUND_NOTHING;
}
