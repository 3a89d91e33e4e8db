/* A scheduler's slots: who holds one, who is waiting for one, and when a worker is woken.
 *
 * Every such decision is made by one function, dispatch, each time the pool's lock is released.
 * The usual paths of running and submitting a task do not take that lock. A thread that only wants
 * dispatch to run pokes the pool, which leaves the job to the lock's holder if there is one, so a
 * submitter never waits for a preempted worker.
 *
 * No wake-up is lost. A submitter first makes its job visible and then reads `state`; it pokes
 * unless a worker is searching, or there is neither a spare slot nor anyone to alert. The other
 * side always does the reverse: dispatch sets a flag and then looks for work again, and a worker
 * stops searching and then looks for work. All are sequentially consistent, so one side sees the
 * other. (A push onto a deque that already has jobs is not flushed, to keep spawns cheap. Those
 * jobs have been announced, so it can be missed only if they are all stolen in that instant; a
 * worker that goes to sleep beside an active one therefore looks a second time, a little later.)
 *
 * A searching worker holds a slot but has not touched any job, so dispatch, or an outside thread
 * that wants to take part, can take the slot by lowering the count of searchers. Whichever searcher
 * then finds the count at 0, under the lock, goes to sleep. Until it has, it is the one to get the
 * next slot that is handed out, or each such slot would wake or start another worker. */
#ifndef ROTA_RUNTIME_POOL_H
#define ROTA_RUNTIME_POOL_H

#include "groups/short_lock.h"
#include "policy/shares.h"
#include "runtime/relay.h"
#include "runtime/seat.h"

/* pool.state */
#define POOL_SPARE 1U     /* a slot is free, and a worker can be had for it */
#define POOL_ALERT 2U     /* the monitor or the market wants to hear of work that finds no slot */
#define POOL_CLOSING 4U   /* dispatch is checking whether the scheduler can end */
#define POOL_CLOSED 8U    /* it has ended */
#define POOL_FORKED 16U   /* this is the parent's scheduler, in a child */
#define POOL_FREE 32U     /* a slot is free, if only for an outside thread */
#define POOL_SEARCHER 64U /* the rest counts searching workers */
#define POOL_NOT_OPEN (POOL_CLOSING | POOL_CLOSED | POOL_FORKED)

/* pool.signals: what slot holders attend to between tasks. */
#define SIGNAL_OVER 1U        /* more slots are held than allowed */
#define SIGNAL_GROUP_TURN 2U  /* a group is overdue */
#define SIGNAL_SEAT_TURN 4U   /* `overdue_seat` has an overdue job */
#define SIGNAL_SLICE 8U       /* others have waited so long that even an inline run should stop */
#define SIGNAL_STEP_ASIDE 16U /* see rota__pool_step_aside */
#define SIGNAL_READY 32U      /* the rest counts woken tasks that wait for a slot */
#define SIGNAL_TURNS (SIGNAL_GROUP_TURN | SIGNAL_SEAT_TURN)

struct pool {
  /* Flags are set under `lock`, or in a new child. Any thread may count searchers up or down, and
   * clear POOL_CLOSING. */
  _Alignas(CACHE_LINE) _Atomic uint32_t state;

  /* SIGNAL_OVER changes under `lock`; the rest need none. */
  _Alignas(CACHE_LINE) _Atomic uint32_t signals;
  _Atomic(struct seat *) overdue_seat; /* set by the monitor */
  _Atomic unsigned spinning_owners;    /* waiters that have local jobs; only a hint for thieves */

  struct rotation rotation;
  struct seats seats;

  _Alignas(CACHE_LINE) struct relay lock;
  struct inbox woken; /* seats on their way to `ready` */

