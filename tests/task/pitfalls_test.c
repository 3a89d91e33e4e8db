/* Faults that users of other pools have reported, each tried with a fork, a scope and a handle. */
#include "tests/task/tasks.h"

#include <stdio.h>
#include <unistd.h>

/* Each way runs `child(child_arg)` beside `own(own_arg)`, which the caller runs, and waits. */
typedef int (*way_fn)(rota_task_fn own, void *own_arg, rota_task_fn child, void *child_arg);

static int by_scope(rota_task_fn own, void *own_arg, rota_task_fn child, void *child_arg) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, child, child_arg);
  int result = own(own_arg);
  return result | rota_scope_wait(&scope);
}

static int by_handle(rota_task_fn own, void *own_arg, rota_task_fn child, void *child_arg) {
  rota_task *task = start_task(child, child_arg, NULL);
  int result = own(own_arg);
  return result | join_task(task);
}

static const way_fn ways[] = {rota_invoke, by_scope, by_handle};

static struct {
  way_fn way;
  uv_mutex_t lock;
  rota_mutex fibers_lock; /* they may not hold a system lock across a wait */
  struct latch children;
} locked;

static int fork_children(void *count) {
  if (as_number(count) == 1) {
    spin_for_us(10);
    return arrive(&locked.children);
  }
  void *half = as_arg(as_number(count) / 2);
  return locked.way(fork_children, half, fork_children, half);
}

static int fork_under_lock(void *unused) {
  (void)unused;
  if (!CHECK(!only_awaited_work))
    return FAILURE;
  only_awaited_work = true;
  bool is_on_fibers = kind_under_test() == ROTA_FIBERS;
  if (is_on_fibers)
    CHECK_OK(rota_mutex_lock(&locked.fibers_lock));
  else
    uv_mutex_lock(&locked.lock);
  int result = fork_children(as_arg(8));
  if (is_on_fibers)
    CHECK_OK(rota_mutex_unlock(&locked.fibers_lock));
  else
    uv_mutex_unlock(&locked.lock);
  only_awaited_work = false;
  return result;
}

