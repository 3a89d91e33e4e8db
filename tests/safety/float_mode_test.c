/* The floating-point mode: whose mode work runs in, and that a change to it goes no further. */
#include "tests/safety/executors.h"
#include "tests/safety/modes.h"
#include "tests/safety/ways.h"

static const unsigned modes[] = {
    UPWARD,   FLUSHING,
#ifdef __x86_64__
    LONG_UP,  DOUBLE_UP,
#endif
    STANDARD,
};

static const rota_policy one_slot = {.max_concurrency = 1};
static const rota_policy two_slots = {.min_concurrency = 2, .max_concurrency = 2};

/* Parallel calls. */

struct sharing {
  unsigned mode;
  uint64_t start_ms;
  _Atomic(const char *) first_thread;
  atomic_bool is_shared;
};

/* Dawdles until a second thread has taken part. */
static int check_mode_and_share(void *arg) {
  static _Thread_local char this_thread;
  struct sharing *sharing = arg;
  const char *first = NULL;
  if (!sharing->is_shared) {
    if (!atomic_compare_exchange_strong(&sharing->first_thread, &first, &this_thread) &&
        first != &this_thread)
      sharing->is_shared = true;
    else
      poll_again(sharing->start_ms);
  }
  return check_mode(as_arg(sharing->mode));
}

static void share_in_each_mode(way_fn way, rota_executor *executor) {
  for (size_t i = 0; i < COUNT_OF(modes); i++) {
    struct sharing sharing = {.mode = modes[i], .start_ms = now_ms()};
    set_mode(modes[i]);
    while (!sharing.is_shared && CHECK(poll_again(sharing.start_ms))) {
      sharing.first_thread = NULL;
      way(&(struct call){check_mode_and_share, &sharing, executor, .items = 2000});
    }
    check_and_reset_mode(modes[i]);
  }
}

static void share_on_current(void *state) {
  share_in_each_mode(way_of(state), NULL);
}

static int share_as_task(void *state) {
  share_on_current(state);
  return 0;
}

static void every_thread_of_a_parallel_call_has_the_callers_mode(void **state) {
  with_scheduler(&two_slots, share_on_current, (void *)state);
  CHECK_OK(run_under_policy(&two_slots, share_as_task, (void *)state));
  rota_policy without_guests = two_slots;
  without_guests.stack_size = (size_t)1 << 20;
  with_scheduler(&without_guests, share_on_current, (void *)state);
}

static void share_on_a_limited_group(void *state) {
  rota_group *group = new_current_group(2, 0);
  share_in_each_mode(way_of(state), rota_group_executor(group));
  rota_group_release(group);
}

static void algorithm_on_a_limited_group_has_the_callers_mode(void **state) {
  with_scheduler(&two_slots, share_on_a_limited_group, (void *)state);
}

/* Otherwise a reduce would not give the same bits on any executor. */
static void algorithm_on_a_users_executor_has_the_callers_mode(void **state) {
  struct own_threads own;
  own_threads_start(&own, 2);
  share_in_each_mode(way_of(state), own.executor);
  own_threads_finish(&own);
}

struct late_thief {
  way_fn way;
  struct holder other_slot;
};

static int admit_thief_and_share(void *arg) {
  struct late_thief *late = arg;
  gate_open(&late->other_slot.released);
  share_in_each_mode(late->way, NULL);
  return 0;
}

static int share_inside_a_fork(void *state) {
  struct late_thief late = {.way = way_of(state)};
  hold(&late.other_slot, NULL);
  CHECK_OK(call_among_hidden_forks(admit_thief_and_share, &late));
  let_go(&late.other_slot);
  return 0;
}

static void call_inside_a_fork_has_its_own_callers_mode_and_not_the_forks(void **state) {
  CHECK_OK(run_under_policy(&two_slots, share_inside_a_fork, (void *)state));
}

static int add_reciprocals(size_t begin, size_t end, void *sum, void *unused UNUSED) {
  while (begin < end)
    *(double *)sum += 1.0 / (double)++begin;
  return 0;
}

static int add_sums(void *left, const void *right, void *unused UNUSED) {
  *(double *)left += *(const double *)right;
  return 0;
}

static double harmonic_sum(rota_scheduler *scheduler, unsigned mode) {
  static const rota_reducer sums = {sizeof(double), .fold = add_reciprocals, .combine = add_sums};
  rota_parallel_options options = {.executor = rota_scheduler_executor(scheduler)};
  double sum = 0;
  set_mode(mode);
  CHECK_OK(rota_parallel_reduce(0, 1000000, &sum, &sums, NULL, &options));
  check_and_reset_mode(mode);
  return sum;
}

