/* The ways to sort an array, of which rota_parallel_sort chooses. Each is stable, and leaves the
 * same records in the array if the algorithm is stopped or the comparison contradicts itself. */
#ifndef ROTA_RUNTIME_PARALLEL_SORT_H
#define ROTA_RUNTIME_PARALLEL_SORT_H

#include "runtime/parallel/merge.h"

#define PIECE_BYTES (4U << 20) /* the most for one call of a body, so that a stop is noticed */

struct array {
  struct order order;
  size_t count;
  char *records;
  char *scratch; /* as large */
};

/* The kernels' merge, with checkpoints if it is long. It runs to its end even after a stop. */
void rota__merge_serially(const struct order *order, struct run left, struct run right, char *out);

/* Sorts the records from `first` up to `end`, on this thread. */
void rota__sort_serially(struct algorithm *algorithm, const struct array *array, size_t first,
                         size_t end);

/* May stop the algorithm with ROTA_ENOMEM, before it touches the records. */
void rota__sort_by_merging(struct algorithm *algorithm, const struct array *array);

/* Declines unless keys repeat often and there is memory. It then returns false, and has not touched
 * the records. */
bool rota__sort_by_distribution(struct algorithm *algorithm, const struct array *array);

/* Copies the scratch array over the records, even if the algorithm is stopped. */
void rota__sort_copy_back(struct algorithm *algorithm, struct array array);

/* Where a part starts, if `count` records are cut into equal `parts`. */
static inline size_t part_start(size_t count, size_t parts, size_t part) {
  return part * (count / parts) + smaller(part, count % parts);
}

#endif
