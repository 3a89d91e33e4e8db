/* Whatever a user's callback does, Rota has already announced its own pending work, and shows none
 * of its half-finished state. Each deed below is tried on each occasion on which the end of a task
 * leads to a callback. */
#include "tests/safety/executors.h"
#include "tests/safety/ways.h"

#include <errno.h>

enum place { IN_SUBMIT, IN_WORK, IN_DESTROY, AFTER_REFUSAL };

struct occasion {
  enum place place;
  bool is_for_done; /* the user's executor gets the task's `done`, and not a continuation */
  bool is_outside;  /* the task is a promise's, which the main thread ends */
};

static struct stage {
  struct occasion occasion;
  void (*deed)(void);
  struct gate may_end, deed_done;
  struct latch siblings;
  rota_task *all, *any;
} stage;

static void reach(enum place place) {
  if (place != stage.occasion.place)
    return;
  stage.deed();
  gate_open(&stage.deed_done);
}

static int submit(rota_work *work, void *unused) {
  reach(IN_SUBMIT);
  return (stage.occasion.place == AFTER_REFUSAL ? refuse_work : run_work_at_once)(work, unused);
}

static void destroy(void *unused UNUSED) {
  reach(IN_DESTROY);
}

static void done(int result UNUSED, void *unused UNUSED) {
  reach(IN_WORK);
  reach(AFTER_REFUSAL);
}

static int arrive_after(int result UNUSED, void *latch) {
  return arrive(latch);
}

static void add_sibling(rota_task *earlier) {
  CHECK_OK(rota_task_then(NULL, earlier, arrive_after, &stage.siblings, NULL));
}

/* The callback comes between two continuations, and before a when_all and a when_any. */
static void play(void *unused UNUSED) {
  rota_executor *executor = new_executor(submit, destroy, NULL);
  rota_promise *promise = NULL;
  rota_task_options reply = {.done = stage.occasion.is_for_done ? done : NULL,
                             .done_executor = executor};
  rota_task *earlier = stage.occasion.is_outside ? new_promise(&promise)
                                                 : start_task(pass_gate, &stage.may_end, &reply);
  add_sibling(earlier);
  if (!stage.occasion.is_for_done)
    CHECK_OK(
        rota_task_then(NULL, earlier, add_one, NULL, OPTIONS(.executor = executor, .done = done)));
  add_sibling(earlier);
  stage.all = when_all(&earlier, 1);
  stage.any = when_any(&earlier, 1);
  rota_executor_release(executor);

  if (promise)
    keep_promise(promise, 0);
  gate_open(&stage.may_end);
  gate_wait(&stage.deed_done);
  rota_task_release(earlier);
}

static void try_deed(void **state, void (*deed)(void), unsigned slots) {
  stage = (struct stage){.occasion = *(struct occasion *)*state, .deed = deed};
  with_scheduler(&(rota_policy){.min_concurrency = slots, .max_concurrency = slots}, play, NULL);
  CHECK_EQUAL(latch_count(&stage.deed_done.opened), 1);
  CHECK_EQUAL(latch_count(&stage.siblings), 2);
  rota_task_release(stage.all);
  rota_task_release(stage.any);
}

static void start_and_join(void) {
  CHECK_EQUAL(join_task(start_task(return_arg, as_arg(FAILURE), NULL)), FAILURE);
}

/* With one slot, a worker runs the task inline. */
static void callback_may_start_a_task_and_wait_for_it(void **state) {
  try_deed(state, start_and_join, 1);
}

static void end_tasks_by_hand(void) {
  rota_promise *promise;
  rota_task *promised = new_promise(&promise);
  rota_task *before = when_all(&promised, 1);
  keep_promise(promise, 0);
  rota_task *tasks[] = {promised, before, when_all(&promised, 1), when_any(&promised, 1),
                        when_all(NULL, 0)};
  for (size_t i = 0; i < COUNT_OF(tasks); i++) {
    CHECK(has_ended(tasks[i]));
    rota_task_release(tasks[i]);
  }
}

static void promise_completed_in_a_callback_has_ended_at_once(void **state) {
  try_deed(state, end_tasks_by_hand, 1);
}

static void block_for_siblings(void) {
  latch_wait(&stage.siblings, 2);
}

static void other_continuations_start_while_a_callback_blocks(void **state) {
  try_deed(state, block_for_siblings, 2);
}

