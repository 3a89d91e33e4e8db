/* Giving a fiber's thread its poller, and lending that loop to users. */
#include "runtime/io/poller.h"
#include "runtime/pool/polling.h"
#include "runtime/scheduler/monitor.h"

#include <rota/io.h>

struct io_poller *rota__own_poller(void) {
  struct carrier *carrier = own_carrier();
  if (!carrier)
    return NULL;
  struct thread *thread = carrier->seat->thread;
  if (unlikely(!thread->poller)) {
    struct io_poller *made = rota__poller_create(true);
    if (!made)
      return NULL;
    thread->poller = &made->base;
  }
  rota__polling_begin(carrier);
  return io_poller_of(thread->poller);
}

/* libuv starts its own pool with the first request for it, and those threads keep the priority and
 * the CPUs of whoever made that. So the monitor makes one first. */
static struct {
  struct lock lock;
  _Atomic unsigned generation_plus_one; /* in which it has been started; set under the lock */
  uv_work_t request;
} libuv_pool;

static void do_nothing(uv_work_t *request) {
  (void)request;
}

static void queue_nothing(void *loop) {
  (void)uv_queue_work(loop, &libuv_pool.request, do_nothing, NULL);
}

static void start_libuv_pool(uv_loop_t *loop) {
  if (likely(atomic_load(&libuv_pool.generation_plus_one) == rota__generation + 1))
    return;
  lock(&libuv_pool.lock);
  if (atomic_load(&libuv_pool.generation_plus_one) != rota__generation + 1)
    rota__monitor_run(queue_nothing, loop);
  atomic_store(&libuv_pool.generation_plus_one, rota__generation + 1);
  unlock(&libuv_pool.lock);
}

struct uv_loop_s *rota_context_loop(void) {
  struct io_poller *poller = rota__own_poller();
  if (!poller)
    return NULL;
  uv_loop_t *loop = &poller->base.loop;
  start_libuv_pool(loop);
  poller->is_lent = true;
  uv_update_time(loop); /* from which users' timers count */
  return loop;
}
