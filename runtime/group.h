/* A schedule group as users see it, and the way work gets into a scheduler. A scheduler's own
 * executor is its default group's. */
#ifndef ROTA_RUNTIME_GROUP_H
#define ROTA_RUNTIME_GROUP_H

#include "groups/group.h"
#include "runtime/executor.h"

#include <rota/group.h>

struct rota_group {
  /* Fixed. */
  rota_executor executor;
  int64_t id;
  char name[32];
  rota_event *half_empty; /* NULL with no bound */

  _Atomic int handles; /* together they hold one reference on `queue` */
  struct list link;    /* under the scheduler's `groups_lock` */
  struct group queue;
};

static inline rota_group *group_of_queue(struct group *queue) {
  return container_of(queue, rota_group, queue);
}

/* Returns 0 or ROTA_ENOMEM. */
int rota__group_setup(rota_group *group, rota_scheduler *scheduler,
                      const rota_group_options *options);
void rota__group_teardown(rota_group *group);

/* For a bounded group. Returns 0 if there may be room, or ROTA_ETIMEDOUT. */
int rota__group_await_room(rota_executor *executor, uint64_t deadline);

/* The group's `submit`. */
int rota__group_submit(rota_executor *executor, const struct job *job, unsigned admission);

#endif