static void wait_for_combinations(void) {
  CHECK_OK(result_of(stage.all));
  CHECK_OK(result_of(stage.any));
}

static void callback_may_wait_for_what_follows_from_the_same_end(void **state) {
  try_deed(state, wait_for_combinations, 1);
}

/* Other calls that tell several parties, of whom one runs a user's code. */

static int await_gate_and_run(rota_work *work, void *gate) {
  wait_at_gate(gate);
  return run_work_at_once(work, NULL);
}

struct receiver {
  rota_channel *channel;
  rota_token *token;
  struct gate returned;
  rota_task *task;
};

static int receive(void *arg) {
  struct receiver *receiver = arg;
  int status = rota_channel_receive(receiver->channel, &(char){0}, ROTA_FOREVER, receiver->token);
  gate_open(&receiver->returned);
  return status;
}

static void prepare_receiver(struct receiver *receiver) {
  *receiver = (struct receiver){.token = new_token()};
  CHECK_OK(rota_channel_create(&receiver->channel, 1, 1));
}

static void start_receiver(struct receiver *receiver) {
  receiver->task = start_task(receive, receiver, NULL);
  CHECK_EVENTUALLY(stats_of(rota_current_get()).blocked == 1);
}

static void finish_receiver(struct receiver *receiver, int status) {
  CHECK_EQUAL(await_task(receiver->task), status);
  rota_channel_release(receiver->channel);
  rota_token_release(receiver->token);
}

static int must_not_handle(void *message, void *unused UNUSED) {
  return must_not_run(message);
}

static rota_task *start_idle_agent(rota_channel *channel, rota_agent_options options) {
  rota_task *agent = NULL;
  CHECK_OK(rota_agent_start(&agent, channel, must_not_handle, NULL, &options));
  return agent;
}

static void close_wakes_a_receiver_while_an_agents_submit_blocks(void **state UNUSED) {
  struct receiver receiver;
  prepare_receiver(&receiver);
  rota_executor *executor = new_executor(await_gate_and_run, NULL, &receiver.returned);
  rota_task *before =
      start_idle_agent(receiver.channel, (rota_agent_options){.executor = executor});
  start_receiver(&receiver);
  rota_task *after = start_idle_agent(receiver.channel, (rota_agent_options){.executor = executor});
  rota_channel_close(receiver.channel);
  CHECK_OK(await_task(before));
  CHECK_OK(await_task(after));
  finish_receiver(&receiver, ROTA_ECLOSED);
  rota_executor_release(executor);
}

static void cancel_wakes_a_receiver_while_a_delayed_tasks_submit_blocks(void **state UNUSED) {
  struct receiver receiver;
  prepare_receiver(&receiver);
  rota_executor *executor = new_executor(await_gate_and_run, NULL, &receiver.returned);
  rota_task_options options = {.executor = executor, .token = receiver.token, .delay_ms = HOUR_MS};
  rota_task *before = start_task(must_not_run, NULL, &options);
  start_receiver(&receiver);
  rota_task *after = start_task(must_not_run, NULL, &options);
  rota_token_cancel(receiver.token);
  CHECK_EQUAL(await_task(before), ROTA_ECANCELED);
  CHECK_EQUAL(await_task(after), ROTA_ECANCELED);
  finish_receiver(&receiver, ROTA_ECANCELED);
  rota_executor_release(executor);
}

static void await_cancellation(void *task) {
  CHECK_EQUAL(await_task(*(rota_task **)task), ROTA_ECANCELED);
}

static void token_callback_may_wait_for_an_agent_that_the_token_stops(void **state UNUSED) {
  rota_token *token = new_token();
  rota_token_callback *callback = NULL;
  rota_channel *channel = NULL;
  rota_task *agent = NULL;
  CHECK_OK(rota_channel_create(&channel, 1, 1));
  CHECK_OK(rota_token_register(token, &callback, await_cancellation, (void *)&agent));
  agent = start_idle_agent(channel, (rota_agent_options){.token = token});
  rota_token_cancel(token);
  rota_token_unregister(callback);
  rota_channel_release(channel);
  rota_token_release(token);
}

static void token_callback_may_wait_for_a_continuation_that_the_token_stops(void **state UNUSED) {
  rota_token *token = new_token();
  rota_token_callback *callback = NULL;
  rota_promise *promise;
  rota_task *earlier = new_promise(&promise), *task = NULL;
  CHECK_OK(rota_token_register(token, &callback, await_cancellation, (void *)&task));
  task = continue_task(earlier, must_not_continue, NULL, OPTIONS(.token = token));
  rota_token_cancel(token);
  rota_token_unregister(callback);
  keep_promise(promise, 0);
  rota_task_release(earlier);
  rota_token_release(token);
}

