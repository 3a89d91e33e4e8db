/* The rules of spreading. */
#include "policy/fibers.h"

#include "policy/timing.h"

/* While some slot has none, one is too many: a second would take twice as long as the rest. */
bool rota__has_too_many_residents(unsigned own, unsigned elsewhere, unsigned slots) {
  uint64_t all = (uint64_t)own + elsewhere;
  return all < slots ? own > 0 : 4 * (uint64_t)own * slots > 5 * all;
}

/* The other workers may all be in long tasks. So it waits only while they keep gaining residents,
 * and the longer the more is at stake. */
bool rota__abstains(const struct abstention *facts) {
  if (facts->is_searched && facts->waited < TICK)
    return true;
  return facts->has_grown &&
         facts->since_others_grew < earlier(facts->residents * SPIN_LIMIT, OVERTAKEN_AFTER);
}
