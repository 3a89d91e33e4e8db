/* A wait for all of several events needs them set at one moment. It marks each event as joint,
 * which makes that event's sets and resets take its lock; under it, they keep the wait's count of
 * events that are not set. The moment is when that count reaches 0. */
#include "runtime/context/event.h"

static bool is_hopeless(rota_event *const *events, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!(atomic_load(&events[i]->state) & EVENT_SET) && event_awaits_caller(events[i]))
      return true;
  return false;
}

/* A joint node uses `next_line` for the next node, and `object` for the link that points to it. */
static void join(rota_event *event, struct wait_node *node, struct joint_wait *wait) {
  struct wait_list *waits = &event->joint_waits;
  wait_list_lock(&event->waiters);
  wait_list_forget_parents(waits);
  *node = (struct wait_node){
      .object = (void *)&waits->first, .waiter = &wait->waiter, .next_line = waits->first};
  if (waits->first)
    waits->first->object = (void *)&node->next_line;
  waits->first = node;
  if (!(atomic_fetch_or(&event->state, EVENT_IS_JOINT) & EVENT_SET))
    atomic_fetch_add(&wait->unset, 1);
  wait_list_unlock(&event->waiters);
}

static void leave(rota_event *event, struct wait_node *node) {
  wait_list_lock(&event->waiters);
  *(struct wait_node **)node->object = node->next_line;
  if (node->next_line)
    node->next_line->object = node->object;
  if (!event->joint_waits.first)
    atomic_fetch_and(&event->state, ~EVENT_IS_JOINT);
  wait_list_unlock(&event->waiters);
}

static int wait_all(rota_event *const *events, size_t count, uint64_t timeout_ms,
                    struct wait_node *nodes) {
  if (timeout_ms == ROTA_FOREVER && is_hopeless(events, count))
    return ROTA_EDEADLOCK;
  struct joint_wait wait = {.unset = 1}; /* until all have joined */
  waiter_init(&wait.waiter, timeout_ms ? deadline_after(timeout_ms) : NEVER);
  wait.waiter.spins = true;
  for (size_t i = 0; i < count; i++)
    join(events[i], &nodes[i], &wait);
  int outcome = atomic_fetch_sub(&wait.unset, 1) == 1 ? 0 : ROTA_ETIMEDOUT;
  if ((outcome && timeout_ms > 0) || !waiter_claim(&wait.waiter, outcome))
    outcome = rota__waiter_sleep(&wait.waiter, (struct wait_reason){"events", events[0]});
  for (size_t i = 0; i < count; i++)
    leave(events[i], &nodes[i]);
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
  if (count == 0)
    return 0;
  struct wait_nodes room;
  rota__wait_nodes_alloc(&room, count);
  int outcome = room.nodes ? wait_all(events, count, timeout_ms, room.nodes) : ROTA_ENOMEM;
  rota__wait_nodes_free(&room);
  return outcome;
}
