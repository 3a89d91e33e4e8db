/* Where a task is queued, in what order tasks start, and what a waiter runs inline. */
#include "tests/task/tasks.h"

static char *const words[] = {"a", "b", "c"};
enum { WORDS = COUNT_OF(words) };

static void start_words(rota_task **tasks, const rota_task_options *options) {
  for (size_t i = 0; i < WORDS; i++)
    tasks[i] = start_task(log_word, words[i], options);
}

static void await_words(rota_task **tasks) {
  CHECK_OK(await_task(when_all(tasks, WORDS)));
  for (size_t i = 0; i < WORDS; i++)
    rota_task_release(tasks[i]);
}

static void run_words(const rota_task_options *options) {
  rota_task *tasks[WORDS];
  start_words(tasks, options);
  await_words(tasks);
}

static void fair_tasks_and_those_of_a_group_start_oldest_first(void **state) {
  (void)state;
  run_words(OPTIONS(.flags = ROTA_TASK_FAIR));
  CHECK_LOG("a b c");
  rota_group *group = new_current_group(0, 0);
  run_words(OPTIONS(.executor = rota_group_executor(group)));
  CHECK_LOG("a b c");
  rota_group_release(group);
}

static void tasks_from_outside_the_scheduler_start_oldest_first(void **state) {
  (void)state;
  struct holder holder;
  rota_task *tasks[WORDS];
  hold(&holder, NULL);
  start_words(tasks, NULL);
  let_go(&holder);
  await_words(tasks);
  CHECK_LOG("a b c");
}

static int start_words_and_return(void *tasks) {
  start_words(tasks, NULL);
  return 0;
}

static void worker_takes_its_newest_task_first(void **state) {
  (void)state;
  rota_task *tasks[WORDS];
  CHECK_OK(await_task(start_task(start_words_and_return, tasks, NULL)));
  await_words(tasks);
  CHECK_LOG("c b a");
}

static int start_fair_then_local(void *tasks) {
  rota_task **out = tasks;
  out[0] = start_task(log_word, "fair", OPTIONS(.flags = ROTA_TASK_FAIR));
  rota_executor *own = rota_scheduler_executor(rota_current_get());
  out[1] = start_task(log_word, "local", OPTIONS(.executor = own));
  return 0;
}

static void check_local_before_fair(rota_task **tasks) {
  CHECK_OK(await_task(tasks[0]));
  CHECK_OK(await_task(tasks[1]));
  CHECK_LOG("local fair");
}

static void local_queue_comes_before_the_groups(void **state) {
  (void)state;
  rota_task *tasks[2];
  CHECK_OK(await_task(start_task(start_fair_then_local, tasks, NULL)));
  check_local_before_fair(tasks);
}

static void slot_handed_over_serves_the_waiters_local_queue_first(void **state) {
  (void)state;
  rota_task *tasks[2];
  start_fair_then_local(tasks);
  check_local_before_fair(tasks);
}

/* The holder keeps the thief away until all are queued, and the owner keeps its slot. */
static void thief_takes_the_groups_first_and_then_the_oldest_local_task(void **state) {
  (void)state;
  struct holder holder;
  struct latch finished = {0};
  rota_task *tasks[WORDS];
  hold(&holder, NULL);
  start_words(tasks, NULL);
  launch_task(arrive, &finished, NULL);
  launch_task(log_word, "fair", OPTIONS(.flags = ROTA_TASK_FAIR));
  gate_open(&holder.released);
  latch_spin(&finished, 1);
  let_go(&holder);
  await_words(tasks);
  CHECK_LOG("fair a b c");
}

static void untimed_wait_runs_the_awaited_task_inline_and_no_other(void **state) {
  (void)state;
  rota_task *tasks[WORDS];
  start_words(tasks, NULL);
  CHECK_OK(join_task(tasks[1]));
  CHECK_LOG("b");
  CHECK_OK(join_task(tasks[0]));
  CHECK_LOG("a");
  CHECK_OK(join_task(tasks[2]));
  CHECK_LOG("c");

  int64_t stack;
  CHECK_OK(join_task(start_task(note_stack, &stack, NULL)));
  CHECK(stack == this_stack());
}

static void timed_wait_runs_nothing_inline(void **state) {
  (void)state;
  int64_t stack;
  rota_task *task = start_task(note_stack, &stack, NULL);
  CHECK(!has_ended(task));
  CHECK_OK(await_task(task));
  CHECK(stack != this_stack());
}

static void task_in_a_fifo_is_never_run_inline(void **state) {
  (void)state;
  int64_t stack;
  CHECK_OK(join_task(start_task(note_stack, &stack, OPTIONS(.flags = ROTA_TASK_FAIR))));
  CHECK(stack != this_stack());
}

static int check_fresh_start(void *scheduler) {
  CHECK(rota_current_get() == scheduler);
  CHECK_EQUAL(rota_current_detach(), ROTA_EDETACH);
  CHECK_EQUAL(rota_oversubscribe_end(), ROTA_EUNBALANCED);
  return 0;
}

static void inlined_task_does_not_see_what_its_waiter_attached(void **state) {
  struct fixture *fixture = *state;
  rota_task *task = start_task(check_fresh_start, fixture->scheduler, NULL);
  CHECK_OK(rota_current_create(NULL));
  int64_t attached = rota_current_id();
  CHECK_OK(join_task(task));
  CHECK_EQUAL(rota_current_id(), attached);
  CHECK_OK(rota_current_detach());
}

static int fibonacci(void *arg) {
  size_t n = as_number(arg);
  if (n < 2)
    return (int)n;
  rota_task *first = start_task(fibonacci, as_arg(n - 1), NULL);
  rota_task *second = start_task(fibonacci, as_arg(n - 2), NULL);
  int sum = join_task(first);
  return sum + join_task(second);
}

static void tree_of_tasks_that_wait_for_their_children_finishes(void **state) {
  (void)state;
  CHECK_EQUAL(fibonacci(as_arg(18)), 2584);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_FROM_EACH_CALLER(fair_tasks_and_those_of_a_group_start_oldest_first, 1),
      TEST_WITH_WORKERS(tasks_from_outside_the_scheduler_start_oldest_first, 1),
      TEST_IN_FOREIGN_TASK(tasks_from_outside_the_scheduler_start_oldest_first, 1),
      TEST_WITH_WORKERS(worker_takes_its_newest_task_first, 1),
      TEST_WITH_WORKERS(local_queue_comes_before_the_groups, 1),
      TEST_IN_TASK(slot_handed_over_serves_the_waiters_local_queue_first, 1),
      TEST_IN_TASK(thief_takes_the_groups_first_and_then_the_oldest_local_task, 2),
      TEST_IN_TASK(untimed_wait_runs_the_awaited_task_inline_and_no_other, 1),
      TEST_IN_TASK(timed_wait_runs_nothing_inline, 1),
      TEST_FROM_EACH_CALLER(task_in_a_fifo_is_never_run_inline, 1),
      TEST_IN_TASK(inlined_task_does_not_see_what_its_waiter_attached, 1),
      TEST_EVERYWHERE(tree_of_tasks_that_wait_for_their_children_finishes),
  };
  return RUN_TESTS(tests, argc, argv);
}
