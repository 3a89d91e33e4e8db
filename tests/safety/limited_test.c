/* When every place of a limited executor is held by a task that waits for that same executor, the
 * last such wait is refused. No wait that could end is. */
#include "tests/safety/executors.h"
#include "tests/safety/ways.h"

enum { MOST_PLACES = 5 };

static struct scene {
  rota_executor *limited;
  rota_group *group; /* NULL if `limited` is a user's executor */
  unsigned places;
  struct latch holding, waiting;
  rota_task *holders[MOST_PLACES];
  struct gate holders_known;
  rota_promise *promise;
  rota_task *promised;
} scene;

static void begin_on_group(unsigned places, size_t max_queued) {
  scene = (struct scene){.group = new_current_group(places, max_queued), .places = places};
  scene.limited = rota_group_executor(scene.group);
}

static rota_task *start_limited(rota_task_fn fn, void *arg) {
  return start_task(fn, arg, OPTIONS(.executor = scene.limited, .room_timeout_ms = patience_ms()));
}

static void await_all_holders(void) {
  latch_arrive(&scene.holding);
  await_arrivals(&scene.holding, scene.places);
}

/* Waits for the task with no timeout, releases it, and returns the wait's status. */
static int wait_for_ever(rota_task *task) {
  int status = rota_task_wait(task, ROTA_FOREVER, NULL);
  rota_task_release(task);
  return status;
}

/* Waits that need a place. Each returns its status. */

static rota_task *later_task(void) {
  return start_limited(succeed, NULL);
}

static int for_task(void) {
  return wait_for_ever(later_task());
}

static int for_when_all(void) {
  rota_task *inputs[] = {ended_task(0), later_task(), later_task()};
  rota_task *all = when_all(inputs, COUNT_OF(inputs));
  for (size_t i = 0; i < COUNT_OF(inputs); i++)
    rota_task_release(inputs[i]);
  return wait_for_ever(all);
}

static int wait_for_continuation(rota_task *earlier, rota_executor *executor) {
  rota_task *task = continue_task(earlier, add_one, NULL, OPTIONS(.executor = executor));
  rota_task_release(earlier);
  return wait_for_ever(task);
}

static int for_continuation_elsewhere(void) {
  return wait_for_continuation(later_task(), NULL);
}

static int for_continuation_here(void) {
  return wait_for_continuation(start_task(succeed, NULL, NULL), scene.limited);
}

static int for_continuation_of_when_all(void) {
  rota_task *task = later_task();
  rota_task *all = when_all(&task, 1);
  rota_task_release(task);
  return wait_for_continuation(all, NULL);
}

static int for_room(void) {
  while (rota_executor_schedule(scene.limited, do_nothing, NULL, 0) == 0) {
  }
  return rota_executor_schedule(scene.limited, do_nothing, NULL, ROTA_FOREVER);
}

typedef int (*wait_fn)(void);

static int hold_and_wait(void *wait) {
  await_all_holders();
  latch_arrive(&scene.waiting);
  return (*(wait_fn *)wait)();
}

static void start_holders(rota_task_fn fn, void *arg) {
  for (unsigned i = 0; i < scene.places; i++)
    scene.holders[i] = start_limited(fn, arg);
  gate_open(&scene.holders_known);
}

/* Returns how many were refused. */
static unsigned finish_holders(void) {
  unsigned refused = 0;
  for (unsigned i = 0; i < scene.places; i++) {
    int status = result_of(scene.holders[i]);
    CHECK(status == 0 || status == ROTA_EDEADLOCK);
    refused += status == ROTA_EDEADLOCK;
  }
  for (unsigned i = 0; i < scene.places; i++)
    rota_task_release(scene.holders[i]);
  rota_group_release(scene.group);
  return refused;
}

static const unsigned place_counts[] = {1, 2, MOST_PLACES};

