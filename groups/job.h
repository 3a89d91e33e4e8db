/* A job is a queued task of any kind. Queues store jobs in place, so queueing allocates nothing
 * for each one. */
#ifndef ROTA_GROUPS_JOB_H
#define ROTA_GROUPS_JOB_H

#include "groups/base/common.h"

struct job;

/* What a job belongs to: a scope, a fork, or a static object that stands for a kind of task. */
struct job_owner {
  void (*run)(const struct job *job);
};

/* Any function; the owner casts it back to its real type. */
typedef void (*job_fn)(void);

struct job {
  job_fn fn;
  void *arg;
  const struct job_owner *owner; /* never NULL in a real job */
  /* In deques only: the join that cannot return without this job, or the group that it was
   * claimed from (see visit.h), or 0. */
  uintptr_t origin;
};

#endif
