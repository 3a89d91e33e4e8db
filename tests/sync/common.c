/* See common.h. */
#include "tests/sync/common.h"

rota_token *make_token(rota_token *parent) {
  rota_token *token = NULL;
  assert_ok(rota_token_create(&token, parent));
  return token;
}

rota_channel *number_channel(size_t capacity) {
  rota_channel *channel = NULL;
  assert_ok(rota_channel_create(&channel, sizeof(size_t), capacity));
  return channel;
}

void send_number(rota_channel *channel, size_t number) {
  assert_ok(rota_channel_send(channel, &number, patience_ms(), NULL));
}

size_t receive_number(rota_channel *channel) {
  size_t number = 0;
  assert_ok(rota_channel_receive(channel, &number, patience_ms(), NULL));
  return number;
}

rota_task *begin_task(rota_task_fn fn, void *arg) {
  rota_task *task = NULL;
  assert_ok(rota_task_start(&task, fn, arg, NULL));
  return task;
}

int end_task(rota_task *task) {
  int result = 0;
  assert_ok(rota_task_wait(task, patience_ms(), &result));
  rota_task_release(task);
  return result;
}

void await_blocked(unsigned tasks) {
  eventually(stats_of(rota_current_get()).blocked == tasks);
}

void run_tasks(size_t count, rota_task_fn fn) {
  rota_task *tasks[64];
  assert_true(count <= COUNT_OF(tasks));
  for (size_t i = 0; i < count; i++)
    tasks[i] = begin_task(fn, as_arg(i));
  for (size_t i = 0; i < count; i++)
    assert_ok(end_task(tasks[i]));
}

static int run_or_refuse(rota_work *work, void *refusal) {
  int error = refusal ? *(atomic_int *)refusal : 0;
  return error ? error : rota_work_run(work);
}

rota_executor *immediate_executor(atomic_int *refusal) {
  rota_executor *executor = NULL;
  assert_ok(rota_executor_create(
      &executor, &(rota_executor_options){.submit = run_or_refuse, .arg = refusal}));
  return executor;
}