/* The one that is refused returns, which frees a place for the others' tasks. */
static void one_wait_is_refused_when_all_places_of_a_group_wait(void **state) {
  for (size_t i = 0; i < COUNT_OF(place_counts); i++) {
    begin_on_group(place_counts[i], *(wait_fn *)*state == for_room ? MOST_PLACES : 0);
    start_holders(hold_and_wait, *state);
    CHECK_EQUAL(finish_holders(), 1);
  }
}

static void one_wait_is_refused_when_all_places_of_a_users_executor_wait(void **state) {
  for (size_t i = 0; i < COUNT_OF(place_counts); i++) {
    struct own_threads own;
    own_threads_start(&own, place_counts[i]);
    scene = (struct scene){.limited = own.executor, .places = place_counts[i]};
    start_holders(hold_and_wait, *state);
    CHECK_EQUAL(finish_holders(), 1);
    own_threads_finish(&own);
  }
}

static unsigned blocked_in_group(void) {
  rota_group_counters counters = {0};
  CHECK_OK(rota_group_stats(scene.group, &counters));
  return counters.blocked;
}

static int wait_for_holder(void *index) {
  await_all_holders();
  await_arrivals(&scene.holders_known.opened, 1);
  return rota_task_wait(scene.holders[as_number(index)], ROTA_FOREVER, NULL);
}

static void one_wait_is_refused_when_holders_wait_for_each_other(void **state UNUSED) {
  begin_on_group(3, 0);
  for (size_t i = 0; i < scene.places; i++)
    scene.holders[i] = start_limited(wait_for_holder, as_arg((i + 1) % scene.places));
  gate_open(&scene.holders_known);
  CHECK_EQUAL(finish_holders(), 1);
}

/* The algorithm's own task finishes its index and then waits for the helper, holding its place. */
static int wait_in_the_helper(size_t begin UNUSED, size_t end UNUSED, void *first_stack) {
  await_all_holders();
  return *(int64_t *)first_stack == this_stack() ? 0 : for_task();
}

static int run_loop_with_helper(void *unused UNUSED) {
  int64_t self = this_stack();
  return rota_parallel_for(0, 2, wait_in_the_helper, &self,
                           &(rota_parallel_options){.executor = scene.limited, .grain = 1});
}

static void helpers_wait_ties_up_its_algorithms_place_too(void **state UNUSED) {
  begin_on_group(2, 0);
  CHECK_EQUAL(await_task(start_limited(run_loop_with_helper, NULL)), ROTA_EDEADLOCK);
  rota_group_release(scene.group);
}

/* Waits that can end. Of two holders, one waits for a later task. The other does one of these,
 * which all end once the promise is kept. */

static int for_a_promise(void) {
  return rota_task_wait(scene.promised, ROTA_FOREVER, NULL);
}

static int for_a_continuation_of_a_promise(void) {
  rota_task_reference(scene.promised);
  return wait_for_continuation(scene.promised, NULL);
}

static int for_when_any_with_a_promise(void) {
  rota_task *inputs[] = {later_task(), scene.promised};
  rota_task *any = when_any(inputs, COUNT_OF(inputs));
  rota_task_release(inputs[0]);
  return wait_for_ever(any);
}

static int for_another_groups_task(void) {
  rota_group *other = new_current_group(2, 0);
  rota_task *task =
      start_task(wait_for_task, scene.promised, OPTIONS(.executor = rota_group_executor(other)));
  rota_group_release(other);
  return wait_for_ever(task);
}

static int for_a_later_task_with_timeouts(void) {
  rota_task *task = later_task();
  while (!has_ended(scene.promised))
    CHECK_EQUAL(rota_task_wait(task, 5, NULL), ROTA_ETIMEDOUT);
  rota_task_release(task);
  return 0;
}

static int attach_child(void *attached) {
  launch_task(wait_for_task, scene.promised, OPTIONS(.flags = ROTA_TASK_ATTACHED));
  gate_open(attached);
  return 0;
}

/* A task of the group, which has given up its place and waits only for its child. */
static rota_task *parent;

static int for_a_parent_that_has_returned(void) {
  return rota_task_wait(parent, ROTA_FOREVER, NULL);
}

