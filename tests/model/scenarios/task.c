/* A task's end against those who wait for it, follow it or cancel it. */
#include "tests/model/scenarios/stage.h"

enum { RESULT = 5 };

static rota_task *task;
static struct item *item;

static const rota_task_options *on_stage(rota_task_options *options) {
  options->executor = rota_scheduler_executor(scheduler);
  return options;
}

static int compute(void *arg) {
  item_use(arg);
  return RESULT;
}

static void start(rota_task_fn fn, rota_task_options options) {
  item = item_make();
  CHECK(rota_task_start(&task, fn, item, on_stage(&options)) == 0);
}

static int result_of(rota_task *awaited) {
  int result;
  CHECK(rota_task_wait(awaited, ROTA_FOREVER, &result) == 0);
  return result;
}

static void expect_result(void *arg) {
  (void)arg;
  CHECK(result_of(task) == RESULT && item->is_used);
}

static int follow(int result, void *own_item) {
  CHECK(result == RESULT && item->is_used);
  return item_task(own_item);
}

SCENARIO_ON_BOTH_KINDS(task_end_reaches_waiters_and_continuations, 500) {
  stage_open(1 + model_choose(2));
  start(compute, (rota_task_options){0});
  unsigned waiter = model_spawn(expect_result, NULL);
  rota_task *next;
  CHECK(rota_task_then(&next, task, follow, item_make(), on_stage(&(rota_task_options){0})) == 0);
  CHECK(result_of(next) == 0);
  rota_task_release(next);
  model_join(waiter);
  rota_task_release(task);
  stage_close();
}

static void complete(void *promise) {
  item_use(item);
  CHECK(rota_promise_complete(promise, RESULT) == 0);
}

SCENARIO(task_completed_by_hand_reaches_each_listener, 1500) {
  rota_promise *promise;
  rota_task *all;
  item = item_make();
  CHECK(rota_promise_create(&promise, &task) == 0);
  unsigned completer = model_spawn(complete, promise);
  unsigned waiter = model_spawn(expect_result, NULL);
  CHECK((model_choose(2) ? rota_task_when_all : rota_task_when_any)(&all, &task, 1) == 0);
  (void)result_of(all);
  CHECK(item->is_used);
  rota_task_release(all);
  model_join(completer);
  model_join(waiter);
  rota_promise_release(promise);
  rota_task_release(task);
}

SCENARIO_ON_BOTH_KINDS(task_is_either_canceled_or_run, 500) {
  stage_open(1);
  start(compute, (rota_task_options){0});
  model_yield();
  int error = rota_task_cancel(task);
  CHECK(error == 0 || error == ROTA_EBUSY);
  CHECK(result_of(task) == (error ? RESULT : ROTA_ECANCELED));
  if (!error)
    item_withdraw(item);
  rota_task_release(task);
  stage_close();
}

static void cancel_token(void *token) {
  model_sleep(MILLISECOND + model_choose(400) * MICROSECOND);
  rota_token_cancel(token);
}

SCENARIO_ON_BOTH_KINDS(task_delay_racing_its_token_has_one_outcome, 300) {
  stage_open(1);
  model_allow_idle(3 * MILLISECOND);
  rota_token *token;
  CHECK(rota_token_create(&token, NULL) == 0);
  start(compute, (rota_task_options){.token = token, .delay_ms = 1});
  unsigned canceler = model_spawn(cancel_token, token);
  int result = result_of(task);
  CHECK(result == RESULT || result == ROTA_ECANCELED);
  if (result == ROTA_ECANCELED)
    item_withdraw(item);
  rota_task_release(task);
  model_join(canceler);
  rota_token_release(token);
  stage_close();
}

static int start_attached_child(void *arg) {
  CHECK(rota_task_start(NULL, compute, arg, &(rota_task_options){.flags = ROTA_TASK_ATTACHED}) ==
        0);
  model_yield();
  return 0;
}

SCENARIO_ON_BOTH_KINDS(task_ends_after_its_attached_child, 400) {
  stage_open(2);
  start(start_attached_child, (rota_task_options){0});
  expect_result(NULL);
  rota_task_release(task);
  stage_close();
}

/* Promises, for tasks that end when a scenario says. */

static rota_promise *promises[2];
static rota_task *promised[2];
static bool is_kept[2]; /* plain: before each is completed */

static void make_promises(void) {
  for (unsigned i = 0; i < 2; i++)
    CHECK(rota_promise_create(&promises[i], &promised[i]) == 0);
}

static void keep_promise(void *flag) {
  rota_promise *promise = promises[(bool *)flag - is_kept];
  *(bool *)flag = true;
  CHECK(rota_promise_complete(promise, 0) == 0);
  rota_promise_release(promise);
}

static void release_promised(void) {
  for (unsigned i = 0; i < 2; i++)
    rota_task_release(promised[i]);
}

