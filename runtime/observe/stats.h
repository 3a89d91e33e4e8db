/* A scheduler's counters, for stats and dumps. */
#ifndef ROTA_RUNTIME_OBSERVE_STATS_H
#define ROTA_RUNTIME_OBSERVE_STATS_H

#include <rota/stats.h>

/* Needs the lock of the scheduler's `groups`. It leaves out what is queued in those groups. */
rota_stats rota__stats_read(const rota_scheduler *scheduler);

#endif
