/* Recruiting a helper, and counting those that are queued. */
#include "runtime/task/helpers.h"

#include "runtime/task/slice.h"

#include <stdlib.h>

/* Beyond the executor's own limit. Otherwise a task that runs algorithm after algorithm, while the
 * other places are held, would pile them up. */
#define MOST_QUEUED_HELPERS 1024U

void rota__helpers_release(struct helpers *helpers) {
  if (atomic_fetch_sub(&helpers->references, 1) == 1)
    free(helpers);
}

static void run_helper(void *arg) {
  struct helpers *helpers = arg;
  atomic_fetch_sub(&helpers->executor->queued_helpers, 1);
  /* Inside `submit` it would only hold up its recruiter, and use its stack. */
  if (!rota__slice_goes_back(helpers))
    helpers->help(helpers);
  rota__helpers_release(helpers);
}

bool rota__helpers_recruit(struct helpers *helpers) {
  rota_executor *executor = helpers->executor;
  unsigned queued = atomic_fetch_add(&executor->queued_helpers, 1);
  atomic_fetch_add(&helpers->references, 1);
  int result = queued < (uint64_t)MOST_QUEUED_HELPERS + executor->max_concurrency
                   ? rota__slice_submit(executor, run_helper, helpers, ADMIT_HELD)
                   : ROTA_EFULL;
  if (result != 0 && result != SLICE_CAME_BACK) {
    atomic_fetch_sub(&executor->queued_helpers, 1);
    atomic_fetch_sub(&helpers->references, 1); /* not the last: the recruiter has one */
  }
  return result == 0;
}
