/** @file
 * Loop bindings: a libuv loop as a place where work runs.
 *
 * A binding runs what it accepts on the loop's thread, once each and in order. However much is
 * queued, it lets the loop's I/O and timers run about every half millisecond. The loop's thread
 * never waits for a thread that posts.
 *
 * A binding owns a file descriptor and a libuv handle, which is for rota_loop_close() to close. If
 * `uv_close` does, as in a `uv_walk` at shutdown, that is reported and new work gets ROTA_ECLOSED.
 * What was accepted still runs if the loop's thread closes or releases the binding: inside that
 * call, or in `uv_run` if libuv has yet to finish with the handle. After the last release, that
 * waits for tasks and delays that are still on their way. The walk's close callback must not free
 * a binding's handle.
 */
#ifndef ROTA_LOOP_H
#define ROTA_LOOP_H

#include <rota/base.h>

ROTA_BEGIN_DECLS

struct uv_loop_s;

/** For how long a binding keeps `uv_run` from returning. */
typedef enum {
  /** Until it has closed, like a `uv_async_t`. The default. */
  ROTA_KEEP_ALIVE_UNTIL_CLOSED,
  /**
   * While work is outstanding, like `uv_queue_work`: a post, a task, continuation or `done` bound
   * for the loop, or an unfired rota_loop_on_event().
   *
   * Work counts at once if the loop's thread hands it in, or if other work is outstanding, as when
   * a task whose `done` is bound for the loop starts another. Otherwise only the loop's next poll
   * can notice it, and `uv_run` may return first; the same goes for a close from another thread.
   * Nothing is lost: the next `uv_run` delivers it, once the loop's thread has handed in work, set
   * the mode again or called rota_loop_close().
   */
  ROTA_KEEP_ALIVE_WHILE_BUSY
} rota_keep_alive;

/**
 * Binds `loop`; undo with rota_loop_release(). The caller becomes the loop's thread, and must be
 * the one that calls `uv_run`. A loop can have any number of bindings.
 *
 * libuv may have to grow a table for the descriptor, and does not survive a lack of memory there.
 * So this call tries that memory out first; only if it runs out in between is the loop at risk.
 * @return 0, or ROTA_ENOMEM for want of memory or of a file descriptor.
 */
ROTA_API int rota_loop_open(rota_loop **out, struct uv_loop_s *loop);

/**
 * Chooses for how long the binding keeps its loop alive. The loop's thread only.
 * @return 0, ROTA_EINVAL on another thread, ROTA_ECLOSED or ROTA_EFORKED.
 */
ROTA_API int rota_loop_set_keep_alive(rota_loop *loop, rota_keep_alive mode);

/** @return The binding as a serial executor with no bound, borrowed from it. */
ROTA_API rota_executor *rota_loop_executor(rota_loop *loop);

/**
 * Queues `fn(arg)` for the loop's thread. It never runs inside this call.
 * @return 0, ROTA_ECLOSED, ROTA_EFORKED or ROTA_ENOMEM.
 */
ROTA_API int rota_loop_post(rota_loop *loop, rota_fn fn, void *arg);

/**
 * Has `fn(0, arg)` posted when `event` is next set, or now if it is set already; or
 * `fn(ROTA_ECANCELED, arg)` if the binding is closed first. It runs once, after all that was posted
 * before the set. Holds a reference on `event` until then.
 * @return As rota_loop_post().
 */
ROTA_API int rota_loop_on_event(rota_loop *loop, rota_event *event, rota_done_fn fn, void *arg);

/**
 * Refuses new work from now on, and cancels unfired rota_loop_on_event() callbacks. The loop still
 * runs all else that was accepted, however long its tasks and delays take, and then closes the
 * binding's handle, so that `uv_run` returns and `uv_loop_close` succeeds. Safe in a callback, and
 * more than once.
 *
 * A forked child's inherited binding runs nothing. There this call closes the libuv handle at once
 * on the loop's thread, which like any use of the loop must come after `uv_loop_fork`.
 */
ROTA_API void rota_loop_close(rota_loop *loop);

/** Adds a reference; undo with rota_loop_release(). */
ROTA_API void rota_loop_reference(rota_loop *loop);

/**
 * Drops a reference. The last one closes the binding, except in a forked child. A reference stays
 * valid after a close, and after the libuv loop is gone.
 */
ROTA_API void rota_loop_release(rota_loop *loop);

ROTA_END_DECLS

#endif
