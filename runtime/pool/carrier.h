/* The part of a fiber scheduler's worker that carries fibers.
 *
 * The worker spins and sleeps on its thread's own stack, and runs tasks on a fiber. A task that
 * waits keeps that fiber, and is from then on a resident: it runs on this thread alone until it
 * ends. The thread switches straight to a resident that can go on, or else to a spare fiber, on
 * which it starts more tasks. When a resident ends, the worker goes on on its fiber. */
#ifndef ROTA_RUNTIME_POOL_CARRIER_H
#define ROTA_RUNTIME_POOL_CARRIER_H

#include "runtime/context/ready.h"
#include "runtime/pool/pool.h"

/* What a worker does next. */
enum step {
  /* With fibers, each of these needs one. */
  STEP_RESUME,   /* the first ready resident */
  STEP_RUN,      /* search, and run tasks */
  STEP_CATCH_UP, /* the same, for urgent and overdue tasks only */

  STEP_CLAIM,   /* a searcher takes its slot */
  STEP_CHOOSE,  /* it has one */
  STEP_POLL,    /* see polling.h */
  STEP_ABSTAIN, /* see spreading.h */
  STEP_SPIN,
  STEP_REST, /* at once, since it can get no fiber */
  STEP_SLEEP,
  STEP_LEAVE
};

/* What a task needs in case it becomes a resident. It lies on the task's fiber. */
struct resident {
  _Atomic unsigned *interrupted; /* the count of the pool's that it is in, if any */
  struct visit visit;            /* the reference and the place that it has of its group */
};

/* Its thread's, unless a field says otherwise. All zeros for a worker of the other kind. */
struct carrier {
  struct ready ready;

  _Alignas(CACHE_LINE) struct seat *seat; /* fixed */
  struct resident *task;                  /* the running fiber's */
  unsigned residents;
  enum step step; /* for whichever stack is switched to, unless that is a resident's */
  int *errno_address;
  struct os_exceptions *exceptions, no_exceptions;

  struct heap timeouts;
  _Atomic uint64_t soonest_timeout; /* a copy for the monitor; 0: none */

  /* Residents that let others go first: by a yield, or at a boundary. The monitor reads the count.
   */
  struct list yielded, set_aside;
  _Atomic unsigned deferring_count;
  uint64_t started;             /* tasks, while it has had residents */
  bool starts_next;             /* during a yield, new tasks and ready residents alternate */
  uint64_t favours_ready_until; /* 0: it does not */

  /* See polling.h. The monitor reads the time, which is 0 while no loop is in use. */
  _Atomic uint64_t poll_at;
  uint64_t polls_after_resumes;
  bool was_poll_busy;  /* the last run of the loop woke several fibers */
  bool is_fed_by_loop; /* descriptors have woken some since it last slept for another reason */

  struct inbox_link *spares;
  unsigned spare_count, most_spares;
  struct os_stack own_stack;

  uint64_t slice_ends;         /* 0 until another thread wants the slot */
  struct list lenders;         /* residents that wait for a mutex whose holder they outrank */
  unsigned choices_until_look; /* for ready residents that hold a mutex, during a loan */
  _Atomic bool is_passed_over; /* the monitor sets it: the running task should give way */

  struct spreading {
    unsigned published;     /* its part of the pool's count of residents */
    bool is_due, has_grown; /* to be judged before the next task; because one has moved in */
    unsigned most_elsewhere;
    uint64_t grew_elsewhere_at; /* when the other workers' residents reached that; 0: unknown */
  } spreading;
};

/* NULL unless the caller is on a fiber. */
static inline struct carrier *own_carrier(void) {
  const struct strand *strand = rota__here.strand;
  return strand && strand->is_fiber ? container_of(strand->thread->ready, struct carrier, ready)
                                    : NULL;
}

/* Whether a resident can go on, timeouts aside. The monitor may ask too. */
static inline bool carrier_has_runnable(const struct carrier *carrier) {
  return ready_has_fiber(&carrier->ready) || load_relaxed(&carrier->deferring_count) > 0;
}

/* Whether a resident's time is up. Likewise. */
static inline bool carrier_is_due(const struct carrier *carrier) {
  uint64_t soonest = load_relaxed(&carrier->soonest_timeout);
  return soonest && soonest <= uv_hrtime();
}

static inline bool carrier_polls(const struct carrier *carrier) {
  return load_relaxed(&carrier->poll_at);
}

/* Whether its loop should be run. Likewise. */
static inline bool carrier_owes_poll(const struct carrier *carrier) {
  uint64_t poll_at = load_relaxed(&carrier->poll_at);
  return poll_at && poll_at <= uv_hrtime();
}

#endif