static void keep_promise_once_blocked(size_t waits) {
  latch_wait(&scene.waiting, waits);
  CHECK_EVENTUALLY(blocked_in_group() == 2 || has_ended(scene.holders[0]) ||
                   has_ended(scene.holders[1]));
  keep_promise(scene.promise, 0);
  CHECK_EQUAL(finish_holders(), 0);
  rota_task_release(scene.promised);
}

static void no_wait_is_refused_while_one_holder_can_go_on(void **state) {
  struct gate attached = {0};
  begin_on_group(2, 0);
  scene.promised = new_promise(&scene.promise);
  rota_task_reference(scene.promised); /* for the child, which may outlast the holders */
  parent = start_limited(attach_child, &attached);
  gate_wait(&attached);
  scene.holders[0] = start_limited(hold_and_wait, &(wait_fn){for_task});
  scene.holders[1] = start_limited(hold_and_wait, *state);
  keep_promise_once_blocked(2);
  CHECK_OK(await_task(parent));
  rota_task_release(scene.promised);
}

static int announce_and_wait_for_task(void *unused UNUSED) {
  latch_arrive(&scene.waiting);
  return for_task();
}

static int wait_in_both_halves(void *unused UNUSED) {
  await_all_holders();
  return rota_invoke(announce_and_wait_for_task, NULL, announce_and_wait_for_task, NULL);
}

static int wait_for_task_from_outside(void *unused UNUSED) {
  await_arrivals(&scene.holding, scene.places);
  return announce_and_wait_for_task(NULL);
}

/* Three waits for the group are under way, but they tie up only one of its two places. */
static void only_places_count_and_not_forks_or_outsiders(void **state UNUSED) {
  begin_on_group(2, 0);
  scene.promised = new_promise(&scene.promise);
  scene.holders[0] = start_limited(wait_in_both_halves, NULL);
  scene.holders[1] = start_limited(hold_and_wait, &(wait_fn){for_a_promise});
  rota_task *outsider = start_task(wait_for_task_from_outside, NULL, NULL);
  latch_wait(&scene.waiting, 4);
  CHECK_EVENTUALLY(stats_of(rota_current_get()).blocked == 4 || has_ended(scene.holders[0]) ||
                   has_ended(outsider));
  keep_promise_once_blocked(4);
  CHECK_OK(await_task(outsider));
}

static int wait_for_earlier(void *earlier) {
  rota_yield();
  return wait_for_ever(earlier);
}

/* A waiter whose task has just ended may still be without a slot when the next wait begins. */
static void tasks_that_wait_for_earlier_ones_are_never_refused(void **state UNUSED) {
  enum { TASKS = 1000 };
  rota_task *tasks[TASKS];
  begin_on_group(2, 0);
  tasks[0] = later_task();
  for (size_t i = 1; i < TASKS; i++) {
    rota_task_reference(tasks[i - 1]);
    tasks[i] = start_limited(wait_for_earlier, tasks[i - 1]);
  }
  for (size_t i = 0; i < TASKS; i++)
    CHECK_OK(await_task(tasks[i]));
  rota_group_release(scene.group);
}

static int wait_for_many_tasks(void *unused UNUSED) {
  int status = 0;
  for (size_t i = 0; i < scaled(1000) && status == 0; i++)
    status = i % 2 ? for_task() : for_when_all();
  return status;
}

static void no_wait_is_refused_while_a_place_is_left_for_the_tasks(void **state UNUSED) {
  begin_on_group(MOST_PLACES, 0);
  scene.places--;
  start_holders(wait_for_many_tasks, NULL);
  CHECK_EQUAL(finish_holders(), 0);
}

static int attach_child_to_promise(void *unused UNUSED) {
  rota_task_release(
      continue_task(scene.promised, add_one, NULL, OPTIONS(.flags = ROTA_TASK_ATTACHED)));
  return 0;
}

