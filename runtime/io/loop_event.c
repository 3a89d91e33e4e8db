/* Events delivered to a loop. A subscription is one waiter on two events, the user's and the one
 * that the binding sets when it is closed, so the first of them decides the outcome. */
#include "runtime/io/loop.h"

#include <stdlib.h>

struct subscription {
  /* Fixed. */
  rota_loop *loop;
  rota_event *event;
  rota_done_fn fn;
  void *arg;
  int rank; /* the subscriber's */

  /* The waiter can be claimed while it is still being put on the events. Whichever of the two
   * steps finishes last posts the callback. */
  _Atomic unsigned steps_left;
  struct waiter waiter;
  struct wait_node on_event, on_close;
  struct wait_node *to_unlisten; /* the last step's, and then the loop's thread's */
  struct sure_post post;
};

static void deliver(void *arg) {
  struct subscription *subscription = arg;
  if (subscription->to_unlisten)
    rota__unlisten(subscription->to_unlisten);
  subscription->fn(atomic_load(&subscription->waiter.outcome), subscription->arg);
  rota_event_release(subscription->event);
  free(subscription);
}

/* The node that decided the outcome is out of its list. The other is taken out here, to spare the
 * loop's thread the lock; but the monitor, which sets shutdown events, waits for no lock, and a
 * setter of lower priority could be preempted with it and keep the subscriber waiting. */
static void finish_step(struct subscription *subscription) {
  if (atomic_fetch_sub(&subscription->steps_left, 1) != 1)
    return;
  rota_loop *loop = subscription->loop;
  struct wait_node *other = atomic_load(&subscription->waiter.outcome) == 0
                                ? &subscription->on_close
                                : &subscription->on_event;
  if (this_thread()->is_monitor || this_thread()->rank < subscription->rank)
    subscription->to_unlisten = other;
  else
    rota__unlisten(other);
  rota__loop_post_surely(loop, &subscription->post);
  loop->executor.type->unhold(&loop->executor);
}

static void on_claimed(struct waiter *waiter, int outcome) {
  (void)outcome;
  finish_step(container_of(waiter, struct subscription, waiter));
}

static void listen_with(struct wait_node *node, struct waiter *waiter) {
  if (!wait_node_listen(node, waiter))
    waiter_release(waiter, node->outcome);
}

int rota_loop_on_event(rota_loop *loop, rota_event *event, rota_done_fn fn, void *arg) {
  if (!loop || !event || !fn)
    return ROTA_EINVAL;
  struct subscription *subscription = malloc(sizeof *subscription);
  if (!subscription)
    return ROTA_ENOMEM;
  int error = loop->executor.type->hold(&loop->executor, 0);
  if (error) {
    free(subscription);
    return error;
  }
  *subscription =
      (struct subscription){.loop = loop,
                            .event = event,
                            .fn = fn,
                            .arg = arg,
                            .rank = this_thread()->rank,
                            .steps_left = 2,
                            .on_event = rota__event_node(event, 0),
                            .on_close = rota__event_node(&loop->closed_event, ROTA_ECANCELED),
                            .post.job = lightweight_job(deliver, subscription)};
  rota_event_reference(event);
  waiter_init_callback(&subscription->waiter, on_claimed, NULL);
  listen_with(&subscription->on_event, &subscription->waiter);
  listen_with(&subscription->on_close, &subscription->waiter);
  finish_step(subscription);
  return 0;
}
