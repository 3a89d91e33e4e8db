/* Waits on several events.
 *
 * A wait for all needs them set at one moment. It marks each event as joint, which makes that
 * event's sets and resets take one lock for the whole process; under it the wait keeps an exact
 * count of its events that are not set. Other events never see that lock. */
#include "runtime/event.h"
#include "runtime/os/forks.h"

#include <stdlib.h>

enum { NODES_ON_STACK = 16 };

/* Under the joint lock. */
struct joint_wait {
  struct waiter waiter;
  size_t unset;
};

struct joint_node {
  struct list link;
  struct joint_wait *wait;
};

union node {
  struct wait_node any;
  struct joint_node all;
};

static uv_mutex_t joint_lock = PTHREAD_MUTEX_INITIALIZER;

static void reset_in_child(void) {
  joint_lock = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

AT_FORK(NULL, NULL, reset_in_child)

void rota__joint_lock(void) {
  uv_mutex_lock(&joint_lock);
}

void rota__joint_unlock(void) {
  uv_mutex_unlock(&joint_lock);
}

/* Without those of a parent process's threads. */
static struct list *joint_waits(rota_event *event) {
  if (event->joint_forks != rota__forks) {
    event->joint_forks = rota__forks;
    list_init(&event->joint_waits);
  }
  return &event->joint_waits;
}

struct waiter *rota__joint_update(rota_event *event, bool is_set, struct waiter *claimed) {
  struct list *waits = joint_waits(event);
  for (struct list *link = waits->next; link != waits; link = link->next) {
    struct joint_wait *wait = container_of(link, struct joint_node, link)->wait;
    wait->unset = is_set ? wait->unset - 1 : wait->unset + 1;
    if (wait->unset == 0 && waiter_claim(&wait->waiter, 0)) {
      wait->waiter.next_claimed = claimed;
      claimed = &wait->waiter;
    }
  }
  return claimed;
}

/* Returns whether the event is set. */
static bool mark_joint(rota_event *event, bool joint) {
  rota__wait_list_lock(&event->waiters);
  uint64_t state = joint ? atomic_fetch_or(&event->state, EVENT_IS_JOINT)
                         : atomic_fetch_and(&event->state, ~EVENT_IS_JOINT);
  rota__wait_list_unlock(&event->waiters);
  return state & EVENT_SET;
}

static size_t count_hopeless(rota_event *const *events, size_t count, uint64_t timeout_ms) {
  size_t hopeless = 0;
  for (size_t i = 0; i < count && timeout_ms == ROTA_FOREVER; i++)
    hopeless += !(atomic_load(&events[i]->state) & EVENT_SET) &&
                rota__event_awaits_caller(events[i], this_context());
  return hopeless;
}

static int wait_all(rota_event *const *events, size_t count, uint64_t timeout_ms,
                    union node *nodes) {
  if (count_hopeless(events, count, timeout_ms) > 0)
    return ROTA_EDEADLOCK;
  uint64_t deadline = deadline_after(timeout_ms);
  struct joint_wait wait = {.unset = 0};
  waiter_init(&wait.waiter, this_context());
  rota__joint_lock();
  for (size_t i = 0; i < count; i++) {
    nodes[i].all.wait = &wait;
    list_append(joint_waits(events[i]), &nodes[i].all.link);
    wait.unset += !mark_joint(events[i], true);
  }
  int outcome = wait.unset == 0 ? 0 : ROTA_ETIMEDOUT;
  if (outcome && timeout_ms > 0) {
    rota__joint_unlock();
    outcome = rota__waiter_wait(&wait.waiter, deadline, (struct wait_reason){"events", events[0]});
    rota__joint_lock();
  }
  for (size_t i = 0; i < count; i++) {
    list_remove(&nodes[i].all.link);
    if (list_is_empty(joint_waits(events[i])))
      (void)mark_joint(events[i], false);
  }
  rota__joint_unlock();
  return outcome;
}

static int wait_any(rota_event *const *events, size_t count, uint64_t timeout_ms,
                    union node *nodes) {
  if (count_hopeless(events, count, timeout_ms) == count)
    return ROTA_EDEADLOCK;
  uint64_t deadline = deadline_after(timeout_ms);
  struct waiter waiter;
  waiter_init(&waiter, this_context());
  size_t heard = 0;
  while (heard < count && rota__event_listen(events[heard], &nodes[heard].any, &waiter, (int)heard))
    heard++;
  int outcome = (int)heard;
  if (heard == count || !waiter_claim(&waiter, outcome))
    outcome = rota__waiter_wait(&waiter, deadline, (struct wait_reason){"events", events[0]});
  for (size_t i = 0; i < heard; i++)
    rota__event_unlisten(events[i], &nodes[i].any);
  return outcome;
}

static int with_nodes(int (*wait)(rota_event *const *, size_t, uint64_t, union node *),
                      rota_event *const *events, size_t count, uint64_t timeout_ms) {
  union node on_stack[NODES_ON_STACK];
  union node *nodes = count <= NODES_ON_STACK ? on_stack : reallocarray(NULL, count, sizeof *nodes);
  if (!nodes)
    return ROTA_ENOMEM;
  int outcome = wait(events, count, timeout_ms, nodes);
  if (nodes != on_stack)
    free(nodes);
  return outcome;
}

static bool are_valid(rota_event *const *events, size_t count) {
  if (count > INT_MAX || (count > 0 && !events))
    return false;
  for (size_t i = 0; i < count; i++)
    if (!events[i])
      return false;
  return true;
}

int rota_event_wait_all(rota_event *const *events, size_t count, uint64_t timeout_ms) {
  if (!are_valid(events, count))
    return ROTA_EINVAL;
  return count > 0 ? with_nodes(wait_all, events, count, timeout_ms) : 0;
}

int rota_event_wait_any(rota_event *const *events, size_t count, uint64_t timeout_ms) {
  if (count == 0 || !are_valid(events, count))
    return ROTA_EINVAL;
  for (size_t i = 0; i < count; i++)
    if (atomic_load(&events[i]->state) & EVENT_SET)
      return (int)i;
  return timeout_ms > 0 ? with_nodes(wait_any, events, count, timeout_ms) : ROTA_ETIMEDOUT;
}