/* Rayon 592. */
static void tasks_that_join_under_one_mutex_never_start_on_top_of_each_other(void **state) {
  (void)state;
  CHECK_OK(uv_mutex_init(&locked.lock));
  for (size_t way = 0; way < COUNT_OF(ways); way++) {
    locked.way = ways[way];
    locked.children = (struct latch){0};
    rota_task *tasks[64];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
      tasks[i] = start_task(fork_under_lock, NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
      CHECK_OK(await_task(tasks[i]));
    CHECK_EQUAL(latch_count(&locked.children), 8 * COUNT_OF(tasks));
  }
  uv_mutex_destroy(&locked.lock);
}

enum { MOST_THREADS = 64 };
static struct meter threads;
static atomic_size_t crossings;

static void count_thread_in(void *meter) {
  meter_enter(meter);
}

static void count_thread_out(void *meter) {
  meter_leave(meter);
}

static int wait_for_other_scheduler(void *executor) {
  CHECK(!only_awaited_work);
  only_awaited_work = true;
  CHECK_OK(join_task(start_task(return_arg, NULL, OPTIONS(.executor = executor))));
  only_awaited_work = false;
  crossings++;
  return 0;
}

static void launch_crossings(void *executor) {
  for (size_t i = 0; i < scaled(100000); i++)
    launch_task(wait_for_other_scheduler, executor, NULL);
}

/* Rayon 751. */
static void many_waits_for_another_scheduler_keep_stacks_and_threads_bounded(void **state) {
  (void)state;
  rota_scheduler *other = new_scheduler(&(rota_policy){.stack_size = 256 << 10});
  rota_policy policy = {.stack_size = 256 << 10,
                        .max_threads = MOST_THREADS,
                        .max_fibers = MOST_THREADS,
                        .on_thread_start = count_thread_in,
                        .on_thread_stop = count_thread_out,
                        .thread_arg = &threads};
  with_scheduler(&policy, launch_crossings, rota_scheduler_executor(other));
  finish_scheduler(other);
  CHECK_EQUAL(crossings, scaled(100000));
  CHECK(threads.peak <= MOST_THREADS);
}

struct short_wait {
  struct gate child_started, strangers_queued;
  struct latch strangers;
};

static int queue_strangers(void *arg) {
  struct short_wait *wait = arg;
  gate_wait(&wait->child_started);
  for (unsigned i = 0; i < 10; i++)
    launch_task(stranger, &wait->strangers, OPTIONS(.flags = i % 2 ? ROTA_TASK_FAIR : 0));
  gate_open(&wait->strangers_queued);
  return 0;
}

static int work_for_a_moment(void *arg) {
  struct short_wait *wait = arg;
  gate_open(&wait->child_started);
  gate_wait(&wait->strangers_queued);
  for (unsigned i = 0; i < 10; i++)
    launch_task(stranger, &wait->strangers, NULL);
  spin_for_us(1000);
  return 0;
}

/* Rayon 1006, enkiTS 130. Strangers lie in the waiter's queue, the thief's and the FIFO. */
static void waiter_runs_none_of_the_unrelated_tasks_around_it(void **state) {
  (void)state;
  for (size_t way = 0; way < COUNT_OF(ways); way++) {
    struct short_wait wait = {0};
    only_awaited_work = true;
    CHECK_OK(ways[way](queue_strangers, &wait, work_for_a_moment, &wait));
    await_arrivals(&wait.strangers, 20);
    only_awaited_work = false;
  }
}

static int block_until_the_child_posts(void *unused) {
  (void)unused;
  for (size_t way = 0; way < COUNT_OF(ways); way++) {
    struct gate posted = {0};
    CHECK_OK(ways[way](pass_gate, &posted, arrive, &posted.opened));
  }
  return 0;
}

/* Tokio 4941. */
static void child_of_a_task_that_blocks_in_the_kernel_is_stolen(void **state) {
  for (int round = 0; round < 100; round++)
    block_until_the_child_posts(state);
}

static void block_on_the_default_policy(void *unused) {
  CHECK_OK(run_under_policy(NULL, block_until_the_child_posts, unused));
}

static void child_of_a_task_that_blocks_on_the_only_cpu_gets_a_worker(void **state) {
  (void)state;
  run_in_child(block_on_the_default_policy, NULL, &(struct child_options){.cpus = "1"});
}

static int increment(void *value) {
  ++*(int *)value;
  return 0;
}

static int increment_after(int result, void *value) {
  return result | increment(value);
}

static void increment_when_done(int result, void *value) {
  increment_after(result, value);
}

/* oneTBB 1290, Rayon 812: ThreadSanitizer must see an order between all of these writes. */
static void plain_memory_passes_into_a_task_and_back(void **state) {
  (void)state;
  static const rota_task_options kinds[] = {
      {0}, {.flags = ROTA_TASK_FAIR}, {.flags = ROTA_TASK_LONG_RUNNING}, {.delay_ms = 1}};
  for (size_t round = 0; round < 12; round++) {
    int own = round, value = round;
    CHECK_OK(ways[round % COUNT_OF(ways)](increment, &own, increment, &value));
    CHECK_EQUAL(value, own);

    rota_task_options options = kinds[round % COUNT_OF(kinds)];
    options.done = increment_when_done;
    rota_task *first = start_task(increment, &value, &options);
    CHECK_OK(await_task(continue_task(first, increment_after, &value, &options)));
    rota_task_release(first);
    CHECK_EQUAL(value, own + 4);
  }
}

#if UNDER_TSAN
enum { TSAN_EXIT_STATUS = 66 };
static int contested;

/* The two take turns through a relaxed counter, which orders nothing. */
static int write_unordered(void *steps) {
  unsigned turn = atomic_fetch_add_explicit((atomic_uint *)steps, 1, memory_order_relaxed);
  CHECK_EVENTUALLY(atomic_load_explicit((atomic_uint *)steps, memory_order_relaxed) >= 2 + turn);
  increment(&contested);
  atomic_fetch_add_explicit((atomic_uint *)steps, 1, memory_order_relaxed);
  CHECK_EVENTUALLY(atomic_load_explicit((atomic_uint *)steps, memory_order_relaxed) == 4);
  return 0;
}

static int race_two_tasks(void *way) {
  atomic_uint steps = 0;
  return ways[as_number(way)](write_unordered, &steps, write_unordered, &steps);
}

static FILE *child_errors;

static void plant_race(void *way) {
  CHECK(dup2(fileno(child_errors), STDERR_FILENO) >= 0);
  CHECK_OK(run_under_policy(&(rota_policy){.min_concurrency = 2}, race_two_tasks, way));
}

static void planted_race_is_still_found(void **state) {
  (void)state;
  for (size_t way = 0; way < COUNT_OF(ways); way++) {
    child_errors = tmpfile();
    assert_non_null(child_errors);
    run_in_child(plant_race, as_arg(way),
                 &(struct child_options){.expected_status = TSAN_EXIT_STATUS});
    char report[16384] = "";
    CHECK(pread(fileno(child_errors), report, sizeof report - 1, 0) > 0);
    CHECK(strstr(report, "data race") && strstr(report, "contested"));
    CHECK_OK(fclose(child_errors));
  }
}
#endif

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
    TEST_AT_EACH_SIZE(tasks_that_join_under_one_mutex_never_start_on_top_of_each_other),
    TEST(many_waits_for_another_scheduler_keep_stacks_and_threads_bounded),
    TEST_FROM_EACH_CALLER(waiter_runs_none_of_the_unrelated_tasks_around_it, 2),
    TEST_IN_TASK(child_of_a_task_that_blocks_in_the_kernel_is_stolen, 2),
    TEST_IN_TASK(child_of_a_task_that_blocks_in_the_kernel_is_stolen, 64),
    TEST(child_of_a_task_that_blocks_on_the_only_cpu_gets_a_worker),
    TEST_EVERYWHERE(plain_memory_passes_into_a_task_and_back),
#if UNDER_TSAN
    TEST(planted_race_is_still_found),
#endif
  };
  return RUN_TESTS(tests, argc, argv);
}
