/* Tasks with handles on groups that are bounded, limited or serial, and waits that cannot end. */
#include "tests/task/tasks.h"

/* A serial group whose turn is held, and whose queue of one is full. */
struct full_group {
  rota_group *group;
  rota_executor *executor;
  struct holder holder;
};

static void fill_group(struct full_group *full) {
  full->group = new_current_group(1, 1);
  full->executor = rota_group_executor(full->group);
  hold(&full->holder, full->executor);
  launch_task(return_arg, NULL, OPTIONS(.executor = full->executor));
}

static void drain_group(struct full_group *full) {
  let_go(&full->holder);
  rota_group_release(full->group);
}

static void full_group_refuses_a_task_and_done_is_not_called(void **state) {
  (void)state;
  struct full_group full;
  struct probe probe = {0};
  fill_group(&full);
  rota_task_options options = {.executor = full.executor, .done = probe_done};
  CHECK_EQUAL(rota_task_start(NULL, probe_run, &probe, &options), ROTA_EFULL);
  options.room_timeout_ms = 10;
  uint64_t start = now_ms();
  rota_task *task;
  CHECK_EQUAL(rota_task_start(&task, probe_run, &probe, &options), ROTA_EFULL);
  CHECK(now_ms() - start >= 10);
  gate_open(&full.holder.released);
  options.room_timeout_ms = patience_ms();
  CHECK_EQUAL(await_task(start_task(probe_run, &probe, &options)), FAILURE);
  check_probe(&probe, true);
  drain_group(&full);
}

static void submitter_that_waits_for_room_gets_every_task_in(void **state) {
  (void)state;
  struct latch runs = {0};
  rota_group *group = new_current_group(0, 2);
  rota_task_options options = {.executor = rota_group_executor(group),
                               .room_timeout_ms = patience_ms()};
  for (int i = 0; i < 300; i++)
    launch_task(arrive, &runs, &options);
  await_arrivals(&runs, 300);
  rota_group_release(group);
}

static void accepted_continuation_done_and_delayed_task_get_into_a_full_group(void **state) {
  (void)state;
  rota_group *group = new_current_group(1, 1);
  rota_task_options on_group = {.executor = rota_group_executor(group)};
  struct holder holder;
  hold(&holder, on_group.executor);

  rota_promise *promise;
  rota_task *first = new_promise(&promise);
  rota_task *next = continue_task(first, add_one, NULL, &on_group);
  rota_task_options replying = {.done = log_done, .done_executor = on_group.executor};
  rota_task *replied = continue_task(first, add_one, NULL, &replying);
  on_group.delay_ms = 1;
  rota_task *delayed = continue_task(first, add_one, NULL, &on_group);
  CHECK_OK(rota_group_schedule(group, do_nothing, NULL));
  keep_promise(promise, 0);
  rota_group_counters stats;
  CHECK_EVENTUALLY(rota_group_stats(group, &stats) == 0 && stats.queued == 4);
  CHECK_EQUAL(rota_group_schedule(group, do_nothing, NULL), ROTA_EFULL);

  let_go(&holder);
  CHECK_EQUAL(await_task(next) + await_task(replied) + await_task(delayed), 3);
  on_group = (rota_task_options){.executor = on_group.executor, .room_timeout_ms = patience_ms()};
  CHECK_OK(await_task(start_task(return_arg, NULL, &on_group)));
  CHECK_LOG("done");
  rota_task_release(first);
  rota_group_release(group);
}

static int overfill_local_queue(void *runs) {
  for (int i = 0; i < 100; i++)
    launch_task(arrive, runs, NULL);
  launch_task(arrive, runs, OPTIONS(.flags = ROTA_TASK_FAIR));
  return rota_task_start(NULL, must_not_run, NULL, OPTIONS(.flags = ROTA_TASK_FAIR));
}

static void bound_of_the_default_group_does_not_apply_to_local_queues(void **state) {
  (void)state;
  struct latch runs = {0};
  rota_policy policy = {.max_concurrency = 1, .max_queued = 1};
  CHECK_EQUAL(run_under_policy(&policy, overfill_local_queue, &runs), ROTA_EFULL);
  CHECK_EQUAL(latch_count(&runs), 101);
}

static struct meter inside;

static int nap_inside(void *unused) {
  (void)unused;
  meter_enter(&inside);
  rota_sleep(1);
  meter_leave(&inside);
  return 0;
}

static void limit_counts_tasks_that_are_waiting(void **state) {
  (void)state;
  inside.peak = 0;
  rota_group *group = new_current_group(3, 0);
  rota_task *tasks[30];
  for (size_t i = 0; i < COUNT_OF(tasks); i++)
    tasks[i] = start_task(nap_inside, NULL, OPTIONS(.executor = rota_group_executor(group)));
  for (size_t i = 0; i < COUNT_OF(tasks); i++)
    CHECK_OK(join_task(tasks[i]));
  CHECK(inside.peak >= 1 && inside.peak <= 3);
  rota_group_release(group);
}

enum { SERIAL_TASKS = 1000 };
static size_t turns_ended; /* protected by the serial group alone */

