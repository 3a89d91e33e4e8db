/* The only code that changes a pool's counts or a seat's state. All of it needs the pool's lock,
 * never sleeps, and wakes nobody: dispatch returns orders for that. */
#ifndef ROTA_RUNTIME_POOL_SLOTS_H
#define ROTA_RUNTIME_POOL_SLOTS_H

#include "runtime/pool/pool.h"

void rota__slots_init(struct pool *pool, struct slot_range range);
void rota__slots_set_range(struct pool *pool, struct slot_range range, unsigned max_workers);

/* Hands out slots, publishes `state` and the demand, and closes a pool that has nothing left to
 * do. Adds to `orders`. */
void rota__slots_dispatch(struct pool *pool, struct orders *orders);

/* In test builds, after each dispatch. Ends the process unless the pool's invariants hold. */
void rota__pool_check(struct pool *pool);

static inline struct seat *seat_of(struct list *link) {
  return container_of(link, struct seat, link);
}

/* Workers that dispatch has ordered, and that have no seat yet. */
void rota__slots_enter_hook(struct pool *pool);
void rota__slots_leave_hook(struct pool *pool);
void rota__slots_fail_to_start(struct pool *pool);

/* A seat's transitions. Each is made by its occupant. */

/* Vacant to visiting, or for a new worker to active, as a searcher. Returns NULL without memory. */
struct seat *rota__seat_occupy(struct pool *pool, struct thread *thread, bool is_worker);
/* Not a transition: the worker will run its tasks on fibers. */
void rota__seat_carry_fibers(struct seat *seat, struct carrier *carrier);
/* Visiting to active, if a slot is free or a searcher has one. */
bool rota__seat_enter(struct seat *seat);
/* Holding a slot to idle. `is_searcher`: it has counted itself as one, so its slot may be gone. */
void rota__seat_rest(struct seat *seat, bool is_searcher);
/* Idle to ready, for a resident that can go on. Dispatch does the same for a wait that times out.
 */
void rota__seat_wake(struct seat *seat);
/* For one that has residents. Idle to locked out, so that its CPU is lent; or to the end of the
 * idle seats at which dispatch looks last. */
void rota__seat_lend(struct seat *seat, struct lock_holder holder);
void rota__seat_idle_last(struct seat *seat);
/* Holding a slot to waiting, or with a `holder` to locked out. */
void rota__seat_wait(struct seat *seat, struct lock_holder holder);
/* Not a transition, and the monitor's: brings a locked-out seat's `holder` up to date. */
void rota__seat_refresh_holder(struct seat *seat);
/* Holding a slot to yielded. Returns whether it needs a marker in the FIFO to end that. */
bool rota__seat_yield(struct seat *seat);
/* Holding a slot to ready, behind the others. */
void rota__seat_requeue(struct seat *seat);
/* The same, in the middle of a piece of work, and only if somebody has a better claim. */
bool rota__seat_give_way(struct seat *seat);
/* For any task that gives way: only work that is worth a stack of its own may take its place. */
void rota__seat_interrupt(struct seat *seat);
/* Idle to leaving. */
void rota__seat_retire(struct seat *seat);
/* Leaving to vacant; or for a guest, visiting or holding a slot. */
void rota__seat_vacate(struct seat *seat);

/* Others make these. */

/* Yielded to ready, since its marker has come up. */
void rota__seat_end_yield(struct seat *seat);
/* Waiting, locked out, or idle with residents, to active, if that overtakes nobody. */
bool rota__seat_resume_at_once(struct seat *seat);
/* Between the states that hold a slot, as the monitor has found it. */
void rota__seat_judge(struct seat *seat, enum seat_state state, bool is_stuck);

void rota__seat_oversubscribe(struct seat *seat, bool is_oversubscribed);

void rota__slots_note_fibers(struct pool *pool, bool are_lacking);

/* Whether a worker at a boundary should leave its slot to somebody else. */
bool rota__slots_have_rival(struct pool *pool);
/* The oldest urgent job, or NULL. */
struct urgent_job *rota__slots_take_urgent(struct pool *pool);

/* For the monitor. */

/* Takes in the woken seats and the urgent jobs. Dispatch does that too. */
void rota__slots_admit(struct pool *pool);
void rota__slots_watch(struct pool *pool, bool is_watched);
void rota__slots_take_verdict(struct pool *pool, struct verdict verdict, uint32_t room_for,
                              bool urgent_is_held_up);
void rota__slots_forget_refusal(struct pool *pool);
/* Frees the seats if all are vacant and empty, and returns whether it did. */
bool rota__slots_free_seats(struct pool *pool);

/* Whether the oldest ready task has been passed over for too long. */
bool rota__slots_ready_is_overdue(const struct pool *pool);

/* The second look (see pool.h): lists the holders and guests that have a job and are not victims.
 */
void rota__slots_look_again(struct pool *pool);

#endif
