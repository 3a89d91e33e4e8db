/* A worker's local queue: the Chase-Lev work-stealing deque, with jobs stored in place.
 *
 * The owner pushes and takes at `bottom`; thieves take at `top` with a compare-and-swap. To take a
 * job the owner lowers `bottom` and then reads `top`, while a thief reads `top` and then `bottom`,
 * so when both want the same job at least one sees the other, and the swap on `top` settles it.
 *
 * Two additions:
 * - A long deque is marked wide, and a thief may then take up to DEQUE_BATCH jobs with one swap.
 *   Before the owner takes a job that close to `top` it clears the mark, which changes a version
 *   in `top` and so fails any such swap that is under way.
 * - The owner can take a job from under newer ones. That leaves a hole, which takers skip.
 *   If the ring fills up with them, the owner moves the jobs together rather than grow it. */
#ifndef ROTA_GROUPS_DEQUE_H
#define ROTA_GROUPS_DEQUE_H

#include "groups/base/system.h"
#include "groups/job.h"

#ifndef DEQUE_BATCH
#define DEQUE_BATCH 64U
#endif
#ifndef DEQUE_KEPT
#define DEQUE_KEPT 16384U /* a ring up to this size is kept for the next burst */
#endif
#define DEQUE_BUILT_IN (2 * DEQUE_BATCH) /* cells that need no allocation; a power of two */

/* Atomic because a slow thief may read a cell as it is reused; its swap then fails. */
struct deque_cell {
  _Atomic(job_fn) fn;
  _Atomic(void *) arg;
  _Atomic(const struct job_owner *) owner; /* NULL: a hole */
  _Atomic uintptr_t origin;
};

struct deque_ring {
  struct deque_cell *cells;
  uint32_t mask;
  struct deque_ring *next_retired;
};

struct deque {
  /* The oldest job's index in the low half; above it the wide mark and its version. */
  _Alignas(CACHE_LINE) _Atomic uint64_t top;
  /* Thieves that may be reading a ring. Rings are freed only when there are none. */
  _Atomic unsigned readers;

  /* The next free index. Written by the owner only; thieves read it. */
  _Alignas(CACHE_LINE) _Atomic uint32_t bottom;

  /* The owner's alone. */
  uint32_t mask;            /* of `ring` */
  uint32_t room;            /* the size at which a push must widen or grow the deque first */
  int32_t guard;            /* how many jobs from `top` one thief might take */
  struct deque_cell *cells; /* of `ring` */
  struct deque_ring *retired;
  uint32_t packed_end; /* jobs before this index may have been moved up from where they were put */
  bool has_holes;      /* or had some */
  const struct system *system;

  _Atomic(struct deque_ring *) ring; /* written by the owner only; thieves read it */
  struct deque_ring built_in;
  _Alignas(CACHE_LINE) struct deque_cell built_in_cells[DEQUE_BUILT_IN];
};

void rota__deque_init(struct deque *deque, const struct system *system);
void rota__deque_destroy(struct deque *deque);

/* Any thread. */

static inline uint32_t deque_top(const struct deque *deque) {
  return (uint32_t)atomic_load(&deque->top);
}

/* Holes included. */
static inline uint32_t deque_size(const struct deque *deque) {
  uint32_t top = deque_top(deque);
  int32_t size = (int32_t)(atomic_load(&deque->bottom) - top);
  return size > 0 ? (uint32_t)size : 0;
}

/* Takes up to `most` (at most DEQUE_BATCH) of the oldest jobs, oldest first. Returns how many;
 * 0 if the deque is empty or another taker won. */
unsigned rota__deque_steal(struct deque *deque, struct job *jobs, unsigned most);

/* Takes the oldest job only if it belongs to `join` or has it as its origin. */
bool rota__deque_steal_for(struct deque *deque, const struct job_owner *join, struct job *job);

/* Whether a job passes `test`, or there are too many to look at. The job may be gone already, so
 * `test` must follow none of its pointers. */
