/* Which worker of a fiber scheduler should start the next task. A resident is a task that has
 * waited, and so is tied to its worker. */
#ifndef ROTA_POLICY_FIBERS_H
#define ROTA_POLICY_FIBERS_H

#include <stdbool.h>
#include <stdint.h>

/* Whether a worker has clearly more than the mean for a slot. */
bool rota__has_too_many_residents(unsigned own, unsigned elsewhere, unsigned slots);

/* What such a worker sees while it leaves queued tasks to others. */
struct abstention {
  unsigned residents;
  bool has_grown;   /* its last task became one, so the queued ones may too */
  bool is_searched; /* another worker is looking for them */
  uint64_t waited, since_others_grew;
};

/* Whether it should go on doing so. */
bool rota__abstains(const struct abstention *facts);

#endif
