/* rota_invoke: push the second half, call the first, and take the second back. This is the path
 * through the deque, and the rare turns of the hidden one in <rota/inline.h>. */
#include "runtime/pool/pool.h"
#include "runtime/task/join.h"

#include <rota/fork.h>

#define SAME_PLACE(public, public_field, own, own_field)                                           \
  _Static_assert(offsetof(struct rota_inline_##public, public_field) ==                            \
                     offsetof(struct own, own_field),                                              \
                 "<rota/inline.h> must match the library")
SAME_PLACE(fork, fn, fork, fn);
SAME_PLACE(fork, lineage[0], fork, frame);
SAME_PLACE(fork, lineage[1], fork, origin);
SAME_PLACE(fork, arg, fork, arg);
SAME_PLACE(stack, next, fork_stack, next);
SAME_PLACE(stack, limit, fork_stack, limit);
SAME_PLACE(stack, oldest, fork_stack, oldest);
SAME_PLACE(context, forks, context, forks);
SAME_PLACE(context, stack_floor, context, fork_floor);
SAME_PLACE(context, lineage[0], context, frame);
SAME_PLACE(context, lineage[1], context, serving);
_Static_assert(sizeof(struct rota_inline_fork) == sizeof(struct fork),
               "<rota/inline.h> must match the library");

struct halves {
  rota_task_fn a, b;
  void *a_arg, *b_arg;
};

static int first_error(int a_result, int b_result) {
  return a_result ? a_result : b_result;
}

static int run_both(const struct halves *halves) {
  int a_result = halves->a(halves->a_arg);
  return first_error(a_result, halves->b(halves->b_arg));
}

/* The second half may be under jobs that the first left behind. */
static NOINLINE bool dig_out(struct seat *seat, const struct fork *fork) {
  struct deque *deque = &seat->deque;
  bool taken = deque_holds(deque, fork->index) &&
               load_relaxed(&deque_cell_at(deque, fork->index)->owner) == &fork->join.owner &&
               rota__deque_extract(deque, fork->index);
  if (deque_owner_size(deque) > 0)
    pool_notify(seat->pool);
  return taken;
}

/* Returns true if the second half is the caller's to run; false once another thread has run it. */
static inline bool take_back_or_await(struct context *context, struct fork *fork) {
  struct job job;
  if (likely(deque_pop_for(&context->seat->deque, &fork->join.owner, &job)) ||
      dig_out(context->seat, fork))
    return true;
  while (!rota__join_await(context, &fork->join, 1)) {
  }
  return false;
}

static inline void show_forks(struct seat *seat) {
  if (unlikely(seat->forks.is_open)) {
    rota__seat_stop_hiding(seat);
    pool_notify(seat->pool);
  }
}

/* An open stack counts as work, so it is open only within the first half of an outermost fork. */
static inline __attribute__((always_inline)) int
fork_and_join(struct context *context, struct seat *seat, const struct halves *halves) {
  struct fork fork;
  fork_init(&fork, context->frame, context->serving, halves->b, halves->b_arg);
  struct job job = fork_job(&fork);
  show_forks(seat);
  fork.index = deque_bottom(&seat->deque);
  if (!deque_push(&seat->deque, &job))
    return run_both(halves);
  if (seat->forks.slow_forks++ > 0 &&
      rota__fork_stack_open_if_calm(&seat->forks, &fork, &seat->pool->seats.victim_count)) {
    context->forks = &seat->forks;
    context->fork_floor = rota__context_stack_floor(context);
  }
  pool_notify(seat->pool);
  int a_result = halves->a(halves->a_arg);
  if (--seat->forks.slow_forks == 0)
    show_forks(seat);
  return first_error(a_result,
                     take_back_or_await(context, &fork) ? fork.fn(fork.arg) : fork.result);
}

static NOINLINE int fork_where_moved(void *halves) {
  struct context *context = &rota__this_context;
  return context->local ? fork_and_join(context, context->local, halves) : run_both(halves);
}

int rota_inline_fork_slowly(rota_task_fn a, void *a_arg, rota_task_fn b, void *b_arg) {
  if (!a || !b)
    return ROTA_EINVAL;
  struct context *context = &rota__this_context;
  struct halves halves = {a, b, a_arg, b_arg};
  if (likely(context->local && context_has_stack(context)))
    return fork_and_join(context, context->local, &halves);
  int result;
  return rota__run_on(NULL, fork_where_moved, &halves, &result) == 0 ? result : run_both(&halves);
}

int rota_inline_join_slowly(struct rota_inline_fork *record, int a_result) {
  struct context *context = &rota__this_context;
  struct fork_stack *stack = &context->seat->forks;
  struct fork *fork = (struct fork *)record;
  bool is_hidden = rota__fork_stack_reclaim(stack, fork);
  bool is_mine = is_hidden || take_back_or_await(context, fork);
  if (!is_hidden)
    rota__fork_stack_release(stack, fork);
  return first_error(a_result, is_mine ? fork->fn(fork->arg) : fork->result);
}

int rota_inline_show_and_finish(rota_task_fn a, void *a_arg) {
  struct seat *seat = rota__this_context.seat;
  struct fork *fork = load_relaxed(&seat->forks.next) - 1;
  show_forks(seat);
  int a_result = a(a_arg);
  /* Without memory it may still be hidden, so this is a pop like the inline one. */
  atomic_store(&seat->forks.next, fork);
  return rota_inline_join_slowly((struct rota_inline_fork *)fork, a_result);
}

int(rota_invoke)(rota_task_fn a, void *a_arg, rota_task_fn b, void *b_arg) {
  return rota_invoke(a, a_arg, b, b_arg);
}
