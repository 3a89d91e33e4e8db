/* What keeps a scheduler running: its references, and each strand's stack of attachments. */
#ifndef ROTA_RUNTIME_SCHEDULER_REFERENCES_H
#define ROTA_RUNTIME_SCHEDULER_REFERENCES_H

#include "runtime/pool/pool.h"

/* pool.references is the sum of these. */
#define REFERENCE_RELEASABLE UINT64_C(1)
#define REFERENCE_PINNED (UINT64_C(1) << 32) /* an attachment, or the runtime's own reference */

/* Add and drop one unit. They return the new count or an error. */
int rota__references_add(struct pool *pool, uint64_t unit);
int rota__references_drop(struct pool *pool, uint64_t unit);

/* Makes room for an attachment. Returns false without memory. */
bool rota__attachment_reserve(struct strand *strand);
/* The first takes over a pinned reference, and the second drops it. */
void rota__attachment_push(struct strand *strand, rota_scheduler *scheduler);
void rota__attachment_pop(struct strand *strand);

/* Undoes what the task that has just returned left behind. */
void rota__context_tidy(struct strand *strand);

static inline void undo_leftovers(struct strand *strand) {
  if (unlikely(strand->context->is_dirty) && !strand->context->runs_other_work)
    rota__context_tidy(strand);
}

/* Call when a task's function has returned, before anybody can learn that it has. */
static inline void task_returned(void) {
  struct strand *strand = rota__here.strand;
  const struct rota_context *context = strand->context;
  if (unlikely(context->runs_other_work | context->is_dirty)) {
    if (context->runs_other_work)
      return;
    rota__context_tidy(strand);
  }
  if (likely(rota__here.slot))
    counter_add(&rota__here.slot->completed, 1);
  else if (context->home)
    atomic_fetch_add(&scheduler_pool(context->home)->completed, 1);
}

/* Frees what the thread keeps only for speed. */
void rota__thread_drop_caches(struct thread *thread);

#endif
