/* When work that the usual order has passed over gets to catch up. Pure functions, which the
 * monitor calls at each tick.
 *
 * Workers read no clock for this. They stamp work with the time of the latest tick, and the monitor
 * says which stamps are overdue. */
#ifndef ROTA_POLICY_FAIRNESS_H
#define ROTA_POLICY_FAIRNESS_H

#include <stdbool.h>
#include <stdint.h>

/* Where unstarted work can be overdue. */
enum backlog { BACKLOG_GROUPS, BACKLOG_LOCAL, BACKLOGS };

/* All zeros at the start of a watch. */
struct fairness {
  uint64_t began_at, ticked_at;
  uint64_t moved_after; /* the latest tick after which work is known to have moved */
  int64_t credit;       /* time that overdue work is owed, times three */
  struct {
    unsigned count;
    uint64_t grew_at;
  } interrupted[BACKLOGS];
};

/* Comes first in a tick. `has_moved`: a task has finished, resumed or reached a boundary since the
 * last one. Returns the time before which a stamp is overdue. */
uint64_t rota__fairness_overdue_before(struct fairness *fairness, uint64_t now, bool has_moved);

struct fairness_facts {
  uint64_t now;
  unsigned slots;
  unsigned holders;     /* that are not stuck */
  unsigned catching_up; /* those of them that run overdue work */
  bool has_overdue;
};

/* Comes last. Returns whether overdue work goes first until the next tick. */
bool rota__fairness_catches_up(struct fairness *fairness, const struct fairness_facts *facts);

/* Whether a running task should be set aside for work of this backlog, which takes another thread.
 * `interrupted` counts the unfinished tasks that started from it in that way, and were then set
 * aside themselves. */
bool rota__fairness_affords_thread(struct fairness *fairness, enum backlog backlog,
                                   unsigned interrupted, unsigned slots, uint64_t now);

#endif
