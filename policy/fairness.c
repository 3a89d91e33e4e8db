/* Overdue work gets a third of the slots' time. Each tick samples who is running what, and keeps an
 * account; while overdue work is in credit it goes first. */
#include "policy/fairness.h"

#include "policy/counts.h"
#include "policy/timing.h"

uint64_t rota__fairness_overdue_before(struct fairness *fairness, uint64_t now, bool has_moved) {
  if (!fairness->began_at)
    fairness->began_at = fairness->ticked_at = now;
  else if (has_moved)
    fairness->moved_after = fairness->ticked_at;
  /* A stamp from before the watch says nothing of how long the work has waited. */
  return now - fairness->began_at < OVERDUE_AFTER
             ? 0
             : earlier(now - OVERDUE_AFTER, fairness->moved_after);
}

bool rota__fairness_catches_up(struct fairness *fairness, const struct fairness_facts *facts) {
  int64_t elapsed = (int64_t)earlier(facts->now - fairness->ticked_at, STUCK_AFTER);
  int64_t credit =
      fairness->credit + elapsed * ((int64_t)facts->holders - 3 * (int64_t)facts->catching_up);
  /* A debt is soon forgiven, so that work which is newly overdue does not pay for long tasks. */
  int64_t lowest = -(int64_t)(2 * OVERDUE_AFTER * facts->slots);
  int64_t highest = (int64_t)(STUCK_AFTER * facts->slots);
  credit = credit < lowest ? lowest : credit;
  credit = credit > highest ? highest : credit;
  fairness->credit = facts->has_overdue ? credit : 0;
  fairness->ticked_at = facts->now;
  return facts->has_overdue && credit >= 0;
}

/* A backlog of long tasks would otherwise all start, each on its own thread, and take turns. So the
 * wait doubles with each one for every slot. It grows faster for local queues, since a large tree
 * of tasks always has an old one. */
bool rota__fairness_affords_thread(struct fairness *fairness, enum backlog backlog,
                                   unsigned interrupted, unsigned slots, uint64_t now) {
  if (interrupted > fairness->interrupted[backlog].count)
    fairness->interrupted[backlog].grew_at = now;
  fairness->interrupted[backlog].count = interrupted;
  unsigned doublings = (backlog == BACKLOG_LOCAL ? 4 * interrupted : interrupted) / slots;
  return doublings == 0 ||
         now - fairness->interrupted[backlog].grew_at >= OVERDUE_AFTER << least(doublings, 20);
}