SCENARIO(task_that_combines_others_ends_once_or_is_freed_as_they_end, 1500) {
  bool needs_all = model_choose(2);
  make_promises();
  unsigned threads[] = {model_spawn(keep_promise, &is_kept[0]),
                        model_spawn(keep_promise, &is_kept[1])};
  CHECK((needs_all ? rota_task_when_all : rota_task_when_any)(&task, promised, 2) == 0);
  release_promised();
  if (model_choose(2)) {
    int result = result_of(task);
    CHECK(needs_all ? is_kept[0] && is_kept[1] : is_kept[result]);
  }
  rota_task_release(task);
  model_join(threads[0]);
  model_join(threads[1]);
}

static void keep_promise_late(void *flag) {
  stage_dawdle();
  keep_promise(flag);
}

SCENARIO(task_wait_that_times_out_is_not_woken_later, 600) {
  make_promises();
  unsigned keeper = model_spawn(keep_promise_late, &is_kept[0]);
  int error = rota_task_wait(promised[0], 1, NULL);
  CHECK(error == ROTA_ETIMEDOUT || (error == 0 && is_kept[0]));
  CHECK(result_of(promised[0]) == 0 && is_kept[0]);
  keep_promise(&is_kept[1]);
  model_join(keeper);
  release_promised();
}

static int follow_first_promise(int result, void *own_item) {
  (void)result;
  CHECK(is_kept[0]);
  return item_task(own_item);
}

static void add_continuation(void *arg) {
  (void)arg;
  CHECK(rota_task_then(NULL, promised[0], follow_first_promise, item_make(),
                       on_stage(&(rota_task_options){0})) == 0);
}

/* A task's only continuation is tied to it with no lock, and any others with one. */
SCENARIO_ON_BOTH_KINDS(task_end_starts_each_of_several_racing_continuations, 200) {
  stage_open(1 + model_choose(2));
  make_promises();
  unsigned threads[] = {model_spawn(add_continuation, NULL), model_spawn(add_continuation, NULL)};
  if (model_choose(2))
    stage_schedule(keep_promise, &is_kept[0]);
  else
    keep_promise(&is_kept[0]);
  add_continuation(NULL);
  model_await(&items_used, 3);
  keep_promise(&is_kept[1]);
  model_join(threads[0]);
  model_join(threads[1]);
  release_promised();
  stage_close();
}

static void cancel_at_once(void *token) {
  rota_token_cancel(token);
}

static void settle(int result) {
  CHECK(result == 0 || result == ROTA_ECANCELED);
  if (result)
    item_withdraw(item);
}

/* It may end first, but its own continuation still comes after the earlier task. */
SCENARIO_ON_BOTH_KINDS(task_continuation_that_is_canceled_does_not_wait_for_its_input, 300) {
  rota_token *token;
  rota_task *last;
  stage_open(1);
  make_promises();
  item = item_make();
  CHECK(rota_token_create(&token, NULL) == 0);
  bool uses_token = model_choose(2);
  bool input_ends_last = model_choose(2);
  unsigned threads[] = {model_spawn(cancel_at_once, token),
                        model_spawn(keep_promise_late, &is_kept[input_ends_last])};
  CHECK(rota_task_then(&task, promised[0], follow_first_promise, item,
                       on_stage(&(rota_task_options){.token = uses_token ? token : NULL})) == 0);
  if (!uses_token)
    (void)rota_task_cancel(task);
  CHECK(rota_task_then(&last, task, follow_first_promise, item_make(),
                       on_stage(&(rota_task_options){0})) == 0);
  settle(result_of(task));
  rota_task_release(task);
  keep_promise(&is_kept[!input_ends_last]);
  CHECK(result_of(last) == 0);
  rota_task_release(last);
  model_join(threads[0]);
  model_join(threads[1]);
  release_promised();
  rota_token_release(token);
  stage_close();
}

SCENARIO_ON_BOTH_KINDS(task_that_is_canceled_as_its_delay_begins_ends_at_once, 300) {
  rota_token *token;
  stage_open(1);
  model_allow_idle(BUSY_LOCK_ALLOWANCE);
  CHECK(rota_token_create(&token, NULL) == 0);
  unsigned canceler = model_spawn(cancel_at_once, token);
  start(compute, (rota_task_options){.token = token, .delay_ms = 1000});
  settle(result_of(task));
  rota_task_release(task);
  model_join(canceler);
  rota_token_release(token);
  stage_close();
}

static int note_period(void *runs) {
  model_signal(runs);
  return 0;
}

SCENARIO_ON_BOTH_KINDS(task_that_is_canceled_as_its_period_begins_ends_at_once, 150) {
  static struct latch runs;
  stage_open(1);
  model_allow_idle(MILLISECOND + BUSY_LOCK_ALLOWANCE);
  CHECK(rota_task_every(&task, 1000, note_period, &runs,
                        on_stage(&(rota_task_options){.delay_ms = 1})) == 0);
  model_await(&runs, 1);
  CHECK(rota_task_cancel(task) == 0);
  CHECK(result_of(task) == ROTA_ECANCELED);
  rota_task_release(task);
  stage_close();
}
