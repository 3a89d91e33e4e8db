/* See common.h. */
#include "tests/sync/common.h"

rota_token *make_token(rota_token *parent) {
  rota_token *token = NULL;
  assert_ok(rota_token_create(&token, parent));
  return token;
}

static void cancel_and_release(void *token) {
  rota_token_cancel(token);
  rota_token_release(token);
}

rota_token *token_canceled_soon(void) {
  rota_token *token = NULL;
  CHECK_OK(rota_token_create(&token, NULL));
  rota_token_reference(token);
  CHECK_OK(rota_current_schedule(cancel_and_release, token));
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

rota_task *begin_waiter(unsigned nth, rota_task_fn fn, void *arg) {
  rota_task *task = begin_task(fn, arg);
  await_blocked(nth);
  return task;
}

rota_task *begin_slotless_waiter(unsigned nth, rota_task_fn fn, void *arg) {
  rota_task *task = NULL;
  assert_ok(rota_task_start(&task, fn, arg, &(rota_task_options){.flags = ROTA_TASK_LONG_RUNNING}));
  await_blocked(nth);
  return task;
}

static struct latch occupations;

static int spin_at_gate(void *until) {
  latch_arrive(&occupations);
  return !gate_spin((struct gate *)until);
}

rota_task *occupy_slot(struct gate *until) {
  unsigned earlier = latch_count(&occupations);
  *until = (struct gate){0};
  rota_task *task = begin_task(spin_at_gate, until);
  assert_true(latch_wait(&occupations, earlier + 1));
  return task;
}

void run_tasks(size_t count, rota_task_fn fn) {
  rota_task *tasks[64];
  assert_true(count <= COUNT_OF(tasks));
  for (size_t i = 0; i < count; i++)
    tasks[i] = begin_task(fn, as_arg(i));
  for (size_t i = 0; i < count; i++)
    assert_ok(end_task(tasks[i]));
}

struct runner {
  rota_scheduler *scheduler;
  rota_task_fn fn;
  void *arg;
  uv_thread_t thread;
  rota_task *task;
};

static void run_attached(void *arg) {
  const struct runner *runner = arg;
  CHECK_OK(rota_scheduler_attach(runner->scheduler));
  CHECK_OK(runner->fn(runner->arg));
  CHECK_OK(rota_current_detach());
}

void run_tasks_and_threads(size_t count, rota_task_fn fn) {
  static struct runner runners[16];
  assert_true(count <= COUNT_OF(runners));
  for (size_t i = 0; i < count; i++) {
    runners[i] = (struct runner){.scheduler = rota_current_get(), .fn = fn, .arg = as_arg(i)};
    if (i % 2)
      assert_ok(uv_thread_create(&runners[i].thread, run_attached, &runners[i]));
    else
      runners[i].task = begin_task(fn, as_arg(i));
  }
  for (size_t i = 0; i < count; i++)
    assert_ok(runners[i].task ? end_task(runners[i].task) : uv_thread_join(&runners[i].thread));
}

void run_outside_and_inside(rota_task_fn fn, void *arg) {
  assert_ok(fn(arg));
  assert_ok(end_task(begin_task(fn, arg)));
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