/* A refused `done` runs where the last attached child ended, when the task's own executor may be
 * long gone. AddressSanitizer sees a read of it. */

struct orphan {
  rota_scheduler *childs_scheduler;
  struct gate child_may_end, done_ran;
};

static int leave_a_child(void *arg) {
  struct orphan *orphan = arg;
  return rota_task_start(NULL, pass_gate, &orphan->child_may_end,
                         OPTIONS(.executor = rota_scheduler_executor(orphan->childs_scheduler),
                                 .flags = ROTA_TASK_ATTACHED));
}

static void look_around(int result, void *orphan) {
  rota_group *group = rota_context_group();
  CHECK_OK(result);
  CHECK(!group || rota_group_stats(group, &(rota_group_counters){0}) == 0);
  by_for(&(struct call){.fn = succeed});
  gate_open(&((struct orphan *)orphan)->done_ran);
}

static void start_orphan(struct orphan *orphan, rota_executor *executor) {
  *orphan = (struct orphan){.childs_scheduler = new_scheduler(NULL)};
  rota_executor *refusing = new_executor(refuse_work, NULL, NULL);
  launch_task(leave_a_child, orphan,
              OPTIONS(.executor = executor, .done = look_around, .done_executor = refusing));
  rota_executor_release(refusing);
}

static void finish_orphan(struct orphan *orphan) {
  gate_open(&orphan->child_may_end);
  gate_wait(&orphan->done_ran);
  finish_scheduler(orphan->childs_scheduler);
}

static void refused_done_may_outlive_its_tasks_group(void **state UNUSED) {
  struct orphan orphan;
  rota_group *group = new_current_group(0, 0);
  start_orphan(&orphan, rota_group_executor(group));
  rota_group_release(group);
  by_task(&(struct call){.fn = succeed}); /* the one worker has moved on */
  finish_orphan(&orphan);
}

static void refused_done_may_outlive_its_tasks_executor(void **state UNUSED) {
  struct orphan orphan;
  rota_executor *executor = new_executor(run_work_at_once, NULL, NULL);
  start_orphan(&orphan, executor);
  rota_executor_release(executor);
  finish_orphan(&orphan);
}

static void set_errno(void *unused UNUSED) {
  errno = EIO;
}

static void set_errno_when_done(int result UNUSED, void *arg) {
  set_errno(arg);
}

static int set_errno_and_refuse(rota_work *work, void *arg) {
  set_errno(arg);
  return refuse_work(work, arg);
}

static void executors_callbacks_leave_the_callers_errno_alone(void **state UNUSED) {
  rota_executor *executor = new_executor(set_errno_and_refuse, set_errno, NULL);
  rota_promise *promise;
  rota_task *earlier = new_promise(&promise);
  rota_task *task = continue_task(earlier, must_not_continue, NULL,
                                  OPTIONS(.executor = executor, .done = set_errno_when_done));
  rota_executor_release(executor);
  errno = EDOM;
  keep_promise(promise, 0);
  CHECK_EQUAL(errno, EDOM);
  CHECK_EQUAL(await_task(task), REFUSAL);
  rota_task_release(earlier);
}

static void wait_for_own_task(int result UNUSED, void *task) {
  CHECK_EQUAL(rota_task_wait(*(rota_task **)task, ROTA_FOREVER, NULL), ROTA_EDEADLOCK);
}

static void done_of_a_refused_task_may_not_wait_for_it(void **state UNUSED) {
  rota_executor *executor = new_executor(refuse_work, NULL, NULL);
  rota_task *earlier = ended_task(0), *task = NULL;
  CHECK_OK(rota_task_then(&task, earlier, must_not_continue, (void *)&task,
                          OPTIONS(.executor = executor, .done = wait_for_own_task)));
  CHECK_EQUAL(await_task(task), REFUSAL);
  rota_task_release(earlier);
  rota_executor_release(executor);
}

static int wait_for_next(int result UNUSED, void *task) {
  return result_of(((rota_task **)task)[1]);
}

