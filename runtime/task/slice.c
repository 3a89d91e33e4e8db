/* A user's executor may run a job inside `submit`. A slice that queued the next one there would
 * nest without end, so the job notices where it is and leaves the work to its submitter. */
#include "runtime/task/slice.h"

#include "runtime/context/thread.h"

/* The innermost call of rota__slice_submit on a strand. */
struct submission {
  const void *arg;
  bool came_back;
};

int rota__slice_submit(rota_executor *executor, rota_fn fn, void *arg, unsigned admission) {
  struct strand *strand = this_strand();
  struct submission submission = {.arg = arg};
  struct submission *outer = strand->submission;
  struct job job = lightweight_job(fn, arg);
  strand->submission = &submission;
  int error = executor->type->submit(executor, &job, admission);
  strand->submission = outer;
  return !error && submission.came_back ? SLICE_CAME_BACK : error;
}

bool rota__slice_goes_back(const void *arg) {
  struct submission *submission = this_strand()->submission;
  if (!submission || submission->arg != arg)
    return false;
  submission->came_back = true;
  return true;
}
