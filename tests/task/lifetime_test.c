/* What keeps a scheduler running, what outlives it, and what a task leaves behind. */
#include "tests/task/tasks.h"

static rota_task_options on(rota_scheduler *scheduler) {
  return (rota_task_options){.executor = rota_scheduler_executor(scheduler)};
}

/* Drops the last reference, checks that the scheduler goes on, and returns its shutdown event. */
static rota_event *release_busy_scheduler(rota_scheduler *scheduler) {
  rota_event *ended = new_event();
  CHECK_OK(rota_scheduler_register_shutdown_event(scheduler, ended));
  CHECK_EQUAL(rota_scheduler_release(scheduler), 0);
  CHECK_EQUAL(rota_event_wait(ended, 20), ROTA_ETIMEDOUT);
  return ended;
}

static void await_end(rota_event *ended) {
  CHECK_OK(rota_event_wait(ended, patience_ms()));
  rota_event_release(ended);
}

static void handle_outlives_its_scheduler_and_the_runtime(void **state) {
  (void)state;
  rota_scheduler *scheduler = new_scheduler(NULL);
  rota_task_options options = on(scheduler);
  rota_task *task = start_task(return_arg, as_arg(FAILURE), &options);
  finish_scheduler(scheduler);
  CHECK(has_ended(task));
  CHECK_OK(rota_shutdown(patience_ms()));
  CHECK_EQUAL(rota_task_cancel(task), ROTA_EBUSY);
  CHECK_EQUAL(await_task(when_all(&task, 1)), FAILURE);
  CHECK_EQUAL(await_task(continue_task(task, add_one, NULL, NULL)), FAILURE + 1);
  CHECK_EQUAL(join_task(task), FAILURE);
}

static void ended_scheduler_refuses_every_kind_of_task(void **state) {
  (void)state;
  rota_scheduler *scheduler = new_scheduler(NULL);
  rota_group *group = new_group(scheduler, NULL);
  rota_executor *executors[] = {rota_scheduler_executor(scheduler), rota_group_executor(group)};
  finish_scheduler(scheduler);
  struct probe probe = {0};
  rota_promise *promise;
  rota_task *pending = new_promise(&promise);
  rota_task_options kinds[] = {{.executor = executors[0]},
                               {.executor = executors[1]},
                               {.executor = executors[1], .delay_ms = 1},
                               {.executor = executors[0], .flags = ROTA_TASK_LONG_RUNNING},
                               {.done_executor = executors[1]}};
  for (size_t i = 0; i < COUNT_OF(kinds); i++) {
    kinds[i].done = probe_done;
    CHECK_EQUAL(rota_task_start(NULL, must_not_run, &probe, &kinds[i]), ROTA_ECLOSED);
    CHECK_EQUAL(rota_task_then(NULL, pending, must_not_continue, &probe, &kinds[i]), ROTA_ECLOSED);
    CHECK_EQUAL(rota_task_every(NULL, 1, must_not_run, &probe, &kinds[i]), ROTA_ECLOSED);
  }
  keep_promise(promise, 0);
  rota_task_release(pending);
  rota_group_release(group);
  CHECK_OK(rota_shutdown(patience_ms()));
  CHECK_EQUAL(latch_count(&probe.dones), 0);
}

static void delayed_task_runs_before_its_scheduler_ends(void **state) {
  (void)state;
  struct latch runs = {0};
  rota_scheduler *scheduler = new_scheduler(NULL);
  rota_task_options options = on(scheduler);
  options.delay_ms = 20;
  launch_task(arrive, &runs, &options);
  finish_scheduler(scheduler);
  CHECK_EQUAL(latch_count(&runs), 1);
}

static void delayed_or_periodic_task_keeps_its_scheduler_until_canceled(void **state) {
  (void)state;
  for (int periodic = 0; periodic <= 1; periodic++) {
    rota_scheduler *scheduler = new_scheduler(NULL);
    rota_task_options options = on(scheduler);
    options.delay_ms = periodic ? 0 : HOUR_MS;
    rota_task *task = NULL;
    CHECK_OK(periodic ? rota_task_every(&task, 1, return_arg, NULL, &options)
                      : rota_task_start(&task, must_not_run, NULL, &options));
    rota_event *ended = release_busy_scheduler(scheduler);
    CHECK_OK(rota_task_cancel(task));
    await_end(ended);
    CHECK(has_ended(task));
    CHECK_EQUAL(await_task(task), ROTA_ECANCELED);
  }
}

static void continuation_keeps_its_scheduler_and_its_released_group(void **state) {
  (void)state;
  rota_scheduler *scheduler = new_scheduler(NULL);
  rota_group *group = new_group(scheduler, NULL);
  rota_promise *promise;
  rota_task *first = new_promise(&promise);
  rota_task *next =
      continue_task(first, add_one, NULL, OPTIONS(.executor = rota_group_executor(group)));
  rota_group_release(group);
  rota_event *ended = release_busy_scheduler(scheduler);
  keep_promise(promise, FAILURE);
  await_end(ended);
  CHECK(has_ended(next));
  CHECK_EQUAL(await_task(next), FAILURE + 1);
  rota_task_release(first);
}

static void done_keeps_the_scheduler_that_it_is_bound_for(void **state) {
  (void)state;
  struct gate gate = {0};
  rota_scheduler *scheduler = new_scheduler(NULL);
  launch_task(pass_gate, &gate,
              OPTIONS(.done = log_done, .done_executor = rota_scheduler_executor(scheduler)));
  rota_event *ended = release_busy_scheduler(scheduler);
  gate_open(&gate);
  await_end(ended);
  CHECK_LOG("done");
}

