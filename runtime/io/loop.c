/* A loop binding: a FIFO that any thread fills, and a bell that makes the loop take a turn at it.
 *
 * A uv_poll_t listens to the bell. A uv_async_t will not do: in libuv 1.44 the loop spins
 * until the sender has left uv_async_send, and a low-priority sender is preempted just there, by
 * the very thread that it woke. The bell also outlives the handle, so a ring cannot race a
 * close. A turn that runs out of time leaves the bell ringing, and the loop comes back to it after
 * its other I/O and its timers.
 *
 * No wake-up is lost. Whoever changes the FIFO, the holds or `is_closed` then reads `nap`; the loop
 * starts a nap and then reads those. One of them sees the other.
 *
 * A close is safe in the same way. A poster reserves a cell, or takes a hold, and then reads
 * `is_closed`; the loop reads `is_closed`, then the holds, then the FIFO, and ends only if it finds
 * nothing. A poster that is preempted with a cell reserved loses the cell, and is refused when it
 * tries again.
 *
 * Typically the loop's thread takes a hold for each task and a worker drops it. So that the two do
 * not fight over the counter, the loop's thread takes a vast stock of holds at once, and gives back
 * what is left only when it needs to know whether any work is outstanding. */
#include "runtime/io/loop.h"

#include "runtime/os/bell.h"
#include "runtime/os/generation.h"
#include "runtime/scheduler/process.h"
#include "runtime/task/slice.h"

#include <rota/event.h>

#include <stdlib.h>
#include <unistd.h>

#define FULL_STOCK (UINT64_C(1) << 62)

static rota_loop *loop_of(rota_executor *executor) {
  return container_of(executor, rota_loop, executor);
}

static bool is_own_thread(const rota_loop *loop) {
  return loop->executor.thread == &rota__this_context;
}

static bool is_inherited(const rota_loop *loop) {
  return loop->forks != rota__generation;
}

/* Why new work is refused, or 0. */
static int refusal(rota_loop *loop, unsigned admission) {
  if (admission & ADMIT_HELD)
    return 0;
  if (unlikely(is_inherited(loop)))
    return ROTA_EFORKED;
  return unlikely(atomic_load(&loop->is_closed)) ? ROTA_ECLOSED : 0;
}

static void pin(rota_loop *loop) {
  atomic_fetch_add(&loop->pins, 1);
}

static void destroy(rota_loop *loop) {
  rota__fifo_destroy(&loop->fifo);
  rota_event_release(loop->closed_event);
  if (loop->bell >= 0)
    close(loop->bell);
  free(loop);
}

static void unpin(rota_loop *loop) {
  if (atomic_fetch_sub(&loop->pins, 1) == 1)
    destroy(loop);
}

/* Waking the loop. */

static bool is_napping(uint64_t nap) {
  return nap % 2 == 1;
}

/* The nap ends only after the ring. The other way round, a thread preempted in between would have
 * talked everybody else out of ringing. */
static void wake(rota_loop *loop) {
  uint64_t nap = atomic_load(&loop->nap);
  if (!is_napping(nap))
    return;
  bell_ring(loop->bell);
  atomic_compare_exchange_strong(&loop->nap, &nap, nap + 1);
}

/* The loop's thread only. A turn must follow, to undo it. */
static void stay_alive(rota_loop *loop) {
  if (unlikely(loop->is_unreferenced)) {
    loop->is_unreferenced = false;
    uv_ref((uv_handle_t *)&loop->poll);
  }
}

static void ask_for_turn(rota_loop *loop) {
  if (is_own_thread(loop))
    stay_alive(loop);
  wake(loop);
}

/* The executor. */

/* Ringing first would need no pin, but the loop could then preempt this thread and revoke its cell,
 * every time. */
static NOINLINE bool publish_and_wake(rota_loop *loop, const struct fifo_ticket *ticket,
                                      const struct job *job) {
  pin(loop);
  if (!fifo_publish(ticket, job)) {
    atomic_fetch_sub(&loop->pins, 1); /* not the last: the caller's handle is still valid */
    return false;
  }
  wake(loop);
  unpin(loop);
  return true;
}