bool rota__deque_may_have(struct deque *deque, bool (*test)(const struct job *job));

/* The owner only. */

static inline uint32_t deque_bottom(const struct deque *deque) {
  return load_relaxed(&deque->bottom);
}

static inline uint32_t deque_owner_size(const struct deque *deque) {
  /* Acquire: pairs with a thief's swap, so its reads of a cell come before the cell is reused. */
  return deque_bottom(deque) - (uint32_t)atomic_load_explicit(&deque->top, memory_order_acquire);
}

static inline void deque_cell_write(struct deque_cell *cell, const struct job *job) {
  store_relaxed(&cell->fn, job->fn);
  store_relaxed(&cell->arg, job->arg);
  store_relaxed(&cell->owner, job->owner);
  store_relaxed(&cell->origin, job->origin);
}

static inline struct job deque_cell_read(const struct deque_cell *cell) {
  return (struct job){load_relaxed(&cell->fn), load_relaxed(&cell->arg), load_relaxed(&cell->owner),
                      load_relaxed(&cell->origin)};
}

static inline struct deque_cell *deque_cell_at(const struct deque *deque, uint32_t index) {
  return &deque->cells[index & deque->mask];
}

/* Widens, packs or grows a deque whose size has reached `room`. Returns false without memory. As
 * after rota__deque_extract, the caller announces the jobs again. */
bool rota__deque_make_room(struct deque *deque);

/* Pushes onto a deque whose size is below `room`. */
static inline void deque_append(struct deque *deque, const struct job *job) {
  uint32_t index = deque_bottom(deque);
  deque_cell_write(deque_cell_at(deque, index), job);
  /* Release: pairs with a thief's load of `bottom`, after which it reads the cell. */
  atomic_store_explicit(&deque->bottom, index + 1, memory_order_release);
}

/* Orders the pushes so far before the caller's later loads. */
static inline void deque_flush(struct deque *deque) {
  atomic_store(&deque->bottom, deque_bottom(deque));
}

/* Returns false without memory. A push onto an empty deque is flushed, for the idle protocol. */
static inline bool deque_push(struct deque *deque, const struct job *job) {
  uint32_t size = deque_owner_size(deque);
  if (unlikely(size >= deque->room) && !rota__deque_make_room(deque))
    return false;
  deque_append(deque, job);
  if (size == 0)
    deque_flush(deque);
  return true;
}

/* The slow path of deque_reclaim, for a job that a thief might want. */
bool rota__deque_contend(struct deque *deque, uint32_t index);

/* Takes back the job at `index`, which is `bottom` - 1. Returns false if it was stolen. */
static inline bool deque_reclaim(struct deque *deque, uint32_t index) {
  atomic_store(&deque->bottom, index);
  return likely((int32_t)(index - deque_top(deque)) >= deque->guard) ||
         rota__deque_contend(deque, index);
}

/* Takes the newest job if it belongs to `owner`. */
static inline bool deque_pop_for(struct deque *deque, const struct job_owner *owner,
                                 struct job *job) {
  uint32_t index = deque_bottom(deque) - 1;
  *job = deque_cell_read(deque_cell_at(deque, index));
  return job->owner == owner && deque_reclaim(deque, index);
}

/* Takes the newest job. */
bool rota__deque_pop(struct deque *deque, struct job *job);

/* Whether the job at `index`, whatever it is, has not been taken yet. */
static inline bool deque_holds(const struct deque *deque, uint32_t index) {
  return deque_bottom(deque) - 1 - index < deque_owner_size(deque);
}

/* Takes the job at `index`, however deep. Newer jobs are hidden from thieves for a moment, so the
 * caller announces them again. */
bool rota__deque_extract(struct deque *deque, uint32_t index);

/* Whether a burst has left memory to give back. */
static inline bool deque_has_excess(const struct deque *deque) {
  return deque->mask >= DEQUE_KEPT || deque->retired;
}

/* Gives it back, if the deque is empty. */
void rota__deque_trim(struct deque *deque);

#endif
