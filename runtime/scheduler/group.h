/* A schedule group as users see it, and the way work gets into a scheduler. A scheduler's own
 * executor is its default group's. */
#ifndef ROTA_RUNTIME_SCHEDULER_GROUP_H
#define ROTA_RUNTIME_SCHEDULER_GROUP_H

#include "groups/group.h"
#include "runtime/context/registry.h"
#include "runtime/scheduler/executor.h"

#include <rota/group.h>

struct rota_group {
  /* Fixed. */
  rota_executor executor;
  int64_t id;
  char name[NAME_SIZE];
  struct room *room; /* NULL with no bound */

  _Atomic int handles; /* together they hold one reference on `queue` */
  struct registry_entry entry;
  struct group queue;
};

static inline rota_group *executor_group(rota_executor *executor) {
  return container_of(executor, rota_group, executor);
}

/* Returns 0 or ROTA_ENOMEM. */
int rota__group_setup(rota_group *group, rota_scheduler *scheduler,
                      const rota_group_options *options);
void rota__group_teardown(rota_group *group);
/* For the scheduler's registry of groups. */
void rota__group_free(struct registry_entry *entry);

/* The group's `submit`. */
int rota__group_submit(rota_executor *executor, const struct job *job, unsigned admission);

#endif