static int submit(rota_executor *executor, const struct job *job, unsigned admission) {
  rota_loop *loop = loop_of(executor);
  int error = refusal(loop, admission);
  if (unlikely(error))
    return error;
  for (;;) {
    struct fifo_ticket ticket;
    if (unlikely(!fifo_reserve(&loop->fifo, &ticket)))
      return ROTA_ENOMEM;
    error = refusal(loop, admission);
    if (unlikely(error)) {
      rota__fifo_abandon(&ticket);
      return error;
    }
    if (is_own_thread(loop))
      stay_alive(loop);
    if (is_napping(atomic_load(&loop->nap)) ? publish_and_wake(loop, &ticket, job)
                                            : fifo_publish(&ticket, job))
      return 0;
  }
}

void rota__loop_post_surely(rota_loop *loop, struct sure_post *post) {
  if (likely(submit(&loop->executor, &post->job, ADMIT_HELD) == 0))
    return;
  inbox_push(&loop->spare_posts, &post->link);
  ask_for_turn(loop);
}

static void add_holds(rota_loop *loop, uint64_t count) {
  if (atomic_fetch_add(&loop->holds, count) == 0) {
    pin(loop);
    wake(loop);
  }
}

static void unhold(rota_executor *executor) {
  rota_loop *loop = loop_of(executor);
  if (is_own_thread(loop) && loop->stock) {
    loop->stock++;
  } else if (atomic_fetch_sub(&loop->holds, 1) == 1) {
    wake(loop);
    unpin(loop);
  }
}

static int hold(rota_executor *executor, unsigned admission) {
  rota_loop *loop = loop_of(executor);
  int error = refusal(loop, admission);
  if (unlikely(error))
    return error;
  if (is_own_thread(loop)) {
    if (unlikely(!loop->stock)) {
      loop->stock = FULL_STOCK;
      add_holds(loop, FULL_STOCK);
      ask_for_turn(loop);
    }
    loop->stock--;
    return 0;
  }
  add_holds(loop, 1);
  error = refusal(loop, admission);
  if (unlikely(error))
    unhold(executor);
  return error;
}

static const struct executor_type loop_type = {
    .submit = submit, .hold = hold, .unhold = unhold, .reply_route = rota__loop_route};

/* A turn. All of this runs on the loop's thread. */

/* Returns false if the turn's time ran out first. */
static bool run_queue(rota_loop *loop) {
  struct turn turn = turn_begin();
  do {
    struct job job;
    if (!fifo_take(&loop->fifo, &job))
      return true;
    rota__executor_run(&loop->executor, &job);
  } while (!turn_is_over(&turn));
  return false;
}

/* They go after whatever was queued before them: into the FIFO, or straight away if it is empty. */
static void retry_spare_posts(rota_loop *loop) {
  for (struct inbox_link *link = inbox_take_all(&loop->spare_posts), *next; link; link = next) {
    next = link->next;
    struct sure_post *post = container_of(link, struct sure_post, link);
    struct job job = post->job;
    if (rota__fifo_is_empty(&loop->fifo))
      rota__executor_run(&loop->executor, &job);
    else
      rota__loop_post_surely(loop, post);
  }
}

/* Gives back the stock, and says whether any real holds remain. */
static bool has_holds(rota_loop *loop) {
  uint64_t stock = loop->stock;
  loop->stock = 0;
  uint64_t left = atomic_fetch_sub(&loop->holds, stock) - stock;
  if (stock && !left)
    atomic_fetch_sub(&loop->pins, 1); /* not the last: `poll` has one */
  return left > 0;
}

static void unpin_for_handle(uv_handle_t *handle) {
  unpin(container_of(handle, rota_loop, poll));
}

static void close_handle(rota_loop *loop) {
  loop->is_unreferenced = false;
  if (!uv_is_closing((uv_handle_t *)&loop->poll))
    uv_close((uv_handle_t *)&loop->poll, unpin_for_handle);
}

