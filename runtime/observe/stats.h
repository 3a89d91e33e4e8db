/* A scheduler's counters, for stats and dumps. */
#ifndef ROTA_RUNTIME_OBSERVE_STATS_H
#define ROTA_RUNTIME_OBSERVE_STATS_H

#include <rota/stats.h>

/* For a reader of the scheduler's `groups` that has then found `is_freeing_seats` clear. It leaves
 * out what is queued in those groups. */
rota_stats rota__stats_read(const rota_scheduler *scheduler);

#endif
