#include "tests/task/tasks.h"

#include <stdio.h>

rota_task *start_task(rota_task_fn fn, void *arg, const rota_task_options *options) {
  rota_task *task = NULL;
  CHECK_OK(rota_task_start(&task, fn, arg, options));
  return task;
}

void launch_task(rota_task_fn fn, void *arg, const rota_task_options *options) {
  CHECK_OK(rota_task_start(NULL, fn, arg, options));
}

rota_task *continue_task(rota_task *after, rota_then_fn fn, void *arg,
                         const rota_task_options *options) {
  rota_task *task = NULL;
  CHECK_OK(rota_task_then(&task, after, fn, arg, options));
  return task;
}

rota_task *when_all(rota_task *const *tasks, size_t count) {
  rota_task *task = NULL;
  CHECK_OK(rota_task_when_all(&task, tasks, count));
  return task;
}

rota_task *when_any(rota_task *const *tasks, size_t count) {
  rota_task *task = NULL;
  CHECK_OK(rota_task_when_any(&task, tasks, count));
  return task;
}

rota_task *new_promise(rota_promise **promise) {
  rota_task *task = NULL;
  CHECK_OK(rota_promise_create(promise, &task));
  return task;
}

void keep_promise(rota_promise *promise, int result) {
  CHECK_OK(rota_promise_complete(promise, result));
  rota_promise_release(promise);
}

rota_task *ended_task(int result) {
  rota_promise *promise;
  rota_task *task = new_promise(&promise);
  keep_promise(promise, result);
  return task;
}

rota_token *new_token(void) {
  rota_token *token = NULL;
  CHECK_OK(rota_token_create(&token, NULL));
  return token;
}

rota_group *new_current_group(unsigned max_concurrency, size_t max_queued) {
  rota_group *group = NULL;
  rota_group_options options = {.max_concurrency = max_concurrency, .max_queued = max_queued};
  CHECK_OK(rota_current_create_group(&group, &options));
  return group;
}

bool has_ended(rota_task *task) {
  int status = rota_task_wait(task, 0, NULL);
  CHECK(status == 0 || status == ROTA_ETIMEDOUT);
  return status == 0;
}

int result_of(rota_task *task) {
  int result = NO_RESULT;
  CHECK_OK(rota_task_wait(task, patience_ms(), &result));
  return result;
}

int await_task(rota_task *task) {
  int result = result_of(task);
  rota_task_release(task);
  return result;
}

int join_task(rota_task *task) {
  int result = NO_RESULT;
  CHECK_OK(rota_task_wait(task, ROTA_FOREVER, &result));
  rota_task_release(task);
  return result;
}

void await_arrivals(struct latch *latch, size_t count) {
  uint64_t deadline = now_ms() + patience_ms();
  while (latch_count(latch) < count && CHECK(now_ms() < deadline))
    rota_sleep(1);
}

int must_not_run(void *unused) {
  (void)unused;
  check_that(false, "a function ran that must not", __FILE__, __LINE__);
  return NO_RESULT;
}

int meet(void *latch) {
  latch_arrive(latch);
  latch_wait(latch, 2);
  return 0;
}

int pass_gate(void *gate) {
  wait_at_gate(gate);
  return 0;
}

int wait_for_task(void *task) {
  return result_of(task);
}

int note_stack(void *stack) {
  *(int64_t *)stack = this_stack();
  return 0;
}

int report_cancellation(void *unused) {
  (void)unused;
  return rota_is_canceled();
}

int add_one(int result, void *unused) {
  (void)unused;
  return result + 1;
}

int must_not_continue(int result, void *unused) {
  (void)result;
  return must_not_run(unused);
}

static struct order_log program_log;

int log_word(void *word) {
  order_log_add(&program_log, word);
  return 0;
}

int log_word_after(int result, void *word) {
  (void)result;
  return log_word(word);
}

void log_done(int result, void *unused) {
  (void)result;
  (void)unused;
  log_word("done");
}

void check_log(const char *words, const char *file, int line) {
  const char *text = order_log_text(&program_log);
  if (!check_that(strcmp(text, words) == 0, words, file, line))
    (void)fprintf(stderr, "the log says: %s\n", text);
  memset(&program_log, 0, sizeof program_log);
}

int probe_run(void *probe) {
  latch_arrive(&((struct probe *)probe)->runs);
  return FAILURE;
}

void probe_done(int result, void *arg) {
  struct probe *probe = arg;
  probe->done_result = result;
  latch_arrive(&probe->dones);
}

void check_probe(struct probe *probe, bool should_have_run) {
  CHECK_EQUAL(latch_count(&probe->dones), 1);
  CHECK_EQUAL(latch_count(&probe->runs), should_have_run);
  CHECK_EQUAL(probe->done_result, should_have_run ? FAILURE : ROTA_ECANCELED);
}

static int keep_holding(void *arg) {
  struct holder *holder = arg;
  gate_open(&holder->started);
  gate_spin(&holder->released);
  return 0;
}

void hold(struct holder *holder, rota_executor *executor) {
  *holder = (struct holder){0};
  holder->task = start_task(keep_holding, holder, OPTIONS(.executor = executor));
  gate_wait(&holder->started);
}

void let_go(struct holder *holder) {
  gate_open(&holder->released);
  CHECK_OK(await_task(holder->task));
}

int stranger(void *latch) {
  CHECK(!only_awaited_work);
  return arrive(latch);
}

static int call_test(void *state) {
  struct task_fixture *fixture = *(void **)state;
  fixture->test(state);
  return 0;
}

void run_in_task(void **state) {
  CHECK_OK(await_task(start_task(call_test, state, NULL)));
}

static int attach_and_call_test(void *state) {
  struct fixture *fixture = *(void **)state;
  CHECK_OK(rota_scheduler_attach(fixture->scheduler));
  call_test(state);
  return rota_current_detach();
}

void run_in_foreign_task(void **state) {
  CHECK_OK(run_under_policy(&(rota_policy){.max_concurrency = 1}, attach_and_call_test, state));
}

void with_scheduler(const rota_policy *policy, rota_fn fn, void *arg) {
  rota_scheduler *scheduler = new_scheduler(policy);
  CHECK_OK(rota_scheduler_attach(scheduler));
  fn(arg);
  CHECK_OK(rota_current_detach());
  finish_scheduler(scheduler);
}

int run_under_policy(const rota_policy *policy, rota_task_fn fn, void *arg) {
  rota_scheduler *scheduler = new_scheduler(policy);
  int result =
      await_task(start_task(fn, arg, OPTIONS(.executor = rota_scheduler_executor(scheduler))));
  finish_scheduler(scheduler);
  return result;
}
