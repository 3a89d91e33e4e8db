/* Who gets a scheduler's next slot. Pure functions of the pool's counts; runtime/pool/slots.c keeps
 * the counts, and makes the moves that are chosen here. */
#ifndef ROTA_POLICY_DISPATCH_H
#define ROTA_POLICY_DISPATCH_H

#include "policy/shares.h"

/* docs/architecture.md draws the transitions. */
enum seat_state {
  SEAT_VACANT,
  SEAT_VISITING, /* a guest queues jobs in it, but has no slot */
  SEAT_IDLE,     /* a worker sleeps for want of work */
  SEAT_LEAVING,  /* a worker has been told to exit */

  /* These hold a slot. A worker that searches stays in its state even if its slot is taken. */
  SEAT_ACTIVE,
  SEAT_NAPPING, /* the monitor keeps finding it asleep in the kernel */
  SEAT_ASLEEP,  /* and it has used no CPU for STUCK_AFTER */

  /* These have a task that has given up its slot. */
  SEAT_WAITING,    /* or a fiber's waker is about to make it ready */
  SEAT_LOCKED_OUT, /* it waits for a mutex */
  SEAT_YIELDED,    /* it waits for queued tasks to start */
  SEAT_READY,      /* it waits only for a slot */
  SEAT_STATES
};

struct slot_counts {
  unsigned seats[SEAT_STATES]; /* how many are in each state */
  struct slot_range range;
  unsigned share;     /* granted by the market, within `range` */
  unsigned held;      /* slots in use, by searchers too */
  unsigned extra;     /* slots added by oversubscribing tasks */
  unsigned displaced; /* searchers whose slot was taken, and that have yet to notice */
  unsigned returning; /* workers that want a slot for their fibers, and can then start tasks too */
  unsigned lenders;   /* locked out by a holder of lower priority */

  unsigned workers; /* all of them, the next two included */
  unsigned starting;
  unsigned in_hook; /* in their start hook, with no slot */
  unsigned max_workers;
  bool is_refused;   /* the system refused a thread; the monitor clears this to try again */
  bool lacks_fibers; /* a worker could get none; cleared likewise */
  bool is_hungry;    /* work has waited for a slot since the queues were last empty */

  /* What the monitor found at its last tick. All zeros while it is not watching. */
  struct verdict {
    unsigned injected;      /* slots in place of holders that sleep in the kernel */
    unsigned stuck;         /* holders that reach no boundary */
    unsigned lent;          /* CPUs left free for the holders of mutexes */
    unsigned crowd;         /* tasks that may be locked out, if more than the usual few */
    bool hooks_are_overdue; /* so nobody should wait for the workers that are in them */
  } verdict;
};

/* What dispatch sees of the queues. */
struct queued_work {
  bool exists;
  bool is_searched; /* a worker is looking for it */
  bool goes_first;  /* it is overdue or urgent, so woken tasks do not go ahead of it */
  bool has_pass;    /* it is urgent, and may have a slot beyond the limit */
};

enum move {
  MOVE_NONE,
  MOVE_DROP_SEARCHER,  /* take a slot too many from a searcher */
  MOVE_RESUME_READY,   /* give a free slot, or a searcher's, to the oldest ready task */
  MOVE_RESUME_YIELDED, /* or to the oldest that has yielded */
  MOVE_RESCUE,         /* let one of those go on beyond the limit */
  MOVE_SUPPLY,         /* wake or start a worker, as a searcher */
};

static inline unsigned sleepers(const struct slot_counts *counts) {
  return counts->seats[SEAT_NAPPING] + counts->seats[SEAT_ASLEEP];
}

static inline unsigned holders(const struct slot_counts *counts) {
  return counts->seats[SEAT_ACTIVE] + sleepers(counts);
}

/* The most slots that may be held. */
unsigned rota__slot_limit(const struct slot_counts *counts);

/* Whether there is a free slot, or a searcher's to take. */
bool rota__slot_is_available(const struct slot_counts *counts, bool is_searched);

/* Whether so many tasks wait for mutexes that another thread would probably just join them. */
bool rota__is_crowded(const struct slot_counts *counts);

/* Whether a worker can be woken or started now. */
bool rota__can_supply_worker(const struct slot_counts *counts);
/* The same, or one will soon come out of its start hook. */
bool rota__can_expect_worker(const struct slot_counts *counts);
/* Whether one can be started, and would not be one more than its slots can ever use. */
bool rota__can_add_worker(const struct slot_counts *counts);

enum move rota__next_move(const struct slot_counts *counts, struct queued_work work);

/* The slots that the scheduler could keep busy, for the market. */
unsigned rota__slot_demand(const struct slot_counts *counts);

#endif
