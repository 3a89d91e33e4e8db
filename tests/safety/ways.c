/* Each way adapts the user's function to one of Rota's callback types. */
#include "tests/safety/ways.h"

#include "tests/safety/executors.h"

#include <stdlib.h>

static int make_call(void *arg) {
  const struct call *call = arg;
  return call->fn(call->arg);
}

static void make_plain_call(void *call) {
  CHECK_OK(make_call(call));
}

static int call_for_item(void *item UNUSED, void *call) {
  return make_call(call);
}

/* Parallel ways. */

static size_t items_of(const struct call *call) {
  return call->items > 1 ? call->items : 1;
}

void by_first_half(const struct call *call) {
  CHECK_OK(rota_invoke(call->fn, call->arg, call->items > 1 ? call->fn : succeed, call->arg));
}

void by_second_half(const struct call *call) {
  CHECK_OK(rota_invoke(call->items > 1 ? call->fn : succeed, call->arg, call->fn, call->arg));
}

void by_scope(const struct call *call) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (size_t i = 0; i < items_of(call); i++)
    rota_scope_spawn(&scope, call->fn, call->arg);
  CHECK_OK(rota_scope_wait(&scope));
}

#define WHERE(call) (&(rota_parallel_options){.executor = (call)->executor})

static int call_for_range(size_t begin UNUSED, size_t end UNUSED, void *call) {
  return make_call(call);
}

void by_for(const struct call *call) {
  CHECK_OK(rota_parallel_for(0, items_of(call), call_for_range, (void *)call, WHERE(call)));
}

static int call_for_fold(size_t begin UNUSED, size_t end UNUSED, void *value UNUSED, void *call) {
  return make_call(call);
}

static int call_for_combine(void *left UNUSED, const void *right UNUSED, void *call) {
  return make_call(call);
}

static const rota_reducer reducer = {.size = 1, .fold = call_for_fold, .combine = call_for_combine};

void by_reduce(const struct call *call) {
  char value;
  CHECK_OK(rota_parallel_reduce(0, items_of(call), &value, &reducer, (void *)call, WHERE(call)));
}

void by_scan(const struct call *call) {
  CHECK_OK(rota_parallel_scan(0, items_of(call), NULL, &reducer, call_for_fold, (void *)call,
                              WHERE(call)));
}

static int call_for_select(size_t begin UNUSED, size_t end UNUSED, void *out UNUSED, size_t *kept,
                           void *call) {
  *kept = 0;
  return make_call(call);
}

void by_filter(const struct call *call) {
  size_t kept;
  char *out = malloc(items_of(call));
  CHECK_OK(rota_parallel_filter(0, items_of(call), out, 1, &kept, call_for_select, (void *)call,
                                WHERE(call)));
  free(out);
}

static int call_for_comparison(const void *a, const void *b, void *call) {
  make_plain_call(call);
  return *(const uint16_t *)a - *(const uint16_t *)b;
}

void by_sort(const struct call *call) {
  size_t count = items_of(call) + 1;
  uint16_t *keys = calloc(count, sizeof *keys);
  for (size_t i = 0; keys && i < count; i++)
    keys[i] = (uint16_t)(i * 40503); /* out of order */
  CHECK_OK(rota_parallel_sort(keys, count, sizeof *keys, call_for_comparison, (void *)call,
                              WHERE(call)));
  free(keys);
}

struct stream {
  struct call call; /* first, so that the stage can take the stream for it */
  size_t made;
};

static int make_item(void *item UNUSED, void *arg) {
  struct stream *stream = arg;
  return stream->made++ < items_of(&stream->call) ? 0 : ROTA_ECLOSED;
}

void by_pipeline(const struct call *call) {
  static const rota_stage stage = {call_for_item, .parallel = true};
  CHECK_OK(rota_pipeline_run(&(rota_pipeline){.item_size = 1,
                                              .source = make_item,
                                              .stages = &stage,
                                              .stage_count = 1,
                                              .arg = &(struct stream){.call = *call},
                                              .executor = call->executor}));
}

/* Tasks. */

#define START(call, ...)                                                                           \
  start_task(make_call, (void *)(call), OPTIONS(.executor = (call)->executor, __VA_ARGS__))

void by_joined_task(const struct call *call) {
  CHECK_OK(join_task(START(call, .flags = 0)));
}

void by_task(const struct call *call) {
  CHECK_OK(await_task(START(call, .flags = 0)));
}

void by_delayed_task(const struct call *call) {
  CHECK_OK(await_task(START(call, .delay_ms = 1)));
}

void by_long_running_task(const struct call *call) {
  CHECK_OK(await_task(START(call, .flags = ROTA_TASK_LONG_RUNNING)));
}

struct announced_call {
  const struct call *call;
  struct latch made;
};

static void call_and_announce(void *arg) {
  struct announced_call *announced = arg;
  make_plain_call((void *)announced->call);
  latch_arrive(&announced->made);
}

void by_lightweight_task(const struct call *call) {
  struct announced_call announced = {.call = call};
  rota_executor *executor =
      call->executor ? call->executor : rota_scheduler_executor(rota_current_get());
  CHECK_OK(rota_executor_schedule(executor, call_and_announce, &announced, 0));
  await_arrivals(&announced.made, 1);
}

