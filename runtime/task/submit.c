/* Waiting for room, and lightweight tasks on any executor. */
#include "runtime/task/submit.h"

#include "runtime/scheduler/group.h"
#include "runtime/scheduler/room.h"
#include "runtime/task/self_wait.h"

#include <rota/executor.h>

static bool needs_place(const struct self_wait *wait, const rota_executor *executor) {
  rota_group *group = wait->object;
  return executor == &group->executor && rota__room_is_full(group->room);
}

static int await_room(rota_group *group, uint64_t since, uint64_t deadline) {
  struct self_wait wait = {needs_place, group, NULL, NULL, NULL};
  if (this_thread()->may_not_wait || (deadline == NEVER && rota__self_wait_begin(&wait) != 0))
    return ROTA_EDEADLOCK;
  rota__room_await(group->room, since, deadline);
  rota__self_wait_end(&wait);
  return 0;
}

int rota__offer_when_room(rota_executor *executor, uint64_t timeout_ms,
                          int (*offer)(rota_executor *executor, void *work), void *work) {
  if (!executor->room || timeout_ms == 0)
    return ROTA_EFULL;
  /* Once the work is in, it may release the caller's handle. */
  int error = executor->type->hold(executor, 0);
  if (error)
    return error;
  rota_group *group = executor_group(executor);
  uint64_t since = uv_hrtime();
  uint64_t deadline = time_plus_ms(since, timeout_ms);
  while (!(error = await_room(group, since, deadline)) &&
         (error = offer(executor, work)) == ROTA_EFULL && uv_hrtime() < deadline) {
  }
  rota__room_pass_on(group->room);
  executor->type->unhold(executor);
  return error;
}

static int offer_job(rota_executor *executor, void *job) {
  return executor->type->submit(executor, job, ADMIT_BOUNDED);
}

int rota_executor_schedule(rota_executor *executor, rota_fn fn, void *arg, uint64_t timeout_ms) {
  if (!executor || !fn)
    return ROTA_EINVAL;
  struct job job = lightweight_job(fn, arg);
  int error = offer_job(executor, &job);
  return likely(error != ROTA_EFULL) ? error
                                     : rota__offer_when_room(executor, timeout_ms, offer_job, &job);
}