static int start_more_after_gate(void *gate) {
  wait_at_gate(gate);
  return rota_task_start(NULL, log_word, "more", NULL);
}

static void long_running_task_keeps_its_scheduler_open_for_more_work(void **state) {
  (void)state;
  struct gate gate = {0};
  rota_scheduler *scheduler = new_scheduler(NULL);
  rota_task_options options = on(scheduler);
  options.flags = ROTA_TASK_LONG_RUNNING;
  rota_task *task = start_task(start_more_after_gate, &gate, &options);
  rota_event *ended = release_busy_scheduler(scheduler);
  gate_open(&gate);
  await_end(ended);
  CHECK_LOG("more");
  CHECK_OK(await_task(task));
}

static int attach_child_elsewhere(void *gate) {
  CHECK_OK(rota_current_create(NULL));
  launch_task(pass_gate, gate, OPTIONS(.flags = ROTA_TASK_ATTACHED));
  return rota_current_detach();
}

static void log_where_done(int result, void *unused) {
  CHECK_OK(rota_current_schedule(do_nothing, unused));
  log_done(result, unused);
}

static void parent_with_a_child_elsewhere_is_done_before_its_scheduler_ends(void **state) {
  (void)state;
  struct gate gate = {0};
  rota_scheduler *scheduler = new_scheduler(NULL);
  rota_task_options options = on(scheduler);
  options.done = log_where_done;
  launch_task(attach_child_elsewhere, &gate, &options);
  rota_event *ended = release_busy_scheduler(scheduler);
  gate_open(&gate);
  await_end(ended);
  CHECK_LOG("done");
}

static int leave_scheduler_attached(void *scheduler) {
  return rota_scheduler_attach(scheduler);
}

static void attachment_that_a_task_leaves_is_undone_and_reported(void **state) {
  (void)state;
  rota_scheduler *own = rota_current_get(), *other = NULL;
  CHECK_OK(rota_scheduler_create(&other, NULL));
  static const unsigned flags[] = {0, ROTA_TASK_FAIR, ROTA_TASK_LONG_RUNNING};
  for (size_t i = 0; i < COUNT_OF(flags); i++) {
    CHECK_OK(join_task(start_task(leave_scheduler_attached, other, OPTIONS(.flags = flags[i]))));
    CHECK_EVENTUALLY(reports_take(ROTA_EUNBALANCED, ""));
    CHECK(rota_current_get() == own);
  }
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, leave_scheduler_attached, other);
  CHECK_OK(rota_scope_wait(&scope));
  CHECK_EVENTUALLY(reports_take(ROTA_EUNBALANCED, ""));
  CHECK(rota_current_get() == own);
  CHECK(rota_scheduler_release(other) >= 0);
}

static int leave_oversubscription(void *unused) {
  (void)unused;
  CHECK_EQUAL(rota_oversubscribe_end(), ROTA_EUNBALANCED);
  return rota_oversubscribe_begin();
}

static void oversubscription_ends_with_the_task(void **state) {
  struct fixture *fixture = *state;
  for (int round = 0; round < 3; round++)
    CHECK_OK(join_task(start_task(leave_oversubscription, NULL, NULL)));
  CHECK_EVENTUALLY(stats_of(fixture->scheduler).slots == 1);
}

/* If an earlier permit were still there, giving another would be refused. */
static int leave_permit(void *unused) {
  (void)unused;
  uv_thread_t giver;
  CHECK_OK(uv_thread_create(&giver, unblock_context, rota_context_current()));
  return uv_thread_join(&giver);
}

static void unused_permit_ends_with_the_task(void **state) {
  (void)state;
  for (int round = 0; round < 3; round++)
    CHECK_OK(join_task(start_task(leave_permit, NULL, NULL)));
}

static void inlined_task_leaves_its_waiters_permit_and_oversubscription_alone(void **state) {
  (void)state;
  CHECK_OK(leave_permit(NULL));
  CHECK_OK(join_task(start_task(leave_permit, NULL, NULL)));
  CHECK_OK(rota_context_block());
  CHECK_OK(rota_oversubscribe_begin());
  CHECK_OK(join_task(start_task(leave_oversubscription, NULL, NULL)));
  CHECK_OK(rota_oversubscribe_end());
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(handle_outlives_its_scheduler_and_the_runtime),
      TEST(ended_scheduler_refuses_every_kind_of_task),
      TEST(delayed_task_runs_before_its_scheduler_ends),
      TEST(delayed_or_periodic_task_keeps_its_scheduler_until_canceled),
      TEST(continuation_keeps_its_scheduler_and_its_released_group),
      TEST(done_keeps_the_scheduler_that_it_is_bound_for),
      TEST(long_running_task_keeps_its_scheduler_open_for_more_work),
      TEST(parent_with_a_child_elsewhere_is_done_before_its_scheduler_ends),
      TEST_FROM_EACH_CALLER(attachment_that_a_task_leaves_is_undone_and_reported, 1),
      TEST_FROM_EACH_CALLER(oversubscription_ends_with_the_task, 1),
      TEST_WITH_WORKERS(unused_permit_ends_with_the_task, 1),
      TEST_IN_TASK(unused_permit_ends_with_the_task, 1),
      TEST_IN_TASK(inlined_task_leaves_its_waiters_permit_and_oversubscription_alone, 1),
  };
  return RUN_TESTS(tests, argc, argv);
}
