/* Adding to a histogram, and reading a percentile by interpolating within its bucket. */
#include "groups/base/histogram.h"

#define FIRST_WIDTH UINT64_C(256) /* ns */
#define HEAVIEST (UINT32_C(1) << 31)

static uint64_t bucket_end(unsigned bucket) {
  return FIRST_WIDTH << bucket;
}

void rota__histogram_add(struct histogram *histogram, uint64_t ns, uint32_t weight) {
  unsigned bucket = 0;
  while (bucket < HISTOGRAM_BUCKETS - 1 && ns >= bucket_end(bucket))
    bucket++;
  if (atomic_fetch_add_explicit(&histogram->weights[bucket], weight, memory_order_relaxed) <
      HEAVIEST)
    return;
  /* Halving them all keeps the proportions. */
  for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
    store_relaxed(&histogram->weights[i], load_relaxed(&histogram->weights[i]) / 2);
}

uint64_t rota__histogram_percentile(const struct histogram *histogram, unsigned percent) {
  uint32_t weights[HISTOGRAM_BUCKETS];
  uint64_t total = 0;
  for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
    total += weights[i] = load_relaxed(&histogram->weights[i]);
  double rank = (double)total * percent / 100;
  for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
    if (weights[i] == 0 || rank > weights[i]) {
      rank -= weights[i];
      continue;
    }
    uint64_t start = i > 0 ? bucket_end(i - 1) : 0;
    return start + (uint64_t)((double)(bucket_end(i) - start) * rank / weights[i]);
  }
  return 0;
}
