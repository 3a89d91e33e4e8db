/* A helper is a task that a running algorithm or pipeline recruits from its executor. Helpers only
 * add speed, and nothing may wait for one to start: the executor may refuse it, or have all its
 * places held by tasks that wait for the recruiter. So a helper may start when the work is over,
 * which is why what it first looks at is counted and on the heap. */
#ifndef ROTA_RUNTIME_TASK_HELPERS_H
#define ROTA_RUNTIME_TASK_HELPERS_H

#include "runtime/scheduler/executor.h"

/* The start of a block from malloc. Fixed, but for `references`. */
struct helpers {
  _Atomic size_t references; /* the owner's, and one for each helper */
  rota_executor *executor;
  void (*help)(struct helpers *helpers);
};

/* For code that is running on the executor. Returns whether one more helper will call `help`. */
bool rota__helpers_recruit(struct helpers *helpers);

/* The last reference frees the block. */
void rota__helpers_release(struct helpers *helpers);

#endif
