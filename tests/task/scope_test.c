/* Scopes: their tasks, errors and reuse, and owners inside and outside the scheduler. */
#include "tests/task/tasks.h"

static void spawn_many(rota_scope *scope, size_t count, rota_task_fn fn, void *arg) {
  while (count-- > 0)
    rota_scope_spawn(scope, fn, arg);
}

static int count_run(void *runs) {
  ++*(unsigned char *)runs;
  return 0;
}

static void every_task_has_run_once_when_the_wait_returns(void **state) {
  (void)state;
  static unsigned char runs[30000];
  size_t counts[] = {0, 1, 2, 200, scaled(COUNT_OF(runs))};
  for (size_t i = 0; i < COUNT_OF(counts); i++) {
    memset(runs, 0, sizeof runs);
    rota_scope scope;
    rota_scope_init(&scope, NULL);
    for (size_t task = 0; task < counts[i]; task++)
      rota_scope_spawn(&scope, count_run, &runs[task]);
    CHECK_OK(rota_scope_wait(&scope));
    for (size_t task = 0; task < counts[i]; task++)
      CHECK_EQUAL(runs[task], 1);
  }
}

static struct {
  rota_scope scope;
  int64_t scheduler_id;
  unsigned char runs[4095];
} tree;

static int grow_tree(void *node) {
  CHECK_EQUAL(rota_current_id(), tree.scheduler_id);
  size_t first_child = 2 * as_number(node) + 1;
  for (size_t child = first_child; child < first_child + 2 && child < sizeof tree.runs; child++)
    rota_scope_spawn(&tree.scope, grow_tree, as_arg(child));
  return count_run(&tree.runs[as_number(node)]);
}

static void wait_covers_what_the_scopes_own_tasks_spawn(void **state) {
  (void)state;
  memset(&tree, 0, sizeof tree);
  tree.scheduler_id = rota_current_id();
  rota_scope_init(&tree.scope, NULL);
  rota_scope_spawn(&tree.scope, grow_tree, as_arg(0));
  CHECK_OK(rota_scope_wait(&tree.scope));
  for (size_t node = 0; node < sizeof tree.runs; node++)
    CHECK_EQUAL(tree.runs[node], 1);
}

static void tasks_start_before_the_owner_waits(void **state) {
  (void)state;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (int round = 0; round < 50; round++) {
    struct latch started = {0};
    spawn_many(&scope, 3, arrive, &started);
    latch_wait(&started, 3);
    CHECK_OK(rota_scope_wait(&scope));
  }
}

static void first_error_cancels_the_unstarted_tasks(void **state) {
  (void)state;
  struct probe probe = {0};
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  spawn_many(&scope, 1000, probe_run, &probe);
  CHECK_EQUAL(rota_scope_wait(&scope), FAILURE);
  CHECK_EQUAL(latch_count(&probe.runs), 1);
}

static int fail_first(void *both) {
  meet(both);
  return FAILURE;
}

static int fail_once_canceled(void *both) {
  meet(both);
  CHECK_EVENTUALLY(rota_is_canceled());
  return OTHER_FAILURE;
}

static void running_tasks_see_the_first_error_and_cannot_replace_it(void **state) {
  (void)state;
  struct latch both = {0};
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, fail_once_canceled, &both);
  rota_scope_spawn(&scope, fail_first, &both);
  CHECK_EQUAL(rota_scope_wait(&scope), FAILURE);
  CHECK(!rota_is_canceled());
}

static void cancel_drops_earlier_and_later_spawns(void **state) {
  (void)state;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  spawn_many(&scope, 10, must_not_run, NULL);
  rota_scope_cancel(&scope);
  spawn_many(&scope, 10, must_not_run, NULL);
  CHECK_EQUAL(rota_scope_wait(&scope), ROTA_ECANCELED);
}

static void scope_is_fresh_after_a_wait_whatever_it_returned(void **state) {
  (void)state;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (int round = 0; round < 20; round++) {
    spawn_many(&scope, 10, return_arg, as_arg(FAILURE));
    CHECK_EQUAL(rota_scope_wait(&scope), FAILURE);
    CHECK_OK(rota_scope_wait(&scope));

    rota_scope_cancel(&scope);
    CHECK_EQUAL(rota_scope_wait(&scope), ROTA_ECANCELED);

    rota_scope_spawn(&scope, NULL, NULL);
    CHECK_EQUAL(rota_scope_wait(&scope), ROTA_EINVAL);

    struct latch runs = {0};
    spawn_many(&scope, 10, arrive, &runs);
    rota_scope_spawn(&scope, report_cancellation, NULL);
    CHECK_OK(rota_scope_wait(&scope));
    CHECK_EQUAL(latch_count(&runs), 10);
  }
}

