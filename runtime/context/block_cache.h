/* Equal blocks of memory for task records, so that starting a task does not reach malloc. Each
 * thread keeps a few. Tasks are often made on one thread and freed on another, so full batches
 * pass through a shared depot, which has a bound. */
#ifndef ROTA_RUNTIME_CONTEXT_BLOCK_CACHE_H
#define ROTA_RUNTIME_CONTEXT_BLOCK_CACHE_H

#define BLOCK_SIZE 184

struct free_block;

/* One thread's alone. */
struct block_cache {
  struct free_block *blocks;
  struct free_block *full_batch;
  unsigned count; /* of `blocks` */
  unsigned misses;
};

void *rota__block_alloc(struct block_cache *cache); /* NULL without memory */
void rota__block_free(struct block_cache *cache, void *block);

/* Give everything back to malloc. */
void rota__block_cache_clear(struct block_cache *cache);
void rota__block_depot_clear(void);

#endif