void by_deadline(const struct call *call) {
  struct announced_call announced = {.call = call};
  rota_token *token = new_token();
  rota_token_callback *callback = NULL;
  CHECK_OK(rota_token_register(token, &callback, call_and_announce, &announced));
  CHECK_OK(rota_token_cancel_after(token, 1));
  await_arrivals(&announced.made, 1);
  rota_token_unregister(callback);
  rota_token_release(token);
}

static int call_after(int result UNUSED, void *call) {
  return make_call(call);
}

void by_continuation(const struct call *call) {
  rota_promise *promise;
  rota_task *earlier = new_promise(&promise);
  rota_task *task =
      continue_task(earlier, call_after, (void *)call, OPTIONS(.executor = call->executor));
  keep_promise(promise, 0);
  rota_task_release(earlier);
  CHECK_OK(await_task(task));
}

static int call_and_stop(void *call) {
  make_plain_call(call);
  return FAILURE;
}

void by_periodic_task(const struct call *call) {
  rota_task *task = NULL;
  CHECK_OK(
      rota_task_every(&task, 1, call_and_stop, (void *)call, OPTIONS(.executor = call->executor)));
  CHECK_EQUAL(await_task(task), FAILURE);
}

static void call_when_done(int result UNUSED, void *call) {
  make_plain_call(call);
}

void by_done(const struct call *call) {
  rota_task_options options = {.executor = call->executor, .done = call_when_done};
  CHECK_OK(await_task(start_task(succeed, (void *)call, &options)));
}

void by_agent(const struct call *call) {
  rota_channel *channel = NULL;
  rota_task *agent = NULL;
  CHECK_OK(rota_channel_create(&channel, 1, 1));
  CHECK_OK(rota_agent_start(&agent, channel, call_for_item, (void *)call,
                            &(rota_agent_options){.executor = call->executor}));
  CHECK_OK(rota_channel_send(channel, "m", 0, NULL));
  rota_channel_release(channel);
  CHECK_OK(await_task(agent));
}

/* Callbacks on the caller's thread. */

static void register_and_cancel(const struct call *call, bool cancels_first) {
  rota_token *token = new_token();
  rota_token_callback *callback = NULL;
  if (cancels_first)
    rota_token_cancel(token);
  CHECK_OK(rota_token_register(token, &callback, make_plain_call, (void *)call));
  rota_token_cancel(token);
  rota_token_unregister(callback);
  rota_token_release(token);
}

void by_token_callback(const struct call *call) {
  register_and_cancel(call, false);
}

void by_late_token_callback(const struct call *call) {
  register_and_cancel(call, true);
}

static int call_and_refuse(rota_work *work, void *call) {
  make_plain_call(call);
  return refuse_work(work, NULL);
}

void by_submit(const struct call *call) {
  rota_executor *executor = new_executor(call_and_refuse, NULL, (void *)call);
  CHECK_EQUAL(rota_executor_schedule(executor, do_nothing, NULL, 0), REFUSAL);
  rota_executor_release(executor);
}

void by_destroy(const struct call *call) {
  rota_executor_release(new_executor(refuse_work, make_plain_call, (void *)call));
}

static int keep_work(rota_work *work, void *place) {
  *(rota_work **)place = work;
  return 0;
}

void by_work_run(const struct call *call) {
  rota_work *work = NULL;
  rota_executor *executor = new_executor(keep_work, NULL, (void *)&work);
  CHECK_OK(rota_executor_schedule(executor, make_plain_call, (void *)call, 0));
  CHECK_OK(rota_work_run(work));
  rota_executor_release(executor);
}

void by_refused_done(const struct call *call) {
  rota_executor *refusing = new_executor(refuse_work, NULL, NULL);
  rota_task *earlier = ended_task(0);
  rota_task_options options = {.executor = refusing, .done = call_when_done};
  CHECK_EQUAL(await_task(continue_task(earlier, must_not_continue, (void *)call, &options)),
              REFUSAL);
  rota_task_release(earlier);
  rota_executor_release(refusing);
}

void by_loop_post(const struct call *call) {
  uv_loop_t loop;
  rota_loop *binding = NULL;
  CHECK_OK(uv_loop_init(&loop));
  CHECK_OK(rota_loop_open(&binding, &loop));
  CHECK_OK(rota_loop_post(binding, make_plain_call, (void *)call));
  rota_loop_release(binding);
  CHECK_OK(uv_run(&loop, UV_RUN_DEFAULT));
  CHECK_OK(uv_loop_close(&loop));
}

void by_local_visit(const struct call *call) {
  rota_local *local = NULL;
  CHECK_OK(rota_local_create(&local, 1, NULL));
  CHECK(rota_local_get(local) != NULL);
  CHECK_OK(rota_local_each(local, call_for_item, (void *)call));
  rota_local_destroy(local);
}

/* Forks are hidden within the first half of another, once many have gone unstolen. */
static int fork_often_and_call(void *call) {
  for (int i = 0; i < 10000; i++)
    CHECK_OK(rota_invoke(succeed, NULL, succeed, NULL));
  return make_call(call);
}

int call_among_hidden_forks(rota_task_fn fn, void *arg) {
  return rota_invoke(fork_often_and_call, &(struct call){.fn = fn, .arg = arg}, succeed, NULL);
}