static int wait_and_return_status(void *task) {
  return rota_task_wait(task, ROTA_FOREVER, NULL);
}

static void wait_is_refused_if_a_parents_done_needs_the_place(void **state UNUSED) {
  begin_on_group(1, 0);
  scene.promised = new_promise(&scene.promise);
  rota_task *task = start_task(attach_child_to_promise, NULL,
                               OPTIONS(.executor = scene.limited, .done = log_done));
  start_holders(wait_and_return_status, task);
  CHECK_EQUAL(finish_holders(), 1);
  keep_promise(scene.promise, 0);
  CHECK_EQUAL(await_task(task), 1);
  CHECK_LOG("done");
  rota_task_release(scene.promised);
}

static int hand_back(rota_work *work, void *executor) {
  return rota_work_hand_back(work, executor);
}

static int start_and_wait_for_promise(void *started) {
  gate_open(started);
  return result_of(scene.promised);
}

static void wait_for_running_work_that_was_handed_back_is_not_refused(void **state) {
  rota_scheduler *scheduler = ((struct fixture *)*state)->scheduler;
  struct gate started = {0};
  scene = (struct scene){0};
  scene.promised = new_promise(&scene.promise);
  CHECK_OK(rota_executor_create(&scene.limited,
                                &(rota_executor_options){.submit = hand_back,
                                                         .arg = rota_scheduler_executor(scheduler),
                                                         .max_concurrency = 1}));
  rota_task *running = start_limited(start_and_wait_for_promise, &started);
  gate_wait(&started);
  rota_task *waiter = start_limited(wait_and_return_status, running);
  CHECK_EVENTUALLY(stats_of(scheduler).blocked == 2 || has_ended(waiter));
  keep_promise(scene.promise, 0);
  CHECK_OK(await_task(waiter));
  CHECK_OK(await_task(running));
  rota_task_release(scene.promised);
  rota_executor_release(scene.limited);
}

#define TEST_FOR(test, wait) TEST_WITH(test, #wait, &(wait_fn){for_##wait})
#define TEST_FOR_EACH_TASK(test)                                                                   \
  TEST_FOR(test, task), TEST_FOR(test, when_all), TEST_FOR(test, continuation_elsewhere),          \
      TEST_FOR(test, continuation_here), TEST_FOR(test, continuation_of_when_all)

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_FOR_EACH_TASK(one_wait_is_refused_when_all_places_of_a_group_wait),
      TEST_FOR(one_wait_is_refused_when_all_places_of_a_group_wait, room),
      TEST_FOR_EACH_TASK(one_wait_is_refused_when_all_places_of_a_users_executor_wait),
      TEST(one_wait_is_refused_when_holders_wait_for_each_other),
      TEST_WITH_WORKERS(helpers_wait_ties_up_its_algorithms_place_too, 2),
      TEST_FOR(no_wait_is_refused_while_one_holder_can_go_on, a_promise),
      TEST_FOR(no_wait_is_refused_while_one_holder_can_go_on, a_continuation_of_a_promise),
      TEST_FOR(no_wait_is_refused_while_one_holder_can_go_on, when_any_with_a_promise),
      TEST_FOR(no_wait_is_refused_while_one_holder_can_go_on, another_groups_task),
      TEST_FOR(no_wait_is_refused_while_one_holder_can_go_on, a_later_task_with_timeouts),
      TEST_FOR(no_wait_is_refused_while_one_holder_can_go_on, a_parent_that_has_returned),
      TEST_WITH_WORKERS(only_places_count_and_not_forks_or_outsiders, 2),
      TEST_AT_EACH_SIZE(tasks_that_wait_for_earlier_ones_are_never_refused),
      TEST_AT_EACH_SIZE(no_wait_is_refused_while_a_place_is_left_for_the_tasks),
      TEST(wait_is_refused_if_a_parents_done_needs_the_place),
      TEST_WITH_WORKERS(wait_for_running_work_that_was_handed_back_is_not_refused, 2),
  };
  return RUN_TESTS(tests, argc, argv);
}
