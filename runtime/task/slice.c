/* A user's executor may run a job inside `submit`. A turn that queued the next one there would nest
 * without end, so the job notices where it is and leaves the work to its submitter. */
#include "runtime/task/slice.h"

struct submission {
  const void *arg;
  bool came_back;
};

static _Thread_local struct submission *under_way __attribute__((tls_model("initial-exec")));

int rota__turn_submit(rota_executor *executor, rota_fn fn, void *arg, unsigned admission) {
  struct submission submission = {.arg = arg};
  struct submission *outer = under_way;
  struct job job = lightweight_job(fn, arg);
  under_way = &submission;
  int error = executor->type->submit(executor, &job, admission);
  under_way = outer;
  return submission.came_back ? TURN_CAME_BACK : error;
}

bool rota__turn_goes_back(const void *arg) {
  if (!under_way || under_way->arg != arg)
    return false;
  under_way->came_back = true;
  return true;
}
