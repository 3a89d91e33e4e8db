/* Events delivered to a loop. A watch is one waiter on two events, the user's and the one that the
 * binding sets when it is closed, so the first of them decides the outcome. */
#include "runtime/context/event.h"
#include "runtime/io/loop.h"

#include <stdlib.h>

struct event_watch {
  /* Fixed. */
  rota_loop *loop;
  rota_event *event;
  rota_done_fn fn;
  void *arg;

  /* The waiter can be claimed while it is still being put on the events. Whichever of the two
   * steps finishes last posts the callback. */
  _Atomic unsigned steps_left;
  struct waiter waiter;
  struct wait_node on_event, on_close;
  struct sure_post post;
};

static void deliver(void *arg) {
  struct event_watch *watch = arg;
  watch->fn(atomic_load(&watch->waiter.outcome), watch->arg);
  rota_event_release(watch->event);
  free(watch);
}

/* The events' locks are taken here, so that the loop's thread never waits for them in a turn. */
static void finish_step(struct event_watch *watch) {
  if (atomic_fetch_sub(&watch->steps_left, 1) != 1)
    return;
  rota_loop *loop = watch->loop;
  rota__event_unlisten(watch->event, &watch->on_event);
  rota__event_unlisten(loop->closed_event, &watch->on_close);
  rota__loop_post_surely(loop, &watch->post);
  loop->executor.type->unhold(&loop->executor);
}

static void on_claimed(struct waiter *waiter, int outcome) {
  (void)outcome;
  finish_step(container_of(waiter, struct event_watch, waiter));
}

static void listen_to(rota_event *event, struct wait_node *node, struct waiter *waiter,
                      int outcome) {
  if (!rota__event_listen(event, node, waiter, outcome) && waiter_claim(waiter, outcome))
    rota__waiter_wake(waiter);
}

int rota_loop_on_event(rota_loop *loop, rota_event *event, rota_done_fn fn, void *arg) {
  if (!loop || !event || !fn)
    return ROTA_EINVAL;
  struct event_watch *watch = malloc(sizeof *watch);
  if (!watch)
    return ROTA_ENOMEM;
  int error = loop->executor.type->hold(&loop->executor, 0);
  if (error) {
    free(watch);
    return error;
  }
  *watch = (struct event_watch){.loop = loop,
                                .event = event,
                                .fn = fn,
                                .arg = arg,
                                .steps_left = 2,
                                .post.job = lightweight_job(deliver, watch)};
  rota_event_reference(event);
  waiter_init_callback(&watch->waiter, on_claimed);
  listen_to(event, &watch->on_event, &watch->waiter, 0);
  listen_to(loop->closed_event, &watch->on_close, &watch->waiter, ROTA_ECANCELED);
  finish_step(watch);
  return 0;
}
