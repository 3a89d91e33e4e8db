/* The deque's slow paths: growing, contending for the last jobs, and stealing. */
#include "groups/deque.h"

#define WIDE (UINT64_C(1) << 32)
#define INDEX_BITS (WIDE - 1)
#define MAX_CELLS (UINT32_C(1) << 30) /* so that a difference of indices fits in int32_t */

static uint64_t advanced(uint64_t top, uint32_t count) {
  return (top & ~INDEX_BITS) | (uint32_t)((uint32_t)top + count);
}

static bool is_wide(const struct deque *deque) {
  return deque->guard > 1;
}

static void set_wide(struct deque *deque, bool wide) {
  deque->guard = wide ? (int32_t)DEQUE_BATCH : 1;
  deque->room = wide ? deque->mask + 1 : DEQUE_BUILT_IN;
  /* Adding flips the mark, and the carry counts the versions. */
  atomic_fetch_add(&deque->top, WIDE);
}

static size_t ring_size(size_t cells) {
  return sizeof(struct deque_ring) + cells * sizeof(struct deque_cell);
}

static void free_retired(struct deque *deque) {
  while (deque->retired) {
    struct deque_ring *ring = deque->retired;
    deque->retired = ring->next_retired;
    deque->system->free(ring, ring_size((size_t)ring->mask + 1));
  }
}

static void switch_ring(struct deque *deque, struct deque_ring *ring) {
  struct deque_ring *old = atomic_exchange(&deque->ring, ring);
  deque->cells = ring->cells;
  deque->mask = ring->mask;
  deque->room = is_wide(deque) ? ring->mask + 1 : DEQUE_BUILT_IN;
  if (old != &deque->built_in) {
    old->next_retired = deque->retired;
    deque->retired = old;
  }
  /* A thief counts itself before it loads `ring`, so one that is missed here has the new ring. */
  if (atomic_load(&deque->readers) == 0)
    free_retired(deque);
}

void rota__deque_init(struct deque *deque, const struct system *system) {
  *deque = (struct deque){.ring = &deque->built_in,
                          .cells = deque->built_in_cells,
                          .mask = DEQUE_BUILT_IN - 1,
                          .room = DEQUE_BUILT_IN,
                          .guard = 1,
                          .system = system,
                          .built_in = {deque->built_in_cells, DEQUE_BUILT_IN - 1, NULL}};
}

void rota__deque_destroy(struct deque *deque) {
  switch_ring(deque, &deque->built_in);
}

static bool grow(struct deque *deque) {
  size_t count = 2 * ((size_t)deque->mask + 1);
  if (count > MAX_CELLS)
    return false;
  /* Zeroed, since deque_pop_for looks at a cell before it knows that there is a job. */
  struct deque_ring *ring = deque->system->alloc(ring_size(count));
  if (!ring)
    return false;
  ring->cells = (struct deque_cell *)(ring + 1);
  ring->mask = (uint32_t)(count - 1);
  uint32_t bottom = deque_bottom(deque);
  for (uint32_t index = deque_top(deque); index != bottom; index++) {
    struct job job = deque_cell_read(deque_cell_at(deque, index));
    deque_cell_write(&ring->cells[index & ring->mask], &job);
  }
  switch_ring(deque, ring);
  return true;
}

static bool is_hole(const struct deque *deque, uint32_t index) {
  return !load_relaxed(&deque_cell_at(deque, index)->owner);
}

/* Takes back every job at once, if the oldest is still before `limit`. Sets `oldest` to its index.
 */
static bool reclaim_all(struct deque *deque, uint32_t limit, uint32_t *oldest) {
  uint32_t bottom = deque_bottom(deque);
  while ((int32_t)(limit - (*oldest = deque_top(deque))) > 0) {
    if (deque_reclaim(deque, *oldest))
      return true;
    atomic_store(&deque->bottom, bottom);
  }
  return false;
}

/* Moves the older jobs up over the holes, in order. The newer ones keep their indices, and they are
 * the likelier to be waited for. */
static void pack_if_mostly_holes(struct deque *deque) {
  uint32_t bottom = deque_bottom(deque);
  uint32_t oldest = deque_top(deque);
  uint32_t holes = 0;
  uint32_t last_hole = oldest;
  for (uint32_t index = oldest; index != bottom; index++) {
    if (is_hole(deque, index)) {
      holes++;
      last_hole = index;
    }
  }
  deque->has_holes = holes > 0;
  if (holes <= (bottom - oldest) / 2 || !reclaim_all(deque, last_hole, &oldest))
    return;
  uint32_t first = deque->packed_end = last_hole + 1;
  for (uint32_t index = last_hole; index-- != oldest;) {
    struct job job = deque_cell_read(deque_cell_at(deque, index));
    if (job.owner)
      deque_cell_write(deque_cell_at(deque, --first), &job);
  }
  /* To thieves the deque is empty until the second store, so none is swapping `top`. */
  atomic_store(&deque->top, (load_relaxed(&deque->top) & ~INDEX_BITS) | first);
  atomic_store(&deque->bottom, bottom);
  deque->has_holes = false;
}