  /* Under `lock`. */
  struct list idle;    /* sleeping workers, the latest last */
  struct list waiting; /* tasks in a wait */
  struct list yielded;
  struct list ready;       /* woken tasks that wait for a slot */
  struct slot_range range; /* written under the market's lock too */
  unsigned active;         /* slots held, by searchers too */
  unsigned extra;          /* slots added by oversubscribing tasks */
  unsigned asleep;         /* holders that the monitor found asleep in the kernel */
  unsigned workers;        /* starting ones included */
  unsigned idle_count;     /* the length of `idle` */
  unsigned displaced;      /* searchers whose slot was taken, and that have yet to notice */
  unsigned in_hook;        /* workers in their start hook, which have no slot */
  uint64_t hooks_due;      /* until then, a yield or an overdue task's turn waits for those */
  unsigned max_workers;
  bool refused; /* the system refused a thread; the monitor clears it to try again */
  bool hungry;  /* work has waited for a slot since the queues were last empty */
  bool watched; /* by the monitor */
  uint64_t stolen, chunks, resumed, busy_ns;
  unsigned traced_active, traced_limit;

  /* Any thread. */
  _Atomic uint64_t completed; /* not counting what seats have yet to add */
  _Atomic unsigned blocked;
  _Atomic int64_t holds; /* accepted work that is in no queue, not counting what seats have */

  /* The exchange with the market. */
  _Atomic unsigned demand;  /* written by dispatch */
  _Atomic unsigned counted; /* written by the market: the demand that it last allowed for */
  _Atomic unsigned share;   /* likewise: the slots that it granted */
  _Atomic bool outranked;   /* likewise: it is background work, and others want every CPU */
};

/* Returns false if libuv cannot make a lock. */
bool rota__pool_init(struct pool *pool, struct slot_range range, unsigned max_workers);
void rota__pool_destroy(struct pool *pool);

/* The caller of these three keeps the scheduler's memory alive, since dispatch may end it. */
static inline void pool_lock(struct pool *pool) {
  short_lock(&pool->lock.mutex);
}
void rota__pool_unlock(struct pool *pool);
void rota__pool_poke(struct pool *pool);

static inline bool pool_wants_poke(uint32_t state) {
  return state & (POOL_SPARE | POOL_ALERT) && state < POOL_SEARCHER;
}

/* Call after queueing a job. */
static inline void pool_notify(struct pool *pool) {
  if (unlikely(pool_wants_poke(atomic_load(&pool->state))))
    rota__pool_poke(pool);
}

/* May be true in error while the lock is not held. */
static inline bool pool_has_work(const struct pool *pool) {
  return rotation_has_work(&pool->rotation) || rota__seats_have_work(&pool->seats);
}

/* Clears a flag in `signals`, and returns whether this was the call that did. */
static inline bool pool_take_signal(struct pool *pool, uint32_t signal) {
  return load_relaxed(&pool->signals) & signal &&
         atomic_fetch_and(&pool->signals, ~signal) & signal;
}

/* Lowers the count of searchers and takes that slot. Returns false if there is none. */
static inline bool pool_take_searcher(struct pool *pool) {
  uint32_t state = atomic_load(&pool->state);
  while (state >= POOL_SEARCHER)
    if (atomic_compare_exchange_weak(&pool->state, &state, state - POOL_SEARCHER))
      return true;
  return false;
}

/* Call after making new work visible, if `state` had a flag of POOL_NOT_OPEN. Stops a close that
 * is under way. Returns 0, ROTA_ECLOSED or ROTA_EFORKED. */
int rota__pool_keep_open(struct pool *pool);

/* These need the lock. */

unsigned rota__pool_limit(const struct pool *pool);
/* Takes a free slot or a searcher's. */
bool rota__pool_take_slot(struct pool *pool);
/* For a searcher. Returns whether it has a slot. */
bool rota__pool_stop_searching(struct pool *pool);
/* Moves woken seats to `ready`. */
void rota__pool_admit_woken(struct pool *pool);
/* Records that the seat has a slot, or may have a searcher's. */
void rota__pool_seat_gains_slot(struct seat *seat);
/* Gives a slot that the caller has counted in `active` to a ready or yielded seat, which the
 * caller must then wake. */
void rota__pool_resume(struct seat *seat);
/* Withdraws the caller's seat, and gives up its slot if `held`. */
void rota__pool_leave(struct seat *seat, bool held);

/* Wakes the occupants of a chain of seats. Best called without the lock. */
void rota__seats_wake(struct seat *chain);

#endif
