/* A resident never changes thread, so tasks that wait must be spread as they start.
 *
 * Neighbours in a queue often talk to each other, so a worker whose tasks wait claims them in runs.
 * But one that has clearly more residents than the mean for a slot abstains: it keeps its slot, has
 * another worker woken or started, and leaves the queued tasks for as long as others take them. */
#ifndef ROTA_RUNTIME_POOL_SPREADING_H
#define ROTA_RUNTIME_POOL_SPREADING_H

#include "runtime/pool/carrier.h"

/* Counts a resident in or out. Each is a hold on the scheduler. */
void rota__spreading_count(struct carrier *carrier, int change);

bool rota__spreading_has_too_many(const struct carrier *carrier);

/* If `is_due`, before a task is started. Returns whether to abstain. */
bool rota__spreading_judge(struct carrier *carrier);

/* Leaves the queued tasks to others for a moment. Returns false if it should start them after all.
 */
bool rota__spreading_pause(struct carrier *carrier, uint64_t began, uint64_t now);

#endif
