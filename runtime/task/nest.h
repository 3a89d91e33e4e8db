/* A waiter that runs the awaited work itself, nested on its own stack.
 *
 * It leaves the work to another thread if its stack is low, or if the job lies so deep in its local
 * queue that looking would cost more than waiting. But there may be no other thread. So it checks
 * now and then while it waits, and if it is cornered, it runs the work after all. */
#ifndef ROTA_RUNTIME_TASK_NEST_H
#define ROTA_RUNTIME_TASK_NEST_H

#include "runtime/os/float_mode.h"
#include "runtime/pool/pool.h"

bool rota__may_nest_slowly(const struct pool *pool);

/* Whether work for this pool may run on the caller's stack. */
static inline bool may_nest(const struct strand *strand, const struct pool *pool) {
  return likely(strand_has_stack(strand)) || rota__may_nest_slowly(pool);
}

/* Hidden forks have the mode of the outermost one, so nested work in another must not hide any. */
static inline void hide_forks_only_in(uint64_t mode) {
  if (rota__here.fork_span && !float_modes_match(mode, load_relaxed(&rota__here.forks->float_mode)))
    leave_fast_forks();
}

/* For a waiter's `extend`, if it has left a job in its seat. Returns when to check again, or 0 if
 * it is cornered. */
uint64_t rota__check_if_cornered(struct waiter *waiter);

/* A search of the local queue for jobs that were put at indices from `first` up to `end`. */
struct dig {
  bool is_on; /* some may be left */
  uint32_t first, end;
  uint32_t packed_end; /* the deque's, as far as it has been allowed for */
};

static inline struct dig dig_between(uint32_t first, uint32_t end) {
  return (struct dig){first != end, first, end, first};
}

static inline bool index_is_before(uint32_t a, uint32_t b) {
  return (int32_t)(a - b) < 0;
}

/* Takes the next job that has this owner and, unless that is NULL, this argument. */
bool rota__dig(struct dig *dig, const struct job_owner *owner, const void *arg, struct job *job);

#endif