bool rota__deque_make_room(struct deque *deque) {
  if (deque->has_holes && deque_owner_size(deque) > deque->mask)
    pack_if_mostly_holes(deque);
  if (!is_wide(deque))
    set_wide(deque, true);
  return deque_owner_size(deque) < deque->room || grow(deque);
}

void rota__deque_trim(struct deque *deque) {
  if (deque_has_excess(deque) && deque_owner_size(deque) == 0)
    switch_ring(deque, &deque->built_in);
}

bool rota__deque_contend(struct deque *deque, uint32_t index) {
  if (is_wide(deque))
    set_wide(deque, false);
  uint64_t top = atomic_load(&deque->top);
  int32_t older_jobs = (int32_t)(index - (uint32_t)top);
  if (older_jobs > 0)
    return true;
  bool won = older_jobs == 0 && atomic_compare_exchange_strong(&deque->top, &top, advanced(top, 1));
  /* Release: a thief that reads this value must see the cells, as after deque_append. */
  atomic_store_explicit(&deque->bottom, index + 1, memory_order_release);
  return won;
}

bool rota__deque_pop(struct deque *deque, struct job *job) {
  while (deque_owner_size(deque) > 0) {
    uint32_t index = deque_bottom(deque) - 1;
    *job = deque_cell_read(deque_cell_at(deque, index));
    if (deque_reclaim(deque, index) && job->owner)
      return true;
  }
  return false;
}

bool rota__deque_extract(struct deque *deque, uint32_t index) {
  if (!deque_holds(deque, index))
    return false;
  uint32_t bottom = deque_bottom(deque);
  bool won = deque_reclaim(deque, index);
  if (index + 1 != bottom) {
    if (won)
      store_relaxed(&deque_cell_at(deque, index)->owner, NULL);
    deque->has_holes = true;
    atomic_store(&deque->bottom, bottom);
  }
  struct job hole;
  while (deque_owner_size(deque) > 0 && deque_pop_for(deque, NULL, &hole)) {
  }
  return won;
}

/* Copies the jobs that a thief may take if `top` is still `*top`. */
static unsigned read_oldest(struct deque *deque, uint64_t *top, struct job *jobs, unsigned most) {
  if (deque_size(deque) == 0)
    return 0;
  atomic_fetch_add(&deque->readers, 1);
  *top = atomic_load(&deque->top);
  int32_t size = (int32_t)(atomic_load(&deque->bottom) - (uint32_t)*top);
  unsigned count = 0;
  if (size > 0)
    count = *top & WIDE ? ((unsigned)size + 1) / 2 : 1;
  if (count > most)
    count = most;
  const struct deque_ring *ring = atomic_load(&deque->ring);
  for (unsigned i = 0; i < count; i++)
    jobs[i] = deque_cell_read(&ring->cells[((uint32_t)*top + i) & ring->mask]);
  atomic_fetch_sub(&deque->readers, 1);
  return count;
}

unsigned rota__deque_steal(struct deque *deque, struct job *jobs, unsigned most) {
  unsigned real = 0;
  while (real == 0) {
    uint64_t top;
    unsigned count = read_oldest(deque, &top, jobs, most);
    if (count == 0 || !atomic_compare_exchange_strong(&deque->top, &top, advanced(top, count)))
      return 0;
    for (unsigned i = 0; i < count; i++)
      if (jobs[i].owner)
        jobs[real++] = jobs[i];
  }
  return real;
}

bool rota__deque_may_have(struct deque *deque, bool (*test)(const struct job *job)) {
  atomic_fetch_add(&deque->readers, 1);
  uint32_t top = deque_top(deque);
  uint32_t size = deque_size(deque);
  const struct deque_ring *ring = atomic_load(&deque->ring);
  bool found = size > DEQUE_BUILT_IN;
  for (uint32_t i = 0; i < size && !found; i++) {
    struct job job = deque_cell_read(&ring->cells[(top + i) & ring->mask]);
    found = job.owner && test(&job);
  }
  atomic_fetch_sub(&deque->readers, 1);
  return found;
}

bool rota__deque_steal_for(struct deque *deque, const struct job_owner *join, struct job *job) {
  uint64_t top;
  /* Only addresses are compared: until the swap succeeds, the job may be long gone. */
  return read_oldest(deque, &top, job, 1) && job->owner &&
         (job->owner == join || job->origin == (uintptr_t)join) &&
         atomic_compare_exchange_strong(&deque->top, &top, advanced(top, 1));
}
