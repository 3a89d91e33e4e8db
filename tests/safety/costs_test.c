/* Costs that must not grow faster than the work does. Each test is so large that a search for each
 * step would take minutes, and gives up at a deadline. */
#include "tests/safety/ways.h"

#include <stdlib.h>

static uint64_t deadline;

static size_t begin_many_steps(void) {
  deadline = now_ms() + patience_ms() / 2;
  return scaled(500000);
}

static bool is_in_time(void) {
  return CHECK(now_ms() < deadline);
}

/* The orders in which to go through `count` things. */
typedef size_t (*order_fn)(size_t step, size_t count);

static size_t oldest_first(size_t step, size_t count UNUSED) {
  return step;
}

static size_t newest_first(size_t step, size_t count) {
  return count - 1 - step;
}

static size_t scattered(size_t step, size_t count) {
  enum { PRIME_ABOVE_ANY_COUNT = 15485863 };
  return step * PRIME_ABOVE_ANY_COUNT % count;
}

static const order_fn orders[] = {oldest_first, newest_first, scattered};

/* Scopes. */

static int count_run(void *runs) {
  atomic_fetch_add_explicit((atomic_size_t *)runs, 1, memory_order_relaxed);
  return 0;
}

/* With `inits_first`, where the queue stood at a scope's init says nothing of where its task is. */
static void wait_for_scopes(order_fn order, bool inits_first) {
  size_t count = begin_many_steps();
  atomic_size_t runs = 0;
  rota_scope *scopes = malloc(count * sizeof *scopes);
  CHECK(scopes != NULL);
  if (!scopes)
    return;
  for (size_t i = 0; inits_first && i < count; i++)
    rota_scope_init(&scopes[i], NULL);
  for (size_t i = 0; i < count; i++) {
    if (!inits_first)
      rota_scope_init(&scopes[i], NULL);
    rota_scope_spawn(&scopes[i], count_run, &runs);
  }
  for (size_t step = 0; step < count && is_in_time(); step++)
    CHECK_OK(rota_scope_wait(&scopes[order(step, count)]));
  CHECK_EQUAL(runs, count);
  for (size_t i = count; runs < count && i-- > 0;)
    CHECK_OK(rota_scope_wait(&scopes[i]));
  free(scopes);
}

static void many_scopes_can_be_waited_for_in_any_order(void **state UNUSED) {
  for (size_t i = 0; i < COUNT_OF(orders); i++)
    wait_for_scopes(orders[i], false);
  wait_for_scopes(oldest_first, true);
}

static void many_scopes_can_be_waited_for_beside_a_busy_slot(void **state UNUSED) {
  struct holder holder;
  hold(&holder, NULL);
  wait_for_scopes(oldest_first, false);
  let_go(&holder);
}

static _Atomic int64_t waits_left;

static int wait_for_scope_elsewhere(void *scheduler) {
  if (waits_left-- <= 0)
    return 0;
  if (now_ms() >= deadline)
    return ROTA_ETIMEDOUT;
  CHECK_OK(rota_scheduler_attach(scheduler));
  by_scope(&(struct call){.fn = succeed});
  return rota_current_detach();
}

/* Each of these waits takes two threads, so only the first few tasks of a long queue make one. */
static void wait_for_a_scope_elsewhere_does_not_search_the_local_queue(void **state UNUSED) {
  size_t count = begin_many_steps();
  rota_scheduler *other = NULL;
  CHECK_OK(rota_scheduler_create(&other, NULL));
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  waits_left = (int64_t)count / 25;
  for (size_t i = 0; i < 4 * count; i++)
    rota_scope_spawn(&scope, wait_for_scope_elsewhere, other);
  CHECK_OK(rota_scope_wait(&scope));
  rota_scheduler_release(other);
}

/* Tasks. */

static void make_and_end_tasks(rota_task *(*make)(rota_task *earlier), void (*end)(rota_task *)) {
  for (size_t order = 0; order < COUNT_OF(orders); order++) {
    size_t count = begin_many_steps();
    rota_promise *promise;
    rota_task *earlier = new_promise(&promise);
    rota_task **tasks = calloc(count, sizeof *tasks);
    for (size_t i = 0; tasks && i < count; i++)
      tasks[i] = make(earlier);
    size_t step = 0;
    for (; tasks && step < count && is_in_time(); step++)
      end(tasks[orders[order](step, count)]);
    CHECK_EQUAL(step, count);
    keep_promise(promise, 0);
    rota_task_release(earlier);
    free((void *)tasks);
  }
}

static rota_task *make_task(rota_task *earlier UNUSED) {
  return start_task(succeed, NULL, NULL);
}

static void join(rota_task *task) {
  CHECK_OK(join_task(task));
}

static void many_tasks_can_be_waited_for_in_any_order(void **state UNUSED) {
  make_and_end_tasks(make_task, join);
}

static rota_task *make_continuation(rota_task *earlier) {
  return continue_task(earlier, must_not_continue, NULL, NULL);
}

static void cancel(rota_task *task) {
  CHECK_OK(rota_task_cancel(task));
  rota_task_release(task);
}

static void many_continuations_of_one_task_can_be_canceled_in_any_order(void **state UNUSED) {
  make_and_end_tasks(make_continuation, cancel);
}

static rota_task *make_combination(rota_task *earlier) {
  static size_t made;
  return (made++ % 2 ? when_all : when_any)(&earlier, 1);
}

static void many_combinations_of_one_task_can_be_released_in_any_order(void **state UNUSED) {
  make_and_end_tasks(make_combination, rota_task_release);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_IN_TASK(many_scopes_can_be_waited_for_in_any_order, 1),
      TEST_IN_TASK(many_scopes_can_be_waited_for_beside_a_busy_slot, 2),
      TEST_IN_TASK(wait_for_a_scope_elsewhere_does_not_search_the_local_queue, 1),
      TEST_IN_TASK(many_tasks_can_be_waited_for_in_any_order, 1),
      TEST_WITH_WORKERS(many_continuations_of_one_task_can_be_canceled_in_any_order, 1),
      TEST(many_combinations_of_one_task_can_be_released_in_any_order),
  };
  return RUN_TESTS(tests, argc, argv);
}
