/* A worker that sleeps in the kernel is replaced, with two exceptions.
 *
 * It may be queueing for a lock, and its replacement would only join the queue. That makes each
 * task sleep longer, and finishes no more of them. So there is a ceiling: a few times as many
 * sleepers as the present throughput would need if sleeps were as short as they have ever been. It
 * rises for as long as throughput follows. A worker that has slept for long is replaced regardless,
 * unless such workers are the ones that finish the tasks, as in a long queue.
 *
 * It may be waiting for a program that it has started, and its replacement would start another. So
 * nobody more is replaced once the system's load has grown to fill the CPUs, unless nothing moves.
 */
#include "policy/injection.h"

#include "policy/counts.h"
#include "policy/timing.h"

enum {
  LOWEST_CEILING = 2, /* for each slot */
  HEADROOM = 3,       /* so that an error in one trial does not stop growth */
};

static void judge_trial(struct injection *injection, double finished, double length,
                        unsigned share) {
  /* Tasks may have changed. With so few sleepers, none can be blamed on a queue. */
  double sleep = injection->sleeper_time / finished;
  if (sleep < injection->shortest_sleep || injection->ceiling <= LOWEST_CEILING * share ||
      injection->shortest_sleep == 0)
    injection->shortest_sleep = sleep;
  unsigned needed = (unsigned)(HEADROOM * injection->shortest_sleep * finished / length);
  injection->ceiling = most(most(needed, injection->ceiling / 2), LOWEST_CEILING * share);
}

static void begin_trial(struct injection *injection, const struct injection_facts *facts) {
  injection->trial_began = facts->now;
  injection->trial_finished = facts->finished;
  injection->sleeper_time = 0;
}

static void adjust_ceiling(struct injection *injection, const struct slot_counts *counts,
                           const struct injection_facts *facts) {
  uint64_t now = facts->now;
  uint64_t long_time = STUCK_AFTER + facts->lag;
  if (facts->woken > 0 && 2 * (uint64_t)facts->woken >= facts->finished - injection->finished)
    injection->queue_seen_at = now;
  bool may_be_queue = now - injection->queue_seen_at < long_time;
  unsigned asleep = counts->seats[SEAT_ASLEEP];
  injection->exempt = may_be_queue ? least(injection->exempt, asleep) : asleep;

  /* With nothing running, or nothing finishing for long, there is no throughput to lose. Long
   * sleepers are not all sampled, so one that has woken may show only in the load. */
  bool is_still = !facts->has_runnable && !(may_be_queue && facts->load > 0);
  if (facts->has_backlog && injection->finished_at != now &&
      (is_still || now - injection->finished_at >= long_time))
    injection->ceiling = most(injection->ceiling, sleepers(counts) - injection->exempt);

  unsigned on_trial = may_be_queue ? sleepers(counts) : counts->seats[SEAT_NAPPING];
  injection->sleeper_time += on_trial * (double)(now - injection->ticked_at);
  uint64_t finished = facts->finished - injection->trial_finished;
  uint64_t length = now - injection->trial_began;
  bool is_complete = length >= TICK && finished >= most(on_trial, 1);
  if (is_complete && facts->has_backlog && injection->sleeper_time > 0)
    judge_trial(injection, (double)finished, (double)length, counts->share);
  if (is_complete || !facts->has_backlog)
    begin_trial(injection, facts);
}

/* One for each idle CPU, or else one when nothing has finished for long. Each of those doubles the
 * wait for the next, or programs that take long would pile up, and take ever longer. */
static unsigned room_on_cpus(struct injection *injection, const struct injection_facts *facts) {
  if (facts->load < injection->full_load)
    return injection->full_load - facts->load;
  if (facts->now - later(injection->finished_at, injection->patience_from) < injection->patience)
    return 0;
  injection->full_load = facts->load + 1;
  injection->patience *= 2;
  injection->patience_from = facts->now;
  return 1;
}

static unsigned count_injected(struct injection *injection, const struct slot_counts *counts,
                               const struct injection_facts *facts) {
  if (sleepers(counts) == 0 || !counts->range.automatic) {
    injection->ceiling = 0;
    return sleepers(counts);
  }
  if (injection->ceiling == 0) {
    injection->ceiling = LOWEST_CEILING * counts->share;
    injection->shortest_sleep = 0;
    injection->exempt = counts->seats[SEAT_ASLEEP];
    /* Load that was there already is not of the sleepers' making. */
    injection->full_load = most(facts->cpus, facts->load + 1);
    injection->patience = STUCK_AFTER;
    injection->patience_from = facts->now;
    begin_trial(injection, facts);
  } else {
    adjust_ceiling(injection, counts, facts);
  }
  /* What nappers use between their naps comes out of the share. */
  unsigned wanted =
      least(minus(sleepers(counts), facts->awake), injection->exempt + injection->ceiling);
  unsigned in_use = minus(counts->held, counts->share + counts->extra);
  unsigned granted = most(in_use, counts->share);
  return wanted <= granted ? wanted : least(wanted, granted + room_on_cpus(injection, facts));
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
