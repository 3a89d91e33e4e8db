/* How many blocks a range gets. More balance better, and each costs a few calls and a value. */
#include "runtime/parallel/blocks.h"

#define FEWEST_BLOCKS 32U
#define LONGEST_RAMP 256U /* keeps the parts under 2^30, so rounding up adds less than an item */
#define BLOCK_MEMORY (256U * 1024U)

/* It follows the square root, so that the overhead and the imbalance both fade as ranges grow. */
static size_t automatic_count(size_t items) {
  size_t count = 2 * FEWEST_BLOCKS;
  while (count < MAX_BLOCKS && 64 * count * count < items)
    count *= 2;
  return count;
}

struct blocks rota__blocks_cut(size_t begin, size_t end, size_t grain, size_t size) {
  size_t items = end - begin;
  size_t least = smaller(larger(grain, 1), items);
  size_t count = grain ? MAX_BLOCKS : automatic_count(items);
  count = smaller(count, larger(BLOCK_MEMORY / size, FEWEST_BLOCKS));
  count = items ? smaller(count, items / least) : 1;
  struct blocks blocks = {.begin = begin,
                          .end = end,
                          .count = count,
                          .ramp = smaller((count + 3) / 4, LONGEST_RAMP),
                          .least = least};
  size_t spare = items - count * least;
  size_t parts = parts_in(&blocks, count / 2) + parts_in(&blocks, count - count / 2);
  blocks.part_quotient = spare / parts;
  blocks.part_fraction = (((uint64_t)(spare % parts) << 32) + parts - 1) / parts;
  return blocks;
}