static void missing_scope_is_refused_or_ignored(void **state) {
  (void)state;
  rota_scope_init(NULL, NULL);
  rota_scope_spawn(NULL, must_not_run, NULL);
  rota_scope_cancel(NULL);
  CHECK_EQUAL(rota_scope_wait(NULL), ROTA_EINVAL);
}

struct crowd {
  atomic_uint absent;
  rota_promise *promise;
  rota_task *complete;
};

static int wait_for_the_crowd(void *arg) {
  struct crowd *crowd = arg;
  if (--crowd->absent == 0)
    keep_promise(crowd->promise, 0);
  return result_of(crowd->complete);
}

static void tasks_can_wait_for_each_other(void **state) {
  (void)state;
  struct crowd crowd = {.absent = 20};
  crowd.complete = new_promise(&crowd.promise);
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  spawn_many(&scope, crowd.absent, wait_for_the_crowd, &crowd);
  CHECK_OK(rota_scope_wait(&scope));
  rota_task_release(crowd.complete);
}

static void wait_runs_no_task_of_another_scope(void **state) {
  (void)state;
  struct latch own = {0}, strangers = {0};
  rota_scope awaited, other;
  rota_scope_init(&awaited, NULL);
  rota_scope_init(&other, NULL);
  for (int i = 0; i < 20; i++) {
    rota_scope_spawn(&awaited, arrive, &own);
    rota_scope_spawn(&other, stranger, &strangers);
  }
  only_awaited_work = true;
  CHECK_OK(rota_scope_wait(&awaited));
  only_awaited_work = false;
  CHECK_EQUAL(latch_count(&own), 20);
  CHECK_OK(rota_scope_wait(&other));
  CHECK_EQUAL(latch_count(&strangers), 20);
}

static void owner_runs_its_own_tasks_inline_even_from_under_others(void **state) {
  (void)state;
  int64_t stacks[2];
  struct latch strangers = {0};
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (size_t i = 0; i < COUNT_OF(stacks); i++) {
    rota_scope_spawn(&scope, note_stack, &stacks[i]);
    launch_task(stranger, &strangers, NULL);
  }
  CHECK_OK(rota_scope_wait(&scope));
  CHECK(stacks[0] == this_stack() && stacks[1] == this_stack());
  CHECK_EQUAL(latch_count(&strangers), 0);
  await_arrivals(&strangers, COUNT_OF(stacks));
}

static void run_two_tasks_that_meet(void *unused) {
  (void)unused;
  struct latch both = {0};
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  spawn_many(&scope, 2, meet, &both);
  CHECK_OK(rota_scope_wait(&scope));
}

/* The only worker cannot run both. */
static void outside_owner_works_on_its_scope_when_it_can_have_a_slot(void **state) {
  (void)state;
  rota_policy policy = {.max_concurrency = 2, .oversubscription = 2, .max_threads = 1};
  with_scheduler(&policy, run_two_tasks_that_meet, NULL);
}

static void run_strangers(void *unused) {
  (void)unused;
  struct latch runs = {0};
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  only_awaited_work = true;
  spawn_many(&scope, 100, stranger, &runs);
  CHECK_OK(rota_scope_wait(&scope));
  only_awaited_work = false;
  CHECK_EQUAL(latch_count(&runs), 100);
}

static void outside_owner_leaves_it_to_workers_whose_threads_are_special(void **state) {
  (void)state;
  with_scheduler(&(rota_policy){.stack_size = 1 << 20}, run_strangers, NULL);
  with_scheduler(&(rota_policy){.priority = ROTA_PRIORITY_LOW}, run_strangers, NULL);
}

static void open_gate_soon(void *gate) {
  uv_sleep(20);
  gate_open(gate);
}

static int check_gate_is_open(void *gate) {
  return gate_is_open(gate) ? 0 : FAILURE;
}

/* The default group is full too, which neither a scope nor a fork may notice. */
static void fork_behind_a_holder(void *use_scope) {
  struct holder holder;
  hold(&holder, NULL);
  launch_task(return_arg, NULL, NULL);
  CHECK_EQUAL(rota_task_start(NULL, must_not_run, NULL, NULL), ROTA_EFULL);
  uv_thread_t opener;
  CHECK_OK(uv_thread_create(&opener, open_gate_soon, &holder.released));
  if (use_scope) {
    rota_scope scope;
    rota_scope_init(&scope, NULL);
    spawn_many(&scope, 1000, check_gate_is_open, &holder.released);
    CHECK_OK(rota_scope_wait(&scope));
  } else {
    CHECK_OK(rota_invoke(check_gate_is_open, &holder.released, return_arg, NULL));
  }
  CHECK_OK(uv_thread_join(&opener));
  let_go(&holder);
}

