/* A worker that sleeps in the kernel is replaced, with two exceptions.
 *
 * It may be queueing for a lock, and its replacement would only join the queue. So workers that
 * take short naps are replaced up to a ceiling, which doubles while that raises throughput and
 * halves while it does not.
 *
 * It may be waiting for a program that it has started, and its replacement would start another. So
 * nobody more is replaced once the system's load has grown to fill the CPUs, unless nothing moves.
 */
#include "policy/injection.h"

#include "policy/counts.h"
#include "policy/timing.h"

enum { FIRST_CEILING = 4 }; /* for each slot */

/* Whether throughput grew at least half as fast as the number of workers did. */
static bool more_helped(struct trial fewer, struct trial more) {
  return 2 * (more.rate - fewer.rate) * fewer.nappers >=
         (more.nappers - fewer.nappers) * fewer.rate;
}

static void judge_trial(struct injection *injection, struct trial trial, unsigned share) {
  struct trial last = injection->last;
  bool has_grown = trial.nappers >= 1.5 * last.nappers;
  if (!has_grown && 1.5 * trial.nappers > last.nappers)
    return;
  bool helps =
      last.nappers == 0 || (has_grown ? more_helped(last, trial) : more_helped(trial, last));
  unsigned nappers = (unsigned)(trial.nappers + 0.5);
  /* At the bottom, the only thing left to try is more. */
  bool goes_up = helps || nappers < 2 * share;
  injection->ceiling = goes_up ? most(2 * nappers, 2 * share) : nappers / 2;
  if (last.nappers == 0)
    injection->ceiling = most(injection->ceiling, FIRST_CEILING * share);
  injection->last = trial;
}

static void begin_trial(struct injection *injection, const struct injection_facts *facts) {
  injection->trial_began = facts->now;
  injection->trial_finished = facts->finished;
  injection->napper_time = 0;
}

static void adjust_ceiling(struct injection *injection, const struct slot_counts *counts,
                           const struct injection_facts *facts) {
  unsigned nappers = counts->seats[SEAT_NAPPING];
  uint64_t now = facts->now;
  /* With nothing running, or nothing finishing for long, there is no throughput to lose. */
  if (facts->has_backlog && injection->finished_at != now &&
      (!facts->has_runnable || now - injection->finished_at >= STUCK_AFTER))
    injection->ceiling = most(injection->ceiling, nappers);

  injection->napper_time +=
      least(nappers, injection->ceiling) * (double)(now - injection->ticked_at);
  uint64_t finished = facts->finished - injection->trial_finished;
  uint64_t length = now - injection->trial_began;
  bool is_complete = length >= TICK && finished >= nappers;
  if (is_complete && facts->has_backlog && injection->napper_time > 0)
    judge_trial(
        injection,
        (struct trial){injection->napper_time / (double)length, (double)finished / (double)length},
        counts->share);
  if (is_complete || !facts->has_backlog)
    begin_trial(injection, facts);
}

/* Each step that is taken in spite of the load doubles the wait for the next. Otherwise programs
 * that take long would pile up, and take ever longer. */
static bool cpus_allow_more(struct injection *injection, const struct injection_facts *facts) {
  if (facts->load < injection->full_load)
    return true;
  if (facts->now - later(injection->finished_at, injection->patience_from) < injection->patience)
    return false;
  injection->full_load = facts->load + 1;
  injection->patience *= 2;
  injection->patience_from = facts->now;
  return true;
}

static unsigned count_injected(struct injection *injection, const struct slot_counts *counts,
                               const struct injection_facts *facts) {
  if (sleepers(counts) == 0 || !counts->range.automatic) {
    injection->ceiling = 0;
    return sleepers(counts);
  }
  if (injection->ceiling == 0) {
    injection->ceiling = FIRST_CEILING * counts->share;
    injection->last = (struct trial){0};
    /* Load that was there already is not of the sleepers' making. */
    injection->full_load = most(facts->cpus, facts->load + 1);
    injection->patience = STUCK_AFTER;
    injection->patience_from = facts->now;
    begin_trial(injection, facts);
  } else {
    adjust_ceiling(injection, counts, facts);
  }
  unsigned wanted =
      counts->seats[SEAT_ASLEEP] + least(counts->seats[SEAT_NAPPING], injection->ceiling);
  unsigned in_use = minus(counts->held, counts->share + counts->extra);
  unsigned granted = most(in_use, counts->share);
  return wanted <= granted || cpus_allow_more(injection, facts) ? wanted : granted;
}

/* Queued tasks may not need the mutex, and its holder may even be waiting for one of them. So
 * unless tasks finish, and their workers go on to the queued ones, the crowd must grow.
 *
 * On a busy machine the kernel makes any holder pause now and then, and a crowd never shrinks while
 * there is work. So each step beside a running holder needs a pause twice as long as the last. */
static unsigned count_crowd(struct injection *injection, const struct slot_counts *counts,
                            const struct injection_facts *facts) {
  unsigned locked_out = counts->seats[SEAT_LOCKED_OUT];
  uint64_t now = facts->now;
  bool changes_hands = facts->resumed != injection->resumed;
  bool is_served = !facts->has_backlog || injection->finished_at == now;
  if (changes_hands || is_served)
    injection->crowd_step = 0;
  /* Tasks that pass the mutex round without finishing would keep the queued ones out for ever. */
  if (!injection->crowd_patience || (changes_hands && now - injection->finished_at >= STUCK_AFTER))
    injection->crowd_patience = OVERDUE_AFTER;
  if (is_served)
    return 0;
  if (!rota__is_crowded(counts))
    return counts->verdict.crowd;

  /* The holder that was sampled may have unlocked since. The first newcomer names the real one. */
  if (!changes_hands && !facts->lock_holder_runs && counts->seats[SEAT_READY] == 0) {
    injection->crowd_step = most(1, 2 * injection->crowd_step);
    return locked_out + injection->crowd_step;
  }
  if (now - later(injection->crowd_grew_at, injection->finished_at) < injection->crowd_patience)
    return counts->verdict.crowd;
  injection->crowd_grew_at = now;
  injection->crowd_patience *= 2;
  return locked_out + counts->share;
}

void rota__injection_tick(struct injection *injection, const struct slot_counts *counts,
                          const struct injection_facts *facts, struct verdict *verdict) {
  if (!injection->ticked_at || facts->finished != injection->finished)
    injection->finished_at = facts->now;
  verdict->injected = count_injected(injection, counts, facts);
  verdict->crowd = count_crowd(injection, counts, facts);
  injection->ticked_at = facts->now;
  injection->finished = facts->finished;
  injection->resumed = facts->resumed;
}