static void reduce_gives_the_same_bits_in_any_rounding_mode(void **state UNUSED) {
  rota_scheduler *serial = new_scheduler(&one_slot), *wide = new_scheduler_with_slots(4);
  double nearest = harmonic_sum(wide, STANDARD), upward = harmonic_sum(serial, UPWARD);
  CHECK(upward > nearest);
  for (int run = 0; run < 10; run++) {
    CHECK(harmonic_sum(wide, UPWARD) == upward);
    CHECK(harmonic_sum(wide, STANDARD) == nearest);
  }
  finish_scheduler(serial);
  finish_scheduler(wide);
}

static int stray_and_spawn(void *scope) {
  check_mode_and_stray(as_arg(UPWARD));
  rota_scope_spawn(scope, check_mode_and_stray, as_arg(UPWARD));
  return 0;
}

static void scopes_tasks_each_start_in_the_mode_of_its_first_spawn(void **state UNUSED) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  set_mode(UPWARD);
  for (int i = 0; i < 1000; i++) {
    rota_scope_spawn(&scope, stray_and_spawn, &scope);
    set_mode(DOWNWARD);
  }
  CHECK_OK(rota_scope_wait(&scope));
  for (int i = 0; i < 1000; i++)
    rota_scope_spawn(&scope, check_mode_and_stray, as_arg(DOWNWARD));
  CHECK_OK(rota_scope_wait(&scope));
  check_and_reset_mode(DOWNWARD);
}

/* Changes. */

static int call_straying_code(void *state) {
  set_mode(UPWARD);
  way_of(state)(&(struct call){.fn = stray, .items = 100});
  check_and_reset_mode(UPWARD);
  by_task(&(struct call){.fn = check_mode, .arg = as_arg(STANDARD)});
  return 0;
}

static void change_reaches_neither_the_caller_nor_later_tasks(void **state) {
  CHECK_OK(run_under_policy(&one_slot, call_straying_code, (void *)state));
  call_straying_code((void *)state);
}

static int stray_and_meet(void *latch) {
  stray(NULL);
  return meet(latch);
}

static int check_standard_and_meet(void *latch) {
  check_mode(as_arg(STANDARD));
  return meet(latch);
}

/* The halves meet, and so do the tasks: each pair takes two threads. */
static void change_in_a_stolen_half_does_not_stay_with_the_thief(void **state UNUSED) {
  struct latch halves = {0}, tasks = {0};
  CHECK_OK(rota_invoke(meet, &halves, stray_and_meet, &halves));
  set_mode(STANDARD);
  rota_task *other = start_task(check_standard_and_meet, &tasks, NULL);
  CHECK_OK(await_task(start_task(check_standard_and_meet, &tasks, NULL)));
  CHECK_OK(await_task(other));
}

/* Tasks. */

/* Twice, since the second may find what the first has left. */
static void start_from_another_mode(way_fn way, rota_executor *executor, unsigned expected) {
  set_mode(DOWNWARD);
  for (int round = 0; round < 2; round++)
    way(&(struct call){check_mode_and_stray, as_arg(expected), executor, .items = 1});
  check_and_reset_mode(DOWNWARD);
}

static void task_starts_in_the_mode_of_its_schedulers_creator(void **state) {
  for (size_t i = 0; i < COUNT_OF(modes); i++) {
    set_mode(modes[i]);
    rota_scheduler *scheduler = new_scheduler(&one_slot);
    start_from_another_mode(way_of(state), rota_scheduler_executor(scheduler), modes[i]);
    finish_scheduler(scheduler);
  }
}

static void default_schedulers_task_starts_in_the_standard_mode(void **state) {
  CHECK_OK(rota_default_policy_set(&one_slot));
  start_from_another_mode(way_of(state), NULL, STANDARD);
}

static int join_from_another_mode(void *unused UNUSED) {
  start_from_another_mode(by_joined_task, NULL, UPWARD);
  return 0;
}

static void task_that_its_waiter_runs_starts_in_its_schedulers_mode(void **state UNUSED) {
  set_mode(UPWARD);
  CHECK_OK(run_under_policy(&one_slot, join_from_another_mode, NULL));
  check_and_reset_mode(UPWARD);
}

