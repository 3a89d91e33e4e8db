/* An agent is in exactly one place at a time: in its channel's list of receivers, in its executor's
 * queue, or taking a turn. That is why its handler never overlaps and it needs no lock.
 *
 * A cancellation closes the channel, which is also what wakes an idle agent. That is done by an
 * ordinary token callback, so the monitor never has to submit to a user's executor. */
#include "policy/settings.h"
#include "runtime/scheduler/current.h"
#include "runtime/sync/channel.h"
#include "runtime/task/cancel.h"
#include "runtime/task/slice.h"

#include <rota/task.h>
#include <rota/token.h>

#include <stdlib.h>

/* Fixed, but for what the agent's one place uses. */
struct agent {
  rota_channel *channel;   /* retained */
  rota_executor *executor; /* held */
  rota_agent_fn fn;
  void *arg;
  rota_token *token; /* referenced */
  rota_token_callback *on_cancel;
  atomic_bool is_unregistered; /* whoever sets it unregisters `on_cancel` */
  rota_promise *promise;
  struct waiter waiter;
  struct wait_node node;
  max_align_t message[];
};

static void take_turn(void *arg);

static void free_agent(struct agent *agent) {
  rota_token_release(agent->token);
  rota_promise_release(agent->promise);
  agent->executor->type->unhold(agent->executor);
  free(agent);
}

static void finish(struct agent *agent, int result) {
  if (!atomic_exchange(&agent->is_unregistered, true))
    rota_token_unregister(agent->on_cancel);
  rota_channel_close(agent->channel);
  rota__channel_drop(agent->channel);
  (void)rota_promise_complete(agent->promise, result);
  free_agent(agent);
}

static void wake_agent(struct waiter *waiter, int outcome) {
  (void)outcome;
  struct agent *agent = container_of(waiter, struct agent, waiter);
  struct job job = lightweight_job(take_turn, agent);
  int error = agent->executor->type->submit(agent->executor, &job, ADMIT_HELD);
  if (error)
    finish(agent, error);
}

/* Returns false if there is nothing to wait for. After true, the agent may be gone. */
static bool await_message(struct agent *agent) {
  waiter_init_callback(&agent->waiter, wake_agent);
  return rota__channel_listen(agent->channel, CHANNEL_RECEIVER, &agent->node, &agent->waiter, 0) ==
         ROTA_EBUSY;
}

/* Returns true, with the agent's result, if the agent has come to its end. */
static bool handle_messages(struct agent *agent, int *result) {
  struct turn turn = turn_begin();
  do {
    int status = rota_channel_receive(agent->channel, agent->message, 0, agent->token);
    if (status == ROTA_ETIMEDOUT)
      return false;
    if (status) {
      *result = rota_token_is_canceled(agent->token) ? ROTA_ECANCELED : 0;
      return true;
    }
    *result = agent->fn(agent->message, agent->arg);
  } while (*result == 0 && !turn_is_over(&turn));
  return *result != 0;
}

static bool handle_in_frame(struct agent *agent, int *result) {
  struct context *context = this_context();
  struct frame *job_frame = context->frame;
  struct frame frame;
  frame_init_nested(&frame, job_frame, agent->token);
  context->frame = &frame;
  bool has_ended = handle_messages(agent, result);
  context->frame = job_frame;
  return has_ended;
}

static void take_turn(void *arg) {
  struct agent *agent = arg;
  if (rota__turn_goes_back(agent))
    return;
  int result = 0;
  while (!handle_in_frame(agent, &result)) {
    if (await_message(agent))
      return;
    result = rota__turn_submit(agent->executor, take_turn, agent, ADMIT_HELD);
    if (result == 0)
      return;
    if (result != TURN_CAME_BACK)
      break;
  }
  finish(agent, result);
}

/* Closing submits to executors, which may wait for the agent's turn, so `finish` must not wait for
 * this callback then. The agent may be gone right after the exchange. */
static void cancel_agent(void *arg) {
  struct agent *agent = arg;
  rota_channel *channel = agent->channel;
  rota_token_callback *on_cancel = agent->on_cancel;
  rota__channel_retain(channel);
  if (!atomic_exchange(&agent->is_unregistered, true)) {
    rota_token_unregister(on_cancel);
    rota_channel_close(channel);
  }
  rota__channel_drop(channel);
}

int rota_agent_start(rota_task **out, rota_channel *channel, rota_agent_fn fn, void *arg,
                     const rota_agent_options *options) {
  static const rota_agent_options defaults;
  if (!options)
    options = &defaults;
  if (!channel || !fn || !ALL_ZERO(options->reserved))
    return ROTA_EINVAL;
  struct agent *agent = malloc(sizeof *agent + rota__channel_message_size(channel));
  if (!agent)
    return ROTA_ENOMEM;
  rota_executor *executor = options->executor;
  int error = executor ? executor->type->hold(executor, 0) : rota__current_hold(&executor);
  if (error) {
    free(agent);
    return error;
  }
  *agent = (struct agent){
      .channel = channel, .executor = executor, .fn = fn, .arg = arg, .token = options->token};
  rota_token_reference(agent->token);

  rota_task *task = NULL;
  error = rota_promise_create(&agent->promise, &task);
  if (!error && agent->token)
    error = rota_token_register(agent->token, &agent->on_cancel, cancel_agent, agent);
  if (!error && out)
    *out = task;
  else
    rota_task_release(task);
  if (error) {
    free_agent(agent);
    return error;
  }
  rota__channel_retain(channel);
  if (!await_message(agent))
    wake_agent(&agent->waiter, 0);
  return 0;
}
