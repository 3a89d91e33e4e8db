/* Listing the waits of an executor's own work, and counting the places that they tie up. */
#include "runtime/task/self_wait.h"

#include "runtime/context/strand.h"
#include "runtime/os/lock.h"

/* The next place of the same executor up the chain. An algorithm's helper ties up its caller's. */
static struct frame *next_place(const struct frame *place) {
  struct frame *frame = place->outer;
  while (frame && !(frame->holds_place && frame->executor == place->executor))
    frame = frame->outer;
  return frame;
}

/* Several waits may tie up the same place, so each is marked as it is counted. */
static bool is_stuck(rota_executor *executor) {
  if (executor->places_tied_up < executor->max_concurrency)
    return false;
  unsigned places = 0;
  for (struct self_wait *wait = executor->self_waits; wait; wait = wait->next) {
    if (wait->place->is_counted || !wait->needs_place(wait, executor))
      continue;
    for (struct frame *place = wait->place; place; place = next_place(place)) {
      places += !place->is_counted;
      place->is_counted = true;
    }
  }
  for (struct self_wait *wait = executor->self_waits; wait; wait = wait->next)
    for (struct frame *place = wait->place; place; place = next_place(place))
      place->is_counted = false;
  return places >= executor->max_concurrency;
}

static void take_out(struct self_wait *wait) {
  if ((*wait->link = wait->next))
    wait->next->link = wait->link;
  for (struct frame *place = wait->place; place; place = next_place(place))
    place->executor->places_tied_up--;
}

int rota__self_wait_begin(struct self_wait *wait) {
  struct frame *place = rota__here.frame;
  while (place && !(place->holds_place && place->executor->max_concurrency &&
                    wait->needs_place(wait, place->executor)))
    place = place->outer;
  if (!(wait->place = place))
    return 0;
  rota_executor *executor = place->executor;
  lock(&executor->lock);
  wait->link = &executor->self_waits;
  if ((wait->next = executor->self_waits))
    wait->next->link = &wait->next;
  executor->self_waits = wait;
  for (; place; place = next_place(place))
    executor->places_tied_up++;
  bool is_refused = is_stuck(executor);
  if (is_refused)
    take_out(wait);
  unlock(&executor->lock);
  return is_refused ? ROTA_EDEADLOCK : 0;
}

void rota__self_wait_end(struct self_wait *wait) {
  if (!wait->place)
    return;
  lock(&wait->place->executor->lock);
  take_out(wait);
  unlock(&wait->place->executor->lock);
}
