/* A range cut into a bounded number of blocks, for the algorithms that keep something for each.
 * The cuts depend on nothing but the arguments, so results built on them can be reproduced. */
#ifndef ROTA_RUNTIME_PARALLEL_BLOCKS_H
#define ROTA_RUNTIME_PARALLEL_BLOCKS_H

#include "runtime/context/strand.h"
#include "runtime/parallel/algorithm.h"

#define MAX_BLOCKS 4096U

struct blocks {
  size_t begin, end;
  size_t count; /* 1 to MAX_BLOCKS */
  size_t ramp;  /* how many blocks at each end are shorter than the rest */
  size_t least; /* items that each block has at least */
  /* The other items are dealt out in parts of this length. The fraction has 32 bits, rounded up. */
  size_t part_quotient;
  uint64_t part_fraction;
};

/* `size` is how many bytes the algorithm keeps for a block. An empty range is one block. */
struct blocks rota__blocks_cut(size_t begin, size_t end, size_t grain, size_t size);

/* How many parts the `outer` blocks nearest to either end get in all. Skewed work most often piles
 * up at an end, so this grows as a cube along the ramp, and evenly from there to the middle. */
static inline size_t parts_in(const struct blocks *blocks, size_t outer) {
  size_t on_ramp = smaller(outer, blocks->ramp);
  return on_ramp * on_ramp * (3 * outer - 2 * on_ramp);
}

static inline size_t items_in(const struct blocks *blocks, size_t outer) {
  size_t parts = parts_in(blocks, outer);
  return outer * blocks->least + parts * blocks->part_quotient +
         (size_t)(parts * blocks->part_fraction >> 32);
}

/* The first item of a block. Block `count` starts at the range's end. */
static inline size_t block_start(const struct blocks *blocks, size_t block) {
  size_t to_go = blocks->count - block;
  return block <= to_go ? blocks->begin + items_in(blocks, block)
                        : blocks->end - items_in(blocks, to_go);
}

/* A loop over the numbers of the blocks. */
static inline struct loop loop_over_blocks(const struct blocks *blocks, rota_range_fn body,
                                           void *arg) {
  return (struct loop){.end = blocks->count,
                       .body = body,
                       .arg = arg,
                       .weight = (blocks->end - blocks->begin) / blocks->count};
}

/* The blocks from the first on that the algorithm's own strand has finished, with none between.
 * At this front it knows all that came before, which spares scan and filter a second pass. */
struct front {
  const struct strand *strand;       /* fixed */
  _Alignas(CACHE_LINE) size_t block; /* the first that is not behind it; that strand's alone */
};

static inline bool front_is_at(const struct front *front, size_t block) {
  return front->strand == rota__here.strand && front->block == block;
}

#endif
