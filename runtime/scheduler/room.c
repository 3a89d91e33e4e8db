/* The two events and the list of waiters that follow a bounded queue's count. */
#include "runtime/scheduler/room.h"

#include "runtime/context/event.h"

#include <stdlib.h>

struct room *rota__room_make(struct group *queue) {
  struct room *room = calloc(1, sizeof *room);
  if (!room || rota_event_create(&room->has_room) || rota_event_create(&room->is_half_empty)) {
    rota__room_free(room);
    return NULL;
  }
  room->queue = queue;
  rota_event_set(room->has_room);
  return room;
}

void rota__room_free(struct room *room) {
  if (!room)
    return;
  rota_event_release(room->has_room);
  rota_event_release(room->is_half_empty);
  free(room);
}

bool rota__room_is_full(struct room *room) {
  return atomic_load(&room->queue->queued) >= room->queue->max_queued;
}

static bool is_full_or_reserved(struct room *room) {
  size_t queued = atomic_load(&room->queue->queued);
  return queued + fair_list_is_reserved(&room->submitters, 0) >= room->queue->max_queued;
}

int rota__room_admit(struct room *room, bool is_later) {
  if (!is_full_or_reserved(room) && (is_later || rota__group_count_in(room->queue, true)))
    return 0;
  /* Clears the event and then looks again, as a worker frees room and then sets it. */
  rota_event_reset(room->has_room);
  if (!rota__room_is_full(room))
    rota_event_set(room->has_room);
  return ROTA_EFULL;
}

static struct waiter *claim_submitter(struct room *room) {
  wait_list_lock(&room->submitters.waiters);
  struct waiter *claimed = rota__fair_list_claim(&room->submitters);
  atomic_store(&room->has_waiters, room->submitters.waiters.first != NULL);
  wait_list_unlock(&room->submitters.waiters);
  return claimed;
}

void rota__room_pass_on(struct room *room) {
  if (atomic_load(&room->has_waiters) && !rota__room_is_full(room))
    rota__waiter_wake(claim_submitter(room));
}

void rota__room_count_out(struct room *room) {
  struct group *queue = room->queue;
  /* The claim comes first, so that a place that it reserves is never free for all. */
  struct waiter *claimed =
      atomic_load(&room->has_waiters) && atomic_load(&queue->queued) <= queue->max_queued
          ? claim_submitter(room)
          : NULL;
  size_t queued = atomic_fetch_sub(&queue->queued, 1) - 1;
  if (claimed)
    rota__waiter_wake(claimed);
  else
    rota__room_pass_on(room);
  if (queued == queue->max_queued - 1)
    rota_event_set(room->has_room);
  else if (queued == queue->max_queued / 2)
    rota_event_set(room->is_half_empty);
}

static bool must_wait_for_room(struct wait_node *node) {
  struct room *room = node->object;
  atomic_store(&room->has_waiters, true);
  fair_list_limit_sleep(&room->submitters, node->waiter);
  return is_full_or_reserved(room);
}

/* A lone submitter that woke for each place would cost more than short tasks do. */
static void let_queue_drain(struct room *room, uint64_t deadline) {
  size_t bound = room->queue->max_queued;
  if (bound <= 2 || atomic_load(&room->has_waiters))
    return;
  rota_event_reset(room->is_half_empty);
  uint64_t before = rota__event_state(room->is_half_empty);
  if (atomic_load(&room->queue->queued) > bound / 2)
    (void)rota__event_wait_since(room->is_half_empty, before, deadline);
}

void rota__room_await(struct room *room, uint64_t since, uint64_t deadline) {
  if (uv_hrtime() < since + FEW_WAKEUPS)
    let_queue_drain(room, earlier(deadline, since + FEW_WAKEUPS));
  if (!is_full_or_reserved(room))
    return;
  struct waiter waiter;
  struct wait_node node = {&room->submitters.waiters, must_wait_for_room, room, .outcome = 0};
  waiter_init(&waiter, deadline);
  waiter_compete(&waiter, since);
  waiter.spins = true;
  (void)rota__wait_on(&waiter, &node, 1, (struct wait_reason){"room", room->queue->executor});
  fair_list_end_reservation(&room->submitters, waiter.reservation);
}