static void start_nap(rota_loop *loop, uint64_t nap) {
  rota__fifo_trim(&loop->fifo);
  bell_silence(loop->bell);
  atomic_store(&loop->nap, nap);

  bool is_closed = atomic_load(&loop->is_closed);
  bool may_end = (is_closed || loop->keep_alive == ROTA_KEEP_ALIVE_WHILE_BUSY) && !has_holds(loop);
  if (!rota__fifo_is_empty(&loop->fifo) || atomic_load(&loop->spare_posts.newest)) {
    wake(loop);
  } else if (may_end && is_closed) {
    close_handle(loop);
  } else if (may_end) {
    loop->is_unreferenced = true;
    uv_unref((uv_handle_t *)&loop->poll);
  }
}

static void take_turn(uv_poll_t *poll, int status, int events) {
  (void)status;
  (void)events;
  rota_loop *loop = container_of(poll, rota_loop, poll);
  if (unlikely(is_inherited(loop))) {
    uv_poll_stop(poll); /* the ring, like the jobs, is the parent's */
    return;
  }
  if (unlikely(!is_own_thread(loop)) && !loop->has_reported) {
    loop->has_reported = true;
    rota__report(ROTA_EINVAL, "a libuv loop is being run by another thread than the one that "
                              "called rota_loop_open");
  }
  uint64_t awake = (load_relaxed(&loop->nap) + 1) & ~UINT64_C(1);
  atomic_store(&loop->nap, awake);
  stay_alive(loop);
  retry_spare_posts(loop);
  if (run_queue(loop))
    start_nap(loop, awake + 1);
}

/* The public calls. */

int rota_loop_open(rota_loop **out, struct uv_loop_s *loop) {
  if (!out || !loop)
    return ROTA_EINVAL;
  rota_loop *binding = aligned_alloc(_Alignof(rota_loop), sizeof *binding);
  if (!binding)
    return ROTA_ENOMEM;
  *binding = (rota_loop){
      .executor = {.type = &loop_type, .thread = this_context(), .max_concurrency = 1},
      .bell = bell_open(),
      .forks = rota__generation,
      .nap = 1,
      .references = 1,
      .pins = 2,
  };
  if (binding->bell < 0 || rota_event_create(&binding->closed_event) != 0 ||
      uv_poll_init(loop, &binding->poll, binding->bell) != 0) {
    destroy(binding);
    return ROTA_ENOMEM;
  }
  rota__loop_init_routes(binding);
  /* It fails only if another handle watches the descriptor. */
  (void)uv_poll_start(&binding->poll, UV_READABLE, take_turn);
  *out = binding;
  return 0;
}

int rota_loop_set_keep_alive(rota_loop *loop, rota_keep_alive mode) {
  if (!loop || !is_own_thread(loop) ||
      (mode != ROTA_KEEP_ALIVE_UNTIL_CLOSED && mode != ROTA_KEEP_ALIVE_WHILE_BUSY))
    return ROTA_EINVAL;
  int error = refusal(loop, 0);
  if (error)
    return error;
  loop->keep_alive = mode;
  ask_for_turn(loop);
  return 0;
}

rota_executor *rota_loop_executor(rota_loop *loop) {
  return loop ? &loop->executor : NULL;
}

int rota_loop_post(rota_loop *loop, rota_fn fn, void *arg) {
  if (!loop || !fn)
    return ROTA_EINVAL;
  struct job job = lightweight_job(fn, arg);
  return submit(&loop->executor, &job, 0);
}

/* The caller has a pin. */
static void begin_close(rota_loop *loop) {
  atomic_store(&loop->is_closed, true);
  rota_event_set(loop->closed_event);
  ask_for_turn(loop);
}

void rota_loop_close(rota_loop *loop) {
  if (!loop)
    return;
  if (is_inherited(loop)) {
    if (is_own_thread(loop))
      close_handle(loop);
    return;
  }
  pin(loop); /* a canceled callback may drop the last reference */
  begin_close(loop);
  unpin(loop);
}

void rota_loop_reference(rota_loop *loop) {
  if (loop)
    atomic_fetch_add(&loop->references, 1);
}

void rota_loop_release(rota_loop *loop) {
  if (!loop || atomic_fetch_sub(&loop->references, 1) != 1)
    return;
  /* A child shares the loop's epoll set with its parent until uv_loop_fork, so closing the handle
   * unasked could make the parent deaf. */
  if (!is_inherited(loop))
    begin_close(loop);
  unpin(loop);
}