static int check_turn(void *turn) {
  CHECK_EQUAL(turns_ended, as_number(turn));
  return 0;
}

static void end_turn(int result, void *turn) {
  CHECK_EQUAL(result, as_number(turn) % 3 == 0 ? ROTA_ECANCELED : 0);
  CHECK_EQUAL(turns_ended++, as_number(turn));
}

static void serial_group_ends_each_task_in_turn_canceled_ones_included(void **state) {
  (void)state;
  turns_ended = 0;
  rota_group *group = new_current_group(1, 0);
  rota_task_options options = {.executor = rota_group_executor(group), .done = end_turn};
  struct holder holder;
  hold(&holder, options.executor);
  static rota_task *tasks[SERIAL_TASKS];
  for (size_t turn = 0; turn < SERIAL_TASKS; turn++) {
    tasks[turn] = start_task(check_turn, as_arg(turn), &options);
    if (turn % 3 == 0)
      CHECK_OK(rota_task_cancel(tasks[turn]));
  }
  CHECK(!has_ended(tasks[0]));
  let_go(&holder);
  for (size_t turn = SERIAL_TASKS; turn-- > 0;)
    await_task(tasks[turn]);
  CHECK_EQUAL(turns_ended, SERIAL_TASKS);
  rota_group_release(group);
}

static size_t replies; /* protected by the second serial group alone */

static void take_reply(int result, void *turn) {
  CHECK_EQUAL(result, as_number(turn));
  CHECK_EQUAL(replies++ / 2, as_number(turn));
}

static int continue_reply(int result, void *turn) {
  take_reply(result, turn);
  return 0;
}

static void serial_group_submits_done_and_continuations_before_its_next_task(void **state) {
  (void)state;
  replies = 0;
  rota_group *work = new_current_group(1, 0), *reply = new_current_group(1, 0);
  rota_task_options on_reply = {.executor = rota_group_executor(reply)};
  rota_task_options on_work = {.executor = rota_group_executor(work),
                               .done = take_reply,
                               .done_executor = on_reply.executor};
  struct holder holder;
  hold(&holder, on_work.executor);
  for (size_t turn = 0; turn < SERIAL_TASKS; turn++) {
    rota_task *task = start_task(return_arg, as_arg(turn), &on_work);
    CHECK_OK(rota_task_then(NULL, task, continue_reply, as_arg(turn), &on_reply));
    rota_task_release(task);
  }
  let_go(&holder);
  CHECK_OK(await_task(start_task(return_arg, NULL, OPTIONS(.executor = on_work.executor))));
  CHECK_OK(await_task(start_task(return_arg, NULL, &on_reply)));
  CHECK_EQUAL(replies, 2 * SERIAL_TASKS);
  rota_group_release(work);
  rota_group_release(reply);
}

static int wait_for_ever(void *handle) {
  return rota_task_wait(*(rota_task **)handle, ROTA_FOREVER, NULL);
}

static int wait_for_self(void *handle) {
  CHECK_EQUAL(rota_task_wait(*(rota_task **)handle, 1, NULL), ROTA_ETIMEDOUT);
  CHECK_EQUAL(rota_invoke(return_arg, NULL, wait_for_ever, handle), ROTA_EDEADLOCK);
  return wait_for_ever(handle);
}

static void task_that_waits_for_itself_is_told_so(void **state) {
  (void)state;
  static const unsigned flags[] = {0, ROTA_TASK_FAIR, ROTA_TASK_LONG_RUNNING};
  for (size_t i = 0; i < COUNT_OF(flags); i++) {
    rota_task *task = NULL;
    CHECK_OK(rota_task_start(&task, wait_for_self, &task, OPTIONS(.flags = flags[i])));
    CHECK_EQUAL(join_task(task), ROTA_EDEADLOCK);
  }
}

static void wait_for_own_task_in_done(int result, void *handle) {
  (void)result;
  CHECK_EQUAL(wait_for_ever(handle), ROTA_EDEADLOCK);
}

static void done_that_waits_for_its_own_task_is_told_so(void **state) {
  (void)state;
  rota_task *task = NULL;
  CHECK_OK(rota_task_start(&task, return_arg, &task, OPTIONS(.done = wait_for_own_task_in_done)));
  await_task(task);
}

static int wait_for_later_task(void *later) {
  rota_task_options own = {.executor = rota_group_executor(rota_context_group())};
  *(rota_task **)later = start_task(return_arg, as_arg(FAILURE), &own);
  return wait_for_ever(later);
}

static void wait_for_a_later_task_of_the_own_group_is_refused_only_if_it_is_serial(void **state) {
  (void)state;
  for (unsigned limit = 0; limit <= 2; limit++) {
    rota_group *group = new_current_group(limit, 0);
    rota_task *later = NULL;
    rota_task_options on_group = {.executor = rota_group_executor(group)};
    CHECK_EQUAL(await_task(start_task(wait_for_later_task, &later, &on_group)),
                limit == 1 ? ROTA_EDEADLOCK : 0);
    CHECK_EQUAL(await_task(later), FAILURE);
    rota_group_release(group);
  }
}

