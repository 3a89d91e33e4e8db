/* Listing the waits of an executor's own work, and counting the places that they tie up. */
#include "runtime/task/self_wait.h"

#include "runtime/context/strand.h"
#include "runtime/os/lock.h"

/* Several forks of one task may be waiting, so each place is marked as it is counted. */
static bool is_stuck(rota_executor *executor) {
  if (executor->self_wait_count < executor->max_concurrency)
    return false;
  unsigned places = 0;
  for (struct self_wait *wait = executor->self_waits; wait; wait = wait->next) {
    if (!wait->place->is_counted && wait->needs_place(wait, executor)) {
      wait->place->is_counted = true;
      places++;
    }
  }
  for (struct self_wait *wait = executor->self_waits; wait; wait = wait->next)
    wait->place->is_counted = false;
  return places >= executor->max_concurrency;
}

static void take_out(struct self_wait *wait) {
  if ((*wait->link = wait->next))
    wait->next->link = wait->link;
  wait->place->executor->self_wait_count--;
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
  executor->self_wait_count++;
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
