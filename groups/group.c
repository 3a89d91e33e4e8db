/* Listing groups in the rotation, choosing among them, and counting against a bound. */
#include "groups/group.h"

void rota__rotation_init(struct rotation *rotation, const struct system *system) {
  *rotation = (struct rotation){.system = system};
  list_init(&rotation->order);
}

void rota__group_init(struct group *group, struct rotation *rotation,
                      const struct group_hooks *hooks) {
  *group = (struct group){.rotation = rotation, .hooks = hooks, .state = GROUP_REFERENCE};
  list_init(&group->link);
}

static void admit_arrivals(struct rotation *rotation) {
  for (struct inbox_link *link = inbox_take_all(&rotation->arrivals); link; link = link->next) {
    struct group *group = container_of(link, struct group, arrival);
    store_relaxed(&group->served_at, group->arrived_at);
    list_append(&rotation->order, &group->link);
  }
}

static struct group *front(struct rotation *rotation) {
  return list_is_empty(&rotation->order) ? NULL
                                         : container_of(rotation->order.next, struct group, link);
}

static void move_to_back(struct group *group) {
  list_remove(&group->link);
  list_append(&group->rotation->order, &group->link);
}

static struct group *hand_out_and_unlock(struct rotation *rotation, struct group *group) {
  if (group) {
    move_to_back(group);
    group_retain(group, 1);
  }
  rotation->system->unlock(&rotation->lock);
  return group;
}

struct group *rota__rotation_next(struct rotation *rotation, const struct group *previous) {
  rotation->system->lock(&rotation->lock);
  admit_arrivals(rotation);
  struct group *group = front(rotation);
  if (group && group == previous) {
    move_to_back(group);
    group = front(rotation);
  }
  return hand_out_and_unlock(rotation, group);
}

/* The order is by the last visit, so only groups that a slot is staying with can be out of place,
 * and there is no need to look deeper than the number of slots. */
static struct group *find_overdue(struct rotation *rotation, unsigned depth) {
  admit_arrivals(rotation);
  uint64_t overdue_before = load_relaxed(&rotation->overdue_before);
  struct list *link = rotation->order.next;
  for (; link != &rotation->order && depth > 0; link = link->next, depth--) {
    struct group *group = container_of(link, struct group, link);
    if (load_relaxed(&group->served_at) < overdue_before)
      return group;
  }
  return NULL;
}

struct group *rota__rotation_next_overdue(struct rotation *rotation, unsigned depth) {
  rotation->system->lock(&rotation->lock);
  return hand_out_and_unlock(rotation, find_overdue(rotation, depth));
}

bool rota__rotation_has_overdue(struct rotation *rotation, unsigned depth) {
  if (!rotation_has_work(rotation) || !rotation->system->try_lock(&rotation->lock))
    return false;
  bool found = find_overdue(rotation, depth) != NULL;
  rotation->system->unlock(&rotation->lock);
  return found;
}

bool rota__group_list(struct group *group) {
  struct rotation *rotation = group->rotation;
  prefetch_for_write(&group->state);
  atomic_fetch_add(&rotation->listed, 1);
  uint64_t state = atomic_load(&group->state);
  do {
    if (state & GROUP_LISTED || group_is_saturated(group, state)) {
      atomic_fetch_sub(&rotation->listed, 1);
      return state & GROUP_LISTED;
    }
  } while (!atomic_compare_exchange_weak(&group->state, &state, state | GROUP_LISTED));
  group->arrived_at = load_relaxed(&rotation->now);
  inbox_push(&rotation->arrivals, &group->arrival);
  return true;
}

/* Returns false if the group is not in the order: somebody else has unlisted it, or its producer
 * has yet to put it among the arrivals. */
static bool leave_order(struct group *group) {
  struct rotation *rotation = group->rotation;
  rotation->system->lock(&rotation->lock);
  if (!list_is_linked(&group->link))
    admit_arrivals(rotation);
  bool linked = list_is_linked(&group->link);
  if (linked) {
    list_remove(&group->link);
    atomic_fetch_sub(&group->state, GROUP_LISTED);
  }
  rotation->system->unlock(&rotation->lock);
  return linked;
}

void rota__group_unlist(struct group *group) {
  if (!(atomic_load(&group->state) & GROUP_LISTED) || !leave_order(group))
    return;
  if (!rota__fifo_is_empty(&group->fifo))
    (void)group_offer(group);
  atomic_fetch_sub(&group->rotation->listed, 1);
}

void rota__rotation_clear(struct rotation *rotation) {
  for (struct group *group; (group = rota__rotation_next(rotation, NULL));) {
    if (leave_order(group))
      atomic_fetch_sub(&rotation->listed, 1);
    group_release(group, 1);
  }
}

bool rota__group_count_in(struct group *group, bool obey_bound) {
  size_t queued = atomic_load(&group->queued);
  do {
    if (obey_bound && queued >= group->max_queued)
      return false;
  } while (!atomic_compare_exchange_weak(&group->queued, &queued, queued + 1));
  return true;
}