static int attach_delayed_child(void *unused) {
  return rota_task_start(NULL, return_arg, unused,
                         OPTIONS(.flags = ROTA_TASK_ATTACHED, .delay_ms = 10));
}

/* The earlier task has had its turn, and is only waiting for its child. */
static void wait_for_an_earlier_task_of_the_own_serial_group_is_fine(void **state) {
  (void)state;
  rota_group *group = new_current_group(1, 0);
  rota_task_options on_group = {.executor = rota_group_executor(group)};
  rota_task *earlier = start_task(attach_delayed_child, NULL, &on_group);
  CHECK_OK(await_task(start_task(wait_for_ever, &earlier, &on_group)));
  CHECK_OK(await_task(earlier));
  rota_group_release(group);
}

static int overfill_own_group(void *unused) {
  rota_task_options own = {.executor = rota_group_executor(rota_context_group()),
                           .room_timeout_ms = ROTA_FOREVER};
  launch_task(return_arg, unused, &own);
  return rota_task_start(NULL, must_not_run, unused, &own);
}

static void wait_for_room_in_the_own_serial_group_is_refused(void **state) {
  (void)state;
  rota_group *group = new_current_group(1, 1);
  rota_task_options on_group = {.executor = rota_group_executor(group)};
  CHECK_EQUAL(await_task(start_task(overfill_own_group, NULL, &on_group)), ROTA_EDEADLOCK);
  rota_group_release(group);
}

static int attach_child_that_waits_for_its_parent(void *parent) {
  return rota_task_start(NULL, wait_for_ever, parent, OPTIONS(.flags = ROTA_TASK_ATTACHED));
}

static void attached_child_that_waits_for_its_parent_is_told_so(void **state) {
  (void)state;
  rota_task *parent = NULL;
  CHECK_OK(rota_task_start(&parent, attach_child_that_waits_for_its_parent, &parent, NULL));
  CHECK_EQUAL(await_task(parent), ROTA_EDEADLOCK);
}

static int await_a_refusal(void *executor) {
  rota_event *room = rota_executor_room_event(executor);
  CHECK_EVENTUALLY(rota_event_wait(room, 0) == ROTA_ETIMEDOUT);
  return 0;
}

static void submitter_gets_one_free_place_though_the_queue_drains_no_further(void **state) {
  (void)state;
  enum { BOUND = 16 };
  rota_group *group = new_current_group(1, BOUND);
  rota_task_options options = {.executor = rota_group_executor(group),
                               .room_timeout_ms = ROTA_FOREVER};
  struct gate submitted = {0};
  launch_task(await_a_refusal, options.executor, &options);
  CHECK_EVENTUALLY(stats_of(rota_current_get()).queued == 0);
  for (int i = 0; i < BOUND; i++)
    launch_task(pass_gate, &submitted, &options);
  rota_task *last = start_task(return_arg, NULL, &options);
  gate_open(&submitted);
  CHECK_OK(await_task(last));
  rota_group_release(group);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_FROM_EACH_CALLER(full_group_refuses_a_task_and_done_is_not_called, 2),
      TEST_EVERYWHERE(submitter_that_waits_for_room_gets_every_task_in),
      TEST_WITH_WORKERS(accepted_continuation_done_and_delayed_task_get_into_a_full_group, 2),
      TEST(bound_of_the_default_group_does_not_apply_to_local_queues),
      TEST_AT_EACH_SIZE(limit_counts_tasks_that_are_waiting),
      TEST_WITH_WORKERS(serial_group_ends_each_task_in_turn_canceled_ones_included, 2),
      TEST_WITH_WORKERS(serial_group_ends_each_task_in_turn_canceled_ones_included, 4),
      TEST_WITH_WORKERS(serial_group_ends_each_task_in_turn_canceled_ones_included, 64),
      TEST_WITH_WORKERS(serial_group_submits_done_and_continuations_before_its_next_task, 2),
      TEST_WITH_WORKERS(serial_group_submits_done_and_continuations_before_its_next_task, 4),
      TEST_WITH_WORKERS(serial_group_submits_done_and_continuations_before_its_next_task, 64),
      TEST_EVERYWHERE(task_that_waits_for_itself_is_told_so),
      TEST_WITH_WORKERS(done_that_waits_for_its_own_task_is_told_so, 1),
      TEST_WITH_WORKERS(wait_for_a_later_task_of_the_own_group_is_refused_only_if_it_is_serial, 1),
      TEST_WITH_WORKERS(wait_for_a_later_task_of_the_own_group_is_refused_only_if_it_is_serial, 4),
      TEST_WITH_WORKERS(wait_for_an_earlier_task_of_the_own_serial_group_is_fine, 1),
      TEST_WITH_WORKERS(wait_for_an_earlier_task_of_the_own_serial_group_is_fine, 4),
      TEST_WITH_WORKERS(wait_for_room_in_the_own_serial_group_is_refused, 2),
      TEST_WITH_WORKERS(attached_child_that_waits_for_its_parent_is_told_so, 2),
      TEST_AT_EACH_SIZE(submitter_gets_one_free_place_though_the_queue_drains_no_further),
  };
  return RUN_TESTS(tests, argc, argv);
}