static void task_on_a_users_executor_has_that_threads_mode(void **state) {
  struct own_threads own;
  set_mode(UPWARD);
  own_threads_start(&own, 1);
  start_from_another_mode(way_of(state), own.executor, UPWARD);
  own_threads_finish(&own);
}

static int check_and_stray_after(int result UNUSED, void *mode) {
  return check_mode_and_stray(mode);
}

static void check_and_stray_when_done(int result UNUSED, void *mode) {
  check_mode_and_stray(mode);
}

static void change_reaches_neither_done_nor_a_continuation_on_the_same_thread(void **state UNUSED) {
  rota_executor *at_once = new_executor(run_work_at_once, NULL, NULL);
  rota_promise *promise;
  rota_task *task = new_promise(&promise);
  for (int i = 0; i < 3; i++) {
    rota_task *earlier = task;
    task =
        continue_task(earlier, check_and_stray_after, as_arg(STANDARD),
                      OPTIONS(.executor = i ? at_once : NULL, .done = check_and_stray_when_done));
    rota_task_release(earlier);
  }
  keep_promise(promise, 0);
  CHECK_OK(await_task(task));
  rota_executor_release(at_once);
}

static void post_check_and_stray(void *mode) {
  check_mode_and_stray(mode);
}

static void each_post_has_the_mode_of_the_loops_thread(void **state UNUSED) {
  uv_loop_t loop;
  rota_loop *binding = NULL;
  CHECK_OK(uv_loop_init(&loop));
  CHECK_OK(rota_loop_open(&binding, &loop));
  for (int i = 0; i < 3; i++)
    CHECK_OK(rota_loop_post(binding, post_check_and_stray, as_arg(UPWARD)));
  rota_loop_release(binding);
  set_mode(UPWARD);
  CHECK_OK(uv_run(&loop, UV_RUN_DEFAULT));
  check_and_reset_mode(UPWARD);
  CHECK_OK(uv_loop_close(&loop));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_BY(every_thread_of_a_parallel_call_has_the_callers_mode, second_half),
      TEST_BY(every_thread_of_a_parallel_call_has_the_callers_mode, scope),
      TEST_BY_EACH_ALGORITHM(every_thread_of_a_parallel_call_has_the_callers_mode),
      TEST_BY_EACH_ALGORITHM(algorithm_on_a_limited_group_has_the_callers_mode),
      TEST_BY_EACH_ALGORITHM(algorithm_on_a_users_executor_has_the_callers_mode),
      TEST_BY(call_inside_a_fork_has_its_own_callers_mode_and_not_the_forks, scope),
      TEST_BY_EACH_ALGORITHM(call_inside_a_fork_has_its_own_callers_mode_and_not_the_forks),
      TEST(reduce_gives_the_same_bits_in_any_rounding_mode),
      TEST_FROM_EACH_CALLER(scopes_tasks_each_start_in_the_mode_of_its_first_spawn, 1),
      TEST_FROM_EACH_CALLER(scopes_tasks_each_start_in_the_mode_of_its_first_spawn, 4),
      TEST_BY(change_reaches_neither_the_caller_nor_later_tasks, scope),
      TEST_BY(change_reaches_neither_the_caller_nor_later_tasks, joined_task),
      TEST_BY_EACH_ALGORITHM(change_reaches_neither_the_caller_nor_later_tasks),
      TEST_BY_EACH_CALLBACK(change_reaches_neither_the_caller_nor_later_tasks),
      TEST_WITH_WORKERS(change_in_a_stolen_half_does_not_stay_with_the_thief, 2),
      TEST_BY_EACH_QUEUED_WAY(task_starts_in_the_mode_of_its_schedulers_creator),
      TEST_BY(task_starts_in_the_mode_of_its_schedulers_creator, long_running_task),
      TEST_BY(default_schedulers_task_starts_in_the_standard_mode, task),
      TEST_BY(default_schedulers_task_starts_in_the_standard_mode, long_running_task),
      TEST_BY(default_schedulers_task_starts_in_the_standard_mode, deadline),
      TEST(task_that_its_waiter_runs_starts_in_its_schedulers_mode),
      TEST_BY_EACH_QUEUED_WAY(task_on_a_users_executor_has_that_threads_mode),
      TEST(change_reaches_neither_done_nor_a_continuation_on_the_same_thread),
      TEST(each_post_has_the_mode_of_the_loops_thread),
  };
  return RUN_TESTS(tests, argc, argv);
}
