/* Where a slot looks for its next task: an urgent one; an overdue one, while the monitor says so; a
 * woken task that wants the slot; its local queue; the queues of tasks that wait; the groups; and
 * the other workers' queues. */
#ifndef ROTA_RUNTIME_POOL_SEARCH_H
#define ROTA_RUNTIME_POOL_SEARCH_H

#include "runtime/pool/pool.h"

enum search_result {
  FOUND_JOB,
  FOUND_NOTHING,
  FOUND_RIVAL, /* somebody else should have the slot */
};

struct found {
  struct job job;
  struct group *group; /* whose FIFO the job went through; NULL for a local job */
};

/* A steal costs its victim several cache misses, which is more than tiny tasks are worth. So a
 * thief whose loot did not last, or who lost the race for it, hangs back before it looks again,
 * for twice as long each time. The victim's queue meanwhile grows, and with it the next loot. */
#define LONGEST_HANG_BACK (128 * MISS_TIME)

static inline void seat_hang_back(struct seat *seat) {
  seat->hang_back = seat->hang_back ? earlier(2 * seat->hang_back, LONGEST_HANG_BACK) : MISS_TIME;
}

/* With `may_cede` false, never FOUND_RIVAL. */
enum search_result rota__search(struct seat *seat, bool may_cede, struct found *found);

#endif
