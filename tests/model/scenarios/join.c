/* Forks and scopes, from a task and from an outside thread. A join returns only after its jobs,
 * sees what they wrote, and is not touched once it has returned. */
#include "tests/model/scenarios/stage.h"

enum { FAILURE = 7 };

/* Gives a thief its chance. */
static int use_slowly(void *item) {
  model_yield();
  return item_task(item);
}

static int fork_two(void *arg) {
  (void)arg;
  struct item *a = item_make();
  struct item *b = item_make();
  CHECK(rota_invoke(use_slowly, a, use_slowly, b) == 0);
  CHECK(a->is_used && b->is_used);
  return 0;
}

static void fork_a_tree(void *arg) {
  CHECK(rota_invoke(fork_two, arg, fork_two, arg) == 0);
  items_check_all_used();
}

static void run_inside_or_outside(rota_fn fn) {
  stage_open(2);
  if (model_choose(2)) {
    stage_run(fn);
  } else {
    CHECK(rota_scheduler_attach(scheduler) == 0);
    fn(NULL);
    CHECK(rota_current_detach() >= 0);
  }
  stage_close();
}

SCENARIO_ON_BOTH_KINDS(join_of_a_fork_sees_both_halves, 500) {
  run_inside_or_outside(fork_a_tree);
}

static int spawn_more(void *scope) {
  rota_scope_spawn(scope, use_slowly, item_make());
  model_yield();
  return 0;
}

static void fill_a_scope_twice(void *arg) {
  (void)arg;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (unsigned round = 0; round < 2; round++) {
    for (unsigned left = 1 + model_choose(5); left > 0; left--)
      rota_scope_spawn(&scope, spawn_more, &scope);
    CHECK(rota_scope_wait(&scope) == 0);
    items_check_all_used();
  }
}

SCENARIO_ON_BOTH_KINDS(join_of_a_scope_waits_for_what_its_tasks_spawn, 400) {
  run_inside_or_outside(fill_a_scope_twice);
}

static int fail(void *item) {
  use_slowly(item);
  return FAILURE;
}

static void fail_under_another_task(void *arg) {
  (void)arg;
  rota_scope scope;
  rota_task *above;
  struct item *item = item_make();
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, fail, item);
  CHECK(rota_task_start(&above, use_slowly, item_make(), NULL) == 0);
  CHECK(rota_scope_wait(&scope) == FAILURE);
  CHECK(item->is_used);
  CHECK(rota_task_wait(above, ROTA_FOREVER, NULL) == 0);
  rota_task_release(above);
}

SCENARIO_ON_BOTH_KINDS(join_digs_out_a_buried_job_and_gets_its_error, 400) {
  run_inside_or_outside(fail_under_another_task);
}
