/* The inner loops of the sort. Whatever the comparison answers, each of them touches only the
 * arrays that it is given, and moves every record exactly once. */
#ifndef ROTA_RUNTIME_PARALLEL_MERGE_H
#define ROTA_RUNTIME_PARALLEL_MERGE_H

#include "runtime/parallel/algorithm.h"

struct order {
  rota_compare_fn compare;
  void *arg;
  size_t size;      /* of a record */
  bool is_indirect; /* the records are pointers to what `compare` takes */
};

static inline int compare_records(struct order order, const char *a, const char *b) {
  return order.is_indirect
             ? order.compare(*(const char *const *)a, *(const char *const *)b, order.arg)
             : order.compare(a, b, order.arg);
}

struct run {
  const char *begin, *end;
};

static inline size_t bytes_of(struct run run) {
  return (size_t)(run.end - run.begin);
}

/* Compiled for one size of record, or for any. */
struct sort_kernels {
  /* Of equal records, the left run's go first. `out` overlaps neither run. */
  void (*merge)(const struct order *order, struct run left, struct run right, char *out);
  /* For a short block. Returns which of the two arrays has them in order. */
  char *(*sort_block)(const struct order *order, char *records, char *scratch, size_t bytes);
  /* Copies each record to the place in `out` that is next for its bucket, and moves that on. */
  void (*deal)(struct run all, const uint16_t *buckets, size_t *places, char *out, size_t size);
  /* Swaps `count` records upward from `low` with those downward from just below `high`. */
  void (*swap_ends)(char *low, char *high, size_t count, size_t size);
};

const struct sort_kernels *rota__sort_kernels(const struct order *order);

/* How many of the first `count` records of a merge come from the left run. Both runs have enough
 * for the answer. */
size_t rota__merge_split(const struct order *order, struct run left, struct run right,
                         size_t count);

#endif
