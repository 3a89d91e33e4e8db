/* What the parts of Rota's program share. */
#ifndef BENCH_ROTA_COMMON_H
#define BENCH_ROTA_COMMON_H

#include "tests/bench/harness/harness.h"

#include <rota/rota.h>

static inline void ok(int result) {
  if (result < 0)
    bench_fail(rota_strerror(result));
}

static inline int tiny_with_result(void *id) {
  bench_tiny_task(id);
  return 0;
}

static inline void wait_and_release(rota_task *task) {
  int result;
  ok(rota_task_wait(task, ROTA_FOREVER, &result));
  ok(result);
  rota_task_release(task);
}

/* Runs `fn(arg)` as a task, and waits for it. */
static inline void run_task(rota_task_fn fn, void *arg, const rota_task_options *options) {
  rota_task *task;
  ok(rota_task_start(&task, fn, arg, options));
  wait_and_release(task);
}

/* Runs `fn(bench_arg(index))` as `count` tasks with handles, and waits for them. */
static inline void run_tasks(size_t count, rota_task_fn fn) {
  rota_task *tasks[count];
  for (size_t index = 0; index < count; index++)
    ok(rota_task_start(&tasks[index], fn, bench_arg(index), NULL));
  for (size_t index = 0; index < count; index++)
    wait_and_release(tasks[index]);
}

/* Runs `fn(bench_arg(index))` as `count` tasks of one scope, and waits for them. */
static inline void run_scope(size_t count, rota_task_fn fn, rota_token *token) {
  rota_scope scope;
  rota_scope_init(&scope, token);
  for (size_t index = 0; index < count; index++)
    rota_scope_spawn(&scope, fn, bench_arg(index));
  ok(rota_scope_wait(&scope));
}

/* Continues `last` with `fn` for each id from 1 to below `count`, and returns the chain's end. */
static inline rota_task *extend_chain(rota_task *last, size_t count, rota_then_fn fn,
                                      const rota_task_options *options) {
  for (size_t id = 1; id < count; id++) {
    rota_task *earlier = last;
    ok(rota_task_then(&last, earlier, fn, bench_arg(id), options));
    rota_task_release(earlier);
  }
  return last;
}

static inline void send_id(rota_channel *channel, size_t id) {
  ok(rota_channel_send(channel, &id, ROTA_FOREVER, NULL));
}

static inline size_t receive_id(rota_channel *channel) {
  size_t id;
  ok(rota_channel_receive(channel, &id, ROTA_FOREVER, NULL));
  return id;
}

/* `policy`, or the built-in one, for the kind of scheduler that is being measured. */
rota_policy with_measured_kind(const rota_policy *policy);

static inline rota_scheduler *new_scheduler(const rota_policy *policy) {
  rota_policy measured = with_measured_kind(policy);
  rota_scheduler *scheduler;
  ok(rota_scheduler_create(&scheduler, &measured));
  return scheduler;
}

static inline rota_event *new_event(void) {
  rota_event *event;
  ok(rota_event_create(&event));
  return event;
}

static inline void wait_and_reset(rota_event *event) {
  ok(rota_event_wait(event, ROTA_FOREVER));
  rota_event_reset(event);
}

/* Releases the scheduler, and waits until its threads have gone. */
static inline void end_scheduler(rota_scheduler *scheduler) {
  rota_event *ended = new_event();
  ok(rota_scheduler_register_shutdown_event(scheduler, ended));
  ok(rota_scheduler_release(scheduler));
  ok(rota_event_wait(ended, ROTA_FOREVER));
  rota_event_release(ended);
}

#endif
