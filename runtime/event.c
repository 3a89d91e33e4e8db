/* Setting, resetting and waiting for one event. event_many.c waits for several. */
#include "runtime/event.h"

#include "runtime/os/forks.h"
#include "runtime/scheduler.h"

#include <stdlib.h>

int rota_event_create(rota_event **out) {
  if (!out)
    return ROTA_EINVAL;
  rota_event *event = malloc(sizeof *event);
  if (!event)
    return ROTA_ENOMEM;
  *event = (rota_event){.references = 1, .joint_forks = rota__forks};
  list_init(&event->joint_waits);
  *out = event;
  return 0;
}

void rota_event_reference(rota_event *event) {
  if (event)
    atomic_fetch_add(&event->references, 1);
}

void rota_event_release(rota_event *event) {
  if (event && atomic_fetch_sub(&event->references, 1) == 1)
    free(event);
}

static uint64_t changed(uint64_t state, bool set) {
  if (!set)
    return state & ~EVENT_SET;
  return state & EVENT_SET ? state : ((state | EVENT_SET) & ~EVENT_HAS_WAITERS) + EVENT_ONE_SET;
}

/* A waiter that sees the new state may release the event at once, hence the reference. */
static NOINLINE void change_under_locks(rota_event *event, bool set) {
  rota_event_reference(event);
  rota__wait_list_lock(&event->waiters);
  bool joint = atomic_load(&event->state) & EVENT_IS_JOINT;
  if (joint) {
    rota__wait_list_unlock(&event->waiters);
    rota__joint_lock();
    rota__wait_list_lock(&event->waiters);
  }
  uint64_t state = atomic_load(&event->state);
  while (!atomic_compare_exchange_weak(&event->state, &state, changed(state, set))) {
  }
  struct waiter *claimed = set ? rota__wait_list_claim(&event->waiters, SIZE_MAX) : NULL;
  rota__wait_list_unlock(&event->waiters);
  if (joint) {
    if (set != (bool)(state & EVENT_SET))
      claimed = rota__joint_update(event, set, claimed);
    rota__joint_unlock();
  }
  rota_event_release(event);
  rota__waiter_wake(claimed);
}

/* Swaps even if nothing changes, so that a set orders like a set and a reset like a reset. */
static inline void change(rota_event *event, bool set) {
  uint64_t state = load_relaxed(&event->state);
  while (!(state & (set ? EVENT_HAS_WAITERS | EVENT_IS_JOINT : EVENT_IS_JOINT)))
    if (atomic_compare_exchange_weak(&event->state, &state, changed(state, set)))
      return;
  change_under_locks(event, set);
}

void rota_event_set(rota_event *event) {
  if (event)
    change(event, true);
}

void rota_event_reset(rota_event *event) {
  if (event)
    change(event, false);
}

static bool was_set_since(uint64_t state, uint64_t before) {
  return state & EVENT_SET || state / EVENT_ONE_SET != before / EVENT_ONE_SET;
}

static bool listen_since(rota_event *event, uint64_t before, struct wait_node *node,
                         struct waiter *waiter, int outcome) {
  node->next = NULL;
  rota__wait_list_lock(&event->waiters);
  uint64_t state = atomic_load(&event->state);
  while (!was_set_since(state, before) &&
         !atomic_compare_exchange_weak(&event->state, &state, state | EVENT_HAS_WAITERS)) {
  }
  bool listening = !was_set_since(state, before);
  if (listening)
    rota__wait_list_add(&event->waiters, node, waiter, outcome);
  rota__wait_list_unlock(&event->waiters);
  return listening;
}

bool rota__event_listen(rota_event *event, struct wait_node *node, struct waiter *waiter,
                        int outcome) {
  return listen_since(event, atomic_load(&event->state), node, waiter, outcome);
}

void rota__event_unlisten(rota_event *event, struct wait_node *node) {
  rota__wait_list_lock(&event->waiters);
  rota__wait_list_remove(&event->waiters, node);
  if (!event->waiters.first)
    atomic_fetch_and(&event->state, ~EVENT_HAS_WAITERS);
  rota__wait_list_unlock(&event->waiters);
}

bool rota__event_awaits_caller(const rota_event *event, const struct context *context) {
  size_t registrations = atomic_load(&event->shutdown_registrations);
  if (registrations == 0)
    return false;
  const rota_scheduler *home = context->activation->home;
  const rota_scheduler *current = context->current;
  size_t own = home ? rota__scheduler_registrations(home, event) : 0;
  if (current && current != home)
    own += rota__scheduler_registrations(current, event);
  return own >= registrations;
}

struct set_since {
  const rota_event *event;
  uint64_t before;
};

static bool has_been_set(void *arg) {
  const struct set_since *since = arg;
  return was_set_since(atomic_load(&since->event->state), since->before);
}

int rota__event_wait_until(rota_event *event, uint64_t deadline) {
  struct context *context = this_context();
  struct set_since since = {event, atomic_load(&event->state)};
  if (rota__wait_briefly(context, has_been_set, &since))
    return 0;
  if (deadline == NEVER && rota__event_awaits_caller(event, context))
    return ROTA_EDEADLOCK;
  struct waiter waiter;
  struct wait_node node;
  waiter_init(&waiter, context);
  if (!listen_since(event, since.before, &node, &waiter, 0))
    return 0;
  int outcome = rota__waiter_sleep(&waiter, deadline, (struct wait_reason){"event", event});
  if (outcome == ROTA_ETIMEDOUT)
    rota__event_unlisten(event, &node);
  return outcome;
}

int rota_event_wait(rota_event *event, uint64_t timeout_ms) {
  if (!event)
    return ROTA_EINVAL;
  if (atomic_load(&event->state) & EVENT_SET)
    return 0;
  return timeout_ms ? rota__event_wait_until(event, deadline_after(timeout_ms)) : ROTA_ETIMEDOUT;
}
