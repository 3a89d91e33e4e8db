/* What a carrier does next: a ready resident, one whose time is up or that let others go first, or
 * a new task. */
#ifndef ROTA_RUNTIME_POOL_CHOICE_H
#define ROTA_RUNTIME_POOL_CHOICE_H

#include "runtime/pool/spreading.h"

/* It lies on the stack of the resident that it stands for, as a timeout does. */
struct deferral {
  struct list link;
  struct fiber *fiber;
  uint64_t until_started; /* for a yield */
};

/* Call after a change to the carrier's heap. */
static inline void show_soonest_timeout(struct carrier *carrier) {
  store_relaxed(&carrier->soonest_timeout,
                carrier->timeouts.soonest ? carrier->timeouts.soonest->time | 1 : 0);
}

/* Makes ready the residents whose time is up. */
void rota__choice_expire(struct carrier *carrier, uint64_t now);

/* `deferrals` is the carrier's `yielded` or `set_aside`. */
static inline void defer(struct carrier *carrier, struct list *deferrals,
                         struct deferral *deferral) {
  list_append(deferrals, &deferral->link);
  store_relaxed(&carrier->deferring_count, load_relaxed(&carrier->deferring_count) + 1);
}

/* For a while, ready residents go before overdue work and those that were set aside. */
void rota__choice_favour_ready(struct carrier *carrier);

/* The step after one that could start no task: STEP_RESUME, or else `otherwise`. */
enum step rota__choice_fall_back(struct carrier *carrier, enum step otherwise);

/* Reading the clock costs as much as a switch, so the monitor's stamp rules out far timeouts. */
static inline void collect(struct carrier *carrier) {
  if (unlikely(carrier->timeouts.soonest) &&
      carrier->timeouts.soonest->time <=
          load_relaxed(&carrier->seat->pool->rotation.now) + STUCK_AFTER)
    rota__choice_expire(carrier, uv_hrtime());
  ready_collect(&carrier->ready);
}

static inline enum step start_tasks(struct carrier *carrier) {
  return unlikely(carrier->spreading.is_due) && rota__spreading_judge(carrier) ? STEP_ABSTAIN
                                                                               : STEP_RUN;
}

enum step rota__choose_slowly(struct carrier *carrier, uint32_t signals);

/* Woken tasks go before new ones, as on threads. */
static inline enum step choose(struct carrier *carrier) {
  collect(carrier);
  uint32_t signals = signals_between_tasks(carrier->seat->pool);
  if (unlikely(signals | load_relaxed(&carrier->deferring_count) | load_relaxed(&carrier->poll_at) |
               load_relaxed(&carrier->seat->thread->loans)))
    return rota__choose_slowly(carrier, signals);
  return load_relaxed(&carrier->ready.first) ? STEP_RESUME : start_tasks(carrier);
}

#endif
