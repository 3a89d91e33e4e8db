/* One thread's merge sort. It halves the records down to short blocks, so the runs of a merge are
 * about equal, and most merges find theirs in the cache. Each level goes from one of the two arrays
 * to the other.
 *
 * Order that the input has already is cheap to look for, since on random keys a look ends after two
 * or three comparisons: a block that only rises or only falls needs no merge, and nor do two runs
 * that follow each other. */
#include "runtime/parallel/sort.h"

#include "runtime/pool/suspend.h"

#include <string.h>

#define BLOCK 128U /* records */
#define RECORDS_BETWEEN_CHECKPOINTS 1024U
#define LONGEST_MERGE 16384U /* records; enough to hide the search for where to cut */

struct serial_sort {
  struct algorithm *algorithm;
  const struct array *array;
  const struct sort_kernels *kernels;
};

static int compare_with_previous(const struct order *order, const char *record) {
  return compare_records(*order, record, record - order->size);
}

/* The block is level up to `first_fall`. Returns whether it never rises, and is now reversed in
 * `out`. Equal records move as a group, which keeps the sort stable. */
static bool reverse_if_falling(const struct order *order, const char *records, size_t first_fall,
                               size_t bytes, char *out) {
  for (size_t group = 0, next = first_fall; group != bytes;) {
    memcpy(out + bytes - next, records + group, next - group);
    group = next;
    for (int step = 0; step == 0 && next != bytes;) {
      next += order->size;
      step = next == bytes ? -1 : compare_with_previous(order, records + next);
      if (step > 0)
        return false;
    }
  }
  return true;
}

/* Returns which of the two arrays has the block in order. */
static char *sort_block(const struct serial_sort *sort, char *records, char *scratch,
                        size_t bytes) {
  const struct order *order = &sort->array->order;
  bool has_risen = false;
  for (size_t next = order->size; next < bytes; next += order->size) {
    int step = compare_with_previous(order, records + next);
    if (step < 0)
      return !has_risen && reverse_if_falling(order, records, next, bytes, scratch)
                 ? scratch
                 : sort->kernels->sort_block(order, records, scratch, bytes);
    has_risen |= step > 0;
  }
  return records;
}

static bool goes_on(const struct serial_sort *sort, size_t count) {
  if (count < RECORDS_BETWEEN_CHECKPOINTS)
    return true;
  checkpoint();
  return algorithm_proceeds(sort->algorithm, 0);
}

void rota__merge_serially(const struct order *order, struct run left, struct run right, char *out) {
  const struct sort_kernels *kernels = rota__sort_kernels(order);
  size_t most = LONGEST_MERGE * order->size;
  for (; bytes_of(left) + bytes_of(right) > most; out += most, checkpoint()) {
    size_t from_left = rota__merge_split(order, left, right, LONGEST_MERGE) * order->size;
    struct run left_part = {left.begin, left.begin + from_left};
    struct run right_part = {right.begin, right.begin + (most - from_left)};
    kernels->merge(order, left_part, right_part, out);
    left.begin = left_part.end;
    right.begin = right_part.end;
  }
  kernels->merge(order, left, right, out);
}

/* Returns which of the two arrays has the range in order, or in any order if the sort is stopped.
 * It is an array's start, not the range's. */
static char *sort_range(const struct serial_sort *sort, size_t first, size_t count) {
  const struct array *array = sort->array;
  size_t size = array->order.size;
  size_t begin = first * size;
  if (count <= BLOCK)
    return sort_block(sort, array->records + begin, array->scratch + begin, count * size) - begin;
  if (!goes_on(sort, count))
    return array->records;
  size_t half = (count + BLOCK - 1) / BLOCK / 2 * BLOCK;
  size_t middle = begin + half * size;
  size_t end = begin + count * size;
  const char *left = sort_range(sort, first, half);
  char *from = sort_range(sort, first + half, count - half);
  if (left != from)
    memcpy(from + begin, left + begin, middle - begin);
  if (!goes_on(sort, count) || compare_with_previous(&array->order, from + middle) >= 0)
    return from;
  char *to = from == array->records ? array->scratch : array->records;
  rota__merge_serially(&array->order, (struct run){from + begin, from + middle},
                       (struct run){from + middle, from + end}, to + begin);
  return to;
}

void rota__sort_serially(struct algorithm *algorithm, const struct array *array, size_t first,
                         size_t end) {
  size_t size = array->order.size;
  struct serial_sort sort = {algorithm, array, rota__sort_kernels(&array->order)};
  if (sort_range(&sort, first, end - first) != array->records)
    memcpy(array->records + first * size, array->scratch + first * size, (end - first) * size);
}
