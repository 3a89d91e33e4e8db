/* Each thread's stack of schedulers. The default scheduler lies under an empty stack, not on it. */
#include "runtime/current.h"

#include "runtime/process.h"
#include "runtime/scheduler.h"

#include <rota/current.h>

#include <stdlib.h>

static bool reserve_attachment(struct context *context) {
  if (context->attached_count < context->attached_capacity)
    return true;
  size_t capacity = context->attached_capacity ? 2 * context->attached_capacity : 4;
  rota_scheduler **attached =
      reallocarray((void *)context->attached, capacity, sizeof(rota_scheduler *));
  if (!attached)
    return false;
  context->attached = attached;
  context->attached_capacity = capacity;
  return true;
}

static void push(struct context *context, rota_scheduler *scheduler) {
  context->attached[context->attached_count++] = scheduler;
  context->activation->dirty = true;
  rota__context_refresh(context);
}

void rota__current_pop(struct context *context) {
  rota_scheduler *scheduler = context->attached[--context->attached_count];
  rota__context_refresh(context);
  (void)rota__scheduler_count_down(scheduler, COUNT_PINNED);
}

static rota_scheduler *current_if_any(const struct context *context) {
  if (context->current)
    return context->current;
  return rota__is_default(context->default_seen) ? context->default_seen : NULL;
}

int rota__current_default(struct context *context, rota_scheduler **out) {
  if (likely(*out = current_if_any(context)))
    return 0;
  int error = rota__default_scheduler(out);
  if (error)
    return error;
  if (context->default_seen)
    rota__scheduler_unretain(context->default_seen);
  context->default_seen = *out;
  return 0;
}

int rota__current_hold(rota_executor **out) {
  struct context *context = this_context();
  rota_scheduler *scheduler;
  int error;
  do {
    if ((error = current_scheduler(context, &scheduler)))
      return error;
    *out = &scheduler->default_group.executor;
    error = (*out)->type->hold(*out, 0);
  } while (current_has_ended(context, error));
  return error;
}

int rota_scheduler_attach(rota_scheduler *scheduler) {
  if (!scheduler)
    return ROTA_EINVAL;
  struct context *context = this_context();
  if (scheduler == current_if_any(context))
    return ROTA_EATTACH;
  if (!reserve_attachment(context))
    return ROTA_ENOMEM;
  int count = rota__scheduler_count_up(scheduler, COUNT_PINNED);
  if (count < 0)
    return count;
  push(context, scheduler);
  return 0;
}

int rota_current_create(const rota_policy *policy) {
  struct context *context = this_context();
  if (!reserve_attachment(context))
    return ROTA_ENOMEM;
  rota_scheduler *scheduler;
  int error = rota__scheduler_create(&scheduler, policy, COUNT_PINNED);
  if (!error)
    push(context, scheduler);
  return error;
}

int rota_current_detach(void) {
  struct context *context = this_context();
  if (context->attached_count == context->activation->attach_floor)
    return current_if_any(context) ? ROTA_EDETACH : ROTA_ENOT_ATTACHED;
  rota__current_pop(context);
  return 0;
}

rota_scheduler *rota_current_get(void) {
  rota_scheduler *scheduler;
  return current_scheduler(this_context(), &scheduler) ? NULL : scheduler;
}

int64_t rota_current_id(void) {
  const rota_scheduler *scheduler = current_if_any(this_context());
  return scheduler ? scheduler->id : -1;
}

int rota_current_register_shutdown_event(rota_event *event) {
  if (!event)
    return ROTA_EINVAL;
  rota_scheduler *scheduler = current_if_any(this_context());
  return scheduler ? rota_scheduler_register_shutdown_event(scheduler, event) : ROTA_ENOT_ATTACHED;
}

int rota_current_create_group(rota_group **out, const rota_group_options *options) {
  rota_executor *executor;
  int error = out ? rota__current_hold(&executor) : ROTA_EINVAL;
  if (error)
    return error;
  error = rota_scheduler_create_group(executor->scheduler, out, options);
  executor->type->unhold(executor);
  return error;
}

int rota_current_schedule(rota_fn fn, void *arg) {
  struct context *context = this_context();
  rota_scheduler *scheduler;
  int error = ROTA_EINVAL;
  while (fn && !(error = current_scheduler(context, &scheduler)) &&
         current_has_ended(context, error = rota_scheduler_schedule(scheduler, fn, arg))) {
  }
  return error;
}

int rota_current_get_policy(rota_policy *out) {
  rota_scheduler *scheduler;
  int error = out ? current_scheduler(this_context(), &scheduler) : ROTA_EINVAL;
  return error ? error : rota_scheduler_get_policy(scheduler, out);
}
