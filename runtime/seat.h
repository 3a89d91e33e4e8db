/* A seat is a context's place in a scheduler: its local queue and its counters. Workers keep one
 * for life, and outside threads borrow one while they fork.
 *
 * Thieves reach seats without a lock, so a seat is reused but not freed while any is occupied.
 * They look in two places, which keeps a search short however many tasks are blocked:
 * - the victims: seats whose context may push;
 * - the orphans: seats whose context has stopped and left jobs behind. The newest is served first,
 *   so a tree of waiting tasks unwinds depth first and needs few threads. */
#ifndef ROTA_RUNTIME_SEAT_H
#define ROTA_RUNTIME_SEAT_H

#include "groups/visit.h"
#include "policy/injection.h"
#include "runtime/context.h"
#include "runtime/fork_stack.h"
#include "runtime/trace.h"

struct pool;

/* What the monitor remembers of a seat. The monitor's alone. */
struct seat_watch {
  struct seat *next_sampled;
  uint64_t tenure; /* that the rest describes */
  struct os_thread_ref thread;
  struct sleep_history sleep;
  uint64_t finished; /* its tasks and chunks at the last tick */
  bool has_job;
  uint32_t top;            /* of the deque */
  uintptr_t oldest_hidden; /* 0 if no fork is hidden */
  uint64_t top_round;      /* one of those two has been the same since this round */
};

struct seat {
  struct deque deque;
  struct fork_stack forks;
  struct pool *pool; /* fixed */

  /* The occupant's alone, but anyone with the pool's lock may read the counters. */
  _Atomic uint64_t completed, stolen;      /* since it last gave up a slot */
  _Atomic uint64_t chunks;                 /* likewise: progress inside algorithms */
  int64_t holds;                           /* likewise: taken minus dropped */
  _Atomic(const rota_group *) working_for; /* whose task it is running; never followed */
  struct visit stay;                       /* the group that it is working through */
  struct visit turn;                       /* a group that it serves for one task */
  uint64_t loot_pays_at;                   /* 0 once its last steal has been judged */
  uint64_t hang_back;                      /* ns; see search.h */
  unsigned next_victim;
  bool took_turn;
  bool serves_deque_first; /* in its latest turn for another seat */

  /* Under the pool's lock. While the occupant sleeps, whoever wakes it may also write them. */
  struct context *context;
  struct list link; /* vacant, idle, waiting, yielded or ready */
  struct list orphan_link;
  unsigned victim_index; /* NOT_A_VICTIM if it is none */
  uint64_t tenure;       /* counts the slots that it has been given */
  uint64_t busy_since;   /* 0 unless it is a worker with a slot */
  bool has_slot;         /* or was woken to search for work */
  bool counted_asleep, is_oversubscribed;
  bool rescued;   /* it went on without a slot, and must not give that up again in this task */
  bool dismissed; /* it was woken in order to exit */
  bool yielding, has_yield_marker;
  struct seat *next_to_wake;

  struct inbox_link woken; /* in the pool's `woken`; its waker's until then */
  struct seat_watch watch;
  _Alignas(CACHE_LINE) struct fork fork_records[];
};

#define NOT_A_VICTIM UINT32_MAX

/* Any thread. Where it says no in error, the seat has yet to announce a job. */
static inline bool seat_has_jobs(const struct seat *seat) {
  /* In this order, since jobs move from the stack to the deque. */
  return fork_stack_may_have_jobs(&seat->forks) || deque_size(&seat->deque) > 0;
}

/* For a thief: the size of the deque. If that is 0, it asks for any hidden forks. */
static inline uint32_t seat_jobs_on_offer(struct seat *victim) {
  uint32_t size = deque_size(&victim->deque);
  if (size == 0)
    (void)rota__fork_stack_ask(&victim->forks);
  return size;
}

/* The occupant only, if its fork stack is open. It then announces the seat's work. */
void rota__seat_stop_hiding(struct seat *seat);

static inline void seat_count_steal(struct seat *thief, unsigned jobs) {
  counter_add(&thief->stolen, jobs);
  if (is_tracing())
    rota__trace_steal(jobs);
}

struct victim_table {
  struct victim_table *outgrown; /* kept, since a thief may still be reading it */
  unsigned capacity;
  _Atomic(struct seat *) seats[];
};

/* Written under the pool's lock; thieves read the atomic fields without it. */
struct seats {
  _Alignas(CACHE_LINE) _Atomic(struct victim_table *) victims;
  _Atomic unsigned victim_count;
  _Atomic(struct seat *) newest_orphan;

  _Alignas(CACHE_LINE) struct list orphans;
  struct list vacant;
  unsigned count, occupied;
  struct seat *lingering; /* a victim that has withdrawn; see rota__seat_withdraw */
};

/* Without the lock a seat may be missed, or seen twice, while the table changes. */
struct victims {
  const _Atomic(struct seat *) *seats;
  unsigned count;
};

static inline struct victims seats_victims(const struct seats *seats) {
  /* The count first: the table is then at least as new, and so large enough. */
  unsigned count = atomic_load(&seats->victim_count);
  return (struct victims){count ? atomic_load(&seats->victims)->seats : NULL, count};
}

static inline struct seat *victim_at(struct victims victims, unsigned index) {
  /* Acquire: pairs with the store in rota__seat_enlist, so the seat is seen initialised. */
  return atomic_load_explicit(&victims.seats[index], memory_order_acquire);
}

/* Whether a local queue may have a job. Needs no lock; exact with it, after rota__seats_prune. */
bool rota__seats_have_work(const struct seats *seats);

/* The rest need the pool's lock. */

void rota__seats_init(struct seats *seats);

/* Frees all seats; none may be occupied. */
void rota__seats_free(struct seats *seats);

/* Trims the deques of vacant seats. */
void rota__seats_trim(struct seats *seats);

/* Forgets orphans, newest first, up to one that has a job. */
void rota__seats_prune(struct seats *seats);

/* Returns a seat that is among the victims, or NULL without memory. */
struct seat *rota__seat_occupy(struct pool *pool, struct context *context);
/* The seat must have been withdrawn. */
void rota__seat_vacate(struct seat *seat);

/* Makes the seat a victim. */
void rota__seat_enlist(struct seat *seat);
/* Makes it none, and an orphan if it has jobs. */
void rota__seat_withdraw(struct seat *seat);

#endif