static void work_inside_submit_may_wait_for_work_that_is_yet_to_be_submitted(void **state UNUSED) {
  rota_executor *executor = new_executor(run_work_at_once, NULL, NULL);
  rota_promise *promise;
  rota_task *earlier = new_promise(&promise), *tasks[3];
  for (size_t i = 0; i < COUNT_OF(tasks); i++)
    tasks[i] = continue_task(earlier, i + 1 < COUNT_OF(tasks) ? wait_for_next : add_one,
                             (void *)&tasks[i], OPTIONS(.executor = executor));
  keep_promise(promise, 0);
  for (size_t i = 0; i < COUNT_OF(tasks); i++)
    CHECK_EQUAL(await_task(tasks[i]), 1);
  rota_task_release(earlier);
  rota_executor_release(executor);
}

struct relay {
  struct gate started, next_ran;
};

static int spin_until_next_has_run(void *arg) {
  struct relay *relay = arg;
  gate_open(&relay->started);
  gate_spin(&relay->next_ran);
  return 0;
}

/* The scope's task has the only slot, so its owner waits without looking in its own queue. */
static int wait_for_next_in_a_scope(int result UNUSED, void *arg) {
  struct relay *relay = arg;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, spin_until_next_has_run, relay);
  gate_wait(&relay->started);
  return rota_scope_wait(&scope);
}

static int open_gate_after(int result, void *gate) {
  gate_open(gate);
  return result;
}

static void scope_inside_submit_may_wait_for_work_that_is_yet_to_be_submitted(void **state UNUSED) {
  struct relay relay = {0};
  rota_executor *executor = new_executor(run_work_at_once, NULL, NULL);
  rota_promise *promise;
  rota_task *earlier = new_promise(&promise);
  rota_task_options options = {.executor = executor};
  rota_task *first = continue_task(earlier, wait_for_next_in_a_scope, &relay, &options);
  rota_task *next = continue_task(earlier, open_gate_after, &relay.next_ran, &options);
  keep_promise(promise, 0);
  CHECK_OK(await_task(first));
  CHECK_OK(await_task(next));
  rota_task_release(earlier);
  rota_executor_release(executor);
}

#define TEST_ON(test, label, ...) TEST_WITH(test, label, (&(struct occasion){__VA_ARGS__}))
#define TEST_AT_EACH_PLACE(test, label, ...)                                                       \
  TEST_ON(test, label "/submit", IN_SUBMIT, __VA_ARGS__),                                          \
      TEST_ON(test, label "/work", IN_WORK, __VA_ARGS__),                                          \
      TEST_ON(test, label "/destroy", IN_DESTROY, __VA_ARGS__),                                    \
      TEST_ON(test, label "/refusal", AFTER_REFUSAL, __VA_ARGS__)
#define TEST_ON_EACH_OCCASION(test)                                                                \
  TEST_AT_EACH_PLACE(test, "continuation", .is_outside = false),                                   \
      TEST_AT_EACH_PLACE(test, "outside", .is_outside = true),                                     \
      TEST_AT_EACH_PLACE(test, "done", .is_for_done = true)

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_ON_EACH_OCCASION(callback_may_start_a_task_and_wait_for_it),
      TEST_ON_EACH_OCCASION(promise_completed_in_a_callback_has_ended_at_once),
      TEST_ON_EACH_OCCASION(other_continuations_start_while_a_callback_blocks),
      TEST_ON_EACH_OCCASION(callback_may_wait_for_what_follows_from_the_same_end),
      TEST_WITH_WORKERS(close_wakes_a_receiver_while_an_agents_submit_blocks, 1),
      TEST_WITH_WORKERS(cancel_wakes_a_receiver_while_a_delayed_tasks_submit_blocks, 1),
      TEST(token_callback_may_wait_for_an_agent_that_the_token_stops),
      TEST(token_callback_may_wait_for_a_continuation_that_the_token_stops),
      TEST_WITH_WORKERS(refused_done_may_outlive_its_tasks_group, 1),
      TEST(refused_done_may_outlive_its_tasks_executor),
      TEST(executors_callbacks_leave_the_callers_errno_alone),
      TEST(done_of_a_refused_task_may_not_wait_for_it),
      TEST(work_inside_submit_may_wait_for_work_that_is_yet_to_be_submitted),
      TEST_WITH_WORKERS(scope_inside_submit_may_wait_for_work_that_is_yet_to_be_submitted, 1),
  };
  return RUN_TESTS(tests, argc, argv);
}
