/* Each thread's free blocks, and the depot through which batches of them pass. */
#include "runtime/context/block_cache.h"

#include "runtime/os/lock.h"

enum { DEPOT_BATCHES = 256 };

/* Under `lock`, which nobody waits for: malloc and free will do instead. */
static struct {
  struct lock lock;
  unsigned count;
  struct free_block *batches[DEPOT_BATCHES];
} depot;

static void reset_in_child(void) {
  if (load_relaxed(&depot.lock.word))
    depot.count = 0;
}

RESET_IN_CHILD(reset_in_child)

static void free_all(struct free_block *block) {
  while (block) {
    struct free_block *next = block->next;
    free(block);
    block = next;
  }
}

static struct free_block *withdraw(void) {
  if (!try_lock(&depot.lock))
    return NULL;
  struct free_block *batch = depot.count > 0 ? depot.batches[--depot.count] : NULL;
  unlock(&depot.lock);
  return batch;
}

static void deposit(struct free_block *batch) {
  if (try_lock(&depot.lock)) {
    if (depot.count < DEPOT_BATCHES) {
      depot.batches[depot.count++] = batch;
      batch = NULL;
    }
    unlock(&depot.lock);
  }
  free_all(batch);
}

bool rota__block_cache_fill(struct block_cache *cache) {
  /* An empty depot is asked again only after a batch's worth from malloc. */
  if (cache->full_batch || cache->misses++ % BLOCK_BATCH == 0)
    cache->blocks = cache->full_batch ? cache->full_batch : withdraw();
  if (cache->blocks)
    *cache = (struct block_cache){.blocks = cache->blocks, .count = BLOCK_BATCH};
  return cache->blocks;
}

void rota__block_free(struct block_cache *cache, void *block) {
  if (cache->count == BLOCK_BATCH) {
    if (cache->full_batch)
      deposit(cache->full_batch);
    *cache = (struct block_cache){.full_batch = cache->blocks};
  }
  struct free_block *freed = block;
  freed->next = cache->blocks;
  cache->blocks = freed;
  cache->count++;
  ASAN_POISON_MEMORY_REGION(freed + 1, BLOCK_SIZE - sizeof *freed);
}

void rota__block_cache_clear(struct block_cache *cache) {
  free_all(cache->blocks);
  free_all(cache->full_batch);
  *cache = (struct block_cache){0};
}

void rota__block_depot_clear(void) {
  for (struct free_block *batch; (batch = withdraw());)
    free_all(batch);
}