static void outside_owner_waits_for_a_slot_but_not_for_room(void **state) {
  (void)state;
  rota_policy policy = {.max_concurrency = 1, .max_queued = 1};
  with_scheduler(&policy, fork_behind_a_holder, as_arg(true));
  with_scheduler(&policy, fork_behind_a_holder, as_arg(false));
}

static int wait_for_scope(void *scope) {
  return rota_scope_wait(scope);
}

static void only_the_owner_may_wait(void **state) {
  (void)state;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  CHECK_EQUAL(await_task(start_task(wait_for_scope, &scope, NULL)), ROTA_EINVAL);
  rota_scope_spawn(&scope, wait_for_scope, &scope);
  CHECK_EQUAL(rota_scope_wait(&scope), ROTA_EDEADLOCK);
}

static void wait_covers_tasks_spawned_while_another_scheduler_was_current(void **state) {
  (void)state;
  struct latch runs = {0};
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  spawn_many(&scope, 100, arrive, &runs);
  CHECK_OK(rota_current_create(NULL));
  spawn_many(&scope, 100, arrive, &runs);
  CHECK_OK(rota_current_detach());
  spawn_many(&scope, 100, arrive, &runs);
  CHECK_OK(rota_scope_wait(&scope));
  CHECK_EQUAL(latch_count(&runs), 300);
}

static void run_scope_while_the_only_worker_waits(void *unused) {
  rota_promise *promise;
  rota_task *signal = new_promise(&promise);
  rota_task *waiter = start_task(wait_for_task, signal, NULL);
  CHECK_EVENTUALLY(stats_of(rota_current_get()).blocked == 1);
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  spawn_many(&scope, 10, return_arg, unused);
  CHECK_OK(rota_scope_wait(&scope));
  keep_promise(promise, 0);
  CHECK_OK(await_task(waiter));
  rota_task_release(signal);
}

static void outside_owner_needs_no_worker_when_a_slot_is_free(void **state) {
  (void)state;
  with_scheduler(&(rota_policy){.max_threads = 1}, run_scope_while_the_only_worker_waits, NULL);
}

/* Each spawn calls for a worker, and each wait takes that worker's slot before it arrives. */
static void outside_owner_that_takes_the_slot_back_does_not_pile_up_workers(void **state) {
  const struct fixture *fixture = *state;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (int round = 0; round < 2000; round++) {
    rota_scope_spawn(&scope, return_arg, NULL);
    CHECK_OK(rota_scope_wait(&scope));
  }
  CHECK(stats_of(fixture->scheduler).threads_started <= 1);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_EVERYWHERE(every_task_has_run_once_when_the_wait_returns),
      TEST_EVERYWHERE(wait_covers_what_the_scopes_own_tasks_spawn),
      TEST_FROM_EACH_CALLER(tasks_start_before_the_owner_waits, 2),
      TEST_FROM_EACH_CALLER(first_error_cancels_the_unstarted_tasks, 1),
      TEST_FROM_EACH_CALLER(running_tasks_see_the_first_error_and_cannot_replace_it, 2),
      TEST_IN_TASK(cancel_drops_earlier_and_later_spawns, 1),
      TEST_EVERYWHERE(scope_is_fresh_after_a_wait_whatever_it_returned),
      TEST(missing_scope_is_refused_or_ignored),
      TEST_EVERYWHERE(tasks_can_wait_for_each_other),
      TEST_EVERYWHERE(wait_runs_no_task_of_another_scope),
      TEST_IN_TASK(owner_runs_its_own_tasks_inline_even_from_under_others, 1),
      TEST(outside_owner_works_on_its_scope_when_it_can_have_a_slot),
      TEST(outside_owner_leaves_it_to_workers_whose_threads_are_special),
      TEST(outside_owner_waits_for_a_slot_but_not_for_room),
      TEST_FROM_EACH_CALLER(only_the_owner_may_wait, 2),
      TEST_EVERYWHERE(wait_covers_tasks_spawned_while_another_scheduler_was_current),
      TEST(outside_owner_needs_no_worker_when_a_slot_is_free),
      TEST_WITH_WORKERS(outside_owner_that_takes_the_slot_back_does_not_pile_up_workers, 1),
  };
  return RUN_TESTS(tests, argc, argv);
}
