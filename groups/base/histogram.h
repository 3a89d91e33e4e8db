/* Counts of durations, in buckets that double in width. Any thread may add or read. */
#ifndef ROTA_GROUPS_BASE_HISTOGRAM_H
#define ROTA_GROUPS_BASE_HISTOGRAM_H

#include "groups/base/common.h"

enum { HISTOGRAM_BUCKETS = 32 }; /* the last holds everything from about five minutes up */

/* All zeros is empty. */
struct histogram {
  _Atomic uint32_t weights[HISTOGRAM_BUCKETS];
};

void rota__histogram_add(struct histogram *histogram, uint64_t ns, uint32_t weight);

/* The duration that `percent` of the weight does not exceed, within a factor of two; 0 if empty. */
uint64_t rota__histogram_percentile(const struct histogram *histogram, unsigned percent);

#endif
