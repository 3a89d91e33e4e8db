/* Fairness inside a scheduler is a share of time. In each test some long work has every slot, and
 * goes on in small steps until the test ends. How long other work has waited is the CPU time that
 * those steps took meanwhile. */
#include "tests/isolation/load.h"

enum {
  STEP_US = 50,
  STOP = 1, /* the error with which the long work ends */
  TRIALS = 9,
  PROMPT_US = 60 * 1000, /* for each slot; three times what is promised */
  BACKLOG = 1000,        /* tasks of one step each */
  /* A third of the time would be 2 steps of the long work for each step of the backlog. */
  MOST_STEPS_FOR_ONE = 20,
};

static atomic_uint steps;

static int take_step(void *unused UNUSED) {
  if (gate_is_open(&scene.go))
    return STOP;
  compute_for_us(STEP_US);
  steps++;
  return 0;
}

/* Kinds of long work. */

static int step_through(size_t begin, size_t end, void *unused UNUSED) {
  int result = 0;
  for (size_t i = begin; i < end && result == 0; i++)
    result = take_step(NULL);
  return result;
}

/* Long enough to outlast every test, yet a reduce's pieces are short. */
enum { ITEMS = 200 * 1000 };

static void run_loop(void *unused UNUSED) {
  CHECK_EQUAL(rota_parallel_for(0, ITEMS, step_through, NULL, NULL), STOP);
}

static int fold_steps(size_t begin, size_t end, void *value UNUSED, void *unused) {
  return step_through(begin, end, unused);
}

static int combine_nothing(void *left UNUSED, const void *right UNUSED, void *unused UNUSED) {
  return 0;
}

static void run_reduce(void *unused UNUSED) {
  int value;
  rota_reducer reducer = {.size = sizeof value, .fold = fold_steps, .combine = combine_nothing};
  rota_parallel_options options = {.grain = 16};
  CHECK_EQUAL(rota_parallel_reduce(0, ITEMS, &value, &reducer, NULL, &options), STOP);
}

static int take_steps(void *count) {
  return step_through(0, as_number(count), NULL);
}

static void run_scope(void *unused UNUSED) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (size_t i = 0; i < ITEMS / 20; i++)
    rota_scope_spawn(&scope, take_steps, as_arg(20));
  CHECK_EQUAL(rota_scope_wait(&scope), STOP);
}

static int step_on_item(void *item UNUSED, void *unused) {
  return take_step(unused);
}

static int make_item(void *item UNUSED, void *unused UNUSED) {
  return 0;
}

static void run_pipeline(void *unused UNUSED) {
  rota_stage stage = {.fn = step_on_item, .parallel = true};
  rota_pipeline pipeline = {
      .item_size = 1, .source = make_item, .stages = &stage, .stage_count = 1};
  CHECK_EQUAL(rota_pipeline_run(&pipeline), STOP);
}

static int fork_to_depth(void *depth) {
  if (as_number(depth) == 0 || gate_is_open(&scene.go))
    return take_step(NULL);
  void *below = as_arg(as_number(depth) - 1);
  return rota_invoke(fork_to_depth, below, fork_to_depth, below);
}

static void run_fork_tree(void *unused UNUSED) {
  CHECK_EQUAL(fork_to_depth(as_arg(24)), STOP);
}

static int step_and_restart(void *unused) {
  if (take_step(unused) == 0)
    CHECK_OK(rota_task_start(NULL, step_and_restart, NULL, NULL));
  return 0;
}

static void run_local_chain(void *unused) {
  step_and_restart(unused);
}

/* Two tasks that wake each other, so that one of them is always ready to resume. */
static rota_context *server, *returner;
static bool rally_is_over;

static void return_balls(void *unused UNUSED) {
  returner = rota_context_current();
  for (;;) {
    CHECK_OK(rota_context_unblock(server));
    CHECK_OK(rota_context_block());
    if (rally_is_over)
      return;
    take_step(NULL);
  }
}

static void run_rally(void *unused UNUSED) {
  server = rota_context_current();
  CHECK_OK(rota_current_schedule(return_balls, NULL));
  for (bool over = false; !over;) {
    CHECK_OK(rota_context_block());
    rally_is_over = over = take_step(NULL) == STOP;
    CHECK_OK(rota_context_unblock(returner));
  }
}

static void await_steps(unsigned count) {
  unsigned goal = steps + count;
  eventually(steps >= goal);
}

static void start_long_work(rota_fn long_work) {
  if (!scene.scheduler)
    scene.scheduler = new_scheduler(NULL);
  schedule_on(scene.scheduler, long_work, NULL);
  await_steps(100);
}

/* How soon one task starts. */

static atomic_uint steps_at_finish;

static void note_finish(void *unused) {
  steps_at_finish = steps;
  finish(unused);
}

static void queue_a_task(void) {
  schedule_on(scene.scheduler, note_finish, NULL);
}

/* A majority is enough, since a loaded machine may keep the monitor or a new thread waiting. */
static void assert_mostly_prompt(void (*make_ready)(void)) {
  unsigned most_steps = rota_cpu_count() * PROMPT_US / STEP_US;
  unsigned late = 0;
  for (unsigned trial = 1; trial <= TRIALS; trial++) {
    await_steps(20);
    make_ready();
    unsigned limit = steps + most_steps;
    eventually(latch_count(&scene.finished) == trial || steps > limit + 20 * most_steps);
    assert_int_equal(latch_count(&scene.finished), trial);
    late += steps_at_finish > limit;
  }
  assert_in_range(late, 0, TRIALS / 2);
}

static void assert_gives_way(rota_fn long_work) {
  start_long_work(long_work);
  assert_mostly_prompt(queue_a_task);
}

static void a_loop_gives_way_to_a_queued_task(void **state UNUSED) {
  assert_gives_way(run_loop);
}

static void a_reduce_gives_way_to_a_queued_task(void **state UNUSED) {
  assert_gives_way(run_reduce);
}

static void a_scope_gives_way_to_a_queued_task(void **state UNUSED) {
  assert_gives_way(run_scope);
}

static void a_pipeline_gives_way_to_a_queued_task(void **state UNUSED) {
  assert_gives_way(run_pipeline);
}

static void a_fork_tree_gives_way_to_a_queued_task(void **state UNUSED) {
  assert_gives_way(run_fork_tree);
}

static void attach_and_run_loop(void *unused) {
  CHECK_OK(rota_scheduler_attach(scene.scheduler));
  run_loop(unused);
  CHECK_OK(rota_current_detach());
}

static void an_outside_threads_loop_gives_way_to_a_queued_task(void **state UNUSED) {
  scene.scheduler = new_scheduler(NULL);
  uv_thread_t thread = start_thread(attach_and_run_loop, NULL);
  assert_mostly_prompt(queue_a_task);
  gate_open(&scene.go);
  join_thread(thread);
}

static rota_context *_Atomic sleeper;

static void finish_at_each_wake_up(void *unused) {
  sleeper = rota_context_current();
  for (size_t i = 0; i < TRIALS; i++) {
    CHECK_OK(rota_context_block());
    note_finish(unused);
  }
}

static void wake_the_sleeper(void) {
  unblock_context(sleeper);
}

/* With one slot, a fiber scheduler has both on one thread. */
static void assert_gives_way_to_a_woken_task(rota_fn long_work) {
  scene.scheduler = new_scheduler_with_slots(1);
  schedule_on(scene.scheduler, finish_at_each_wake_up, NULL);
  eventually(sleeper);
  start_long_work(long_work);
  assert_mostly_prompt(wake_the_sleeper);
}

static void a_loop_gives_way_to_a_woken_task(void **state UNUSED) {
  assert_gives_way_to_a_woken_task(run_loop);
}

static void a_scope_gives_way_to_a_woken_task(void **state UNUSED) {
  assert_gives_way_to_a_woken_task(run_scope);
}

static void a_pipeline_gives_way_to_a_woken_task(void **state UNUSED) {
  assert_gives_way_to_a_woken_task(run_pipeline);
}

static void a_fork_tree_gives_way_to_a_woken_task(void **state UNUSED) {
  assert_gives_way_to_a_woken_task(run_fork_tree);
}

static void tasks_that_restart_themselves_give_way_to_a_woken_task(void **state UNUSED) {
  assert_gives_way_to_a_woken_task(run_local_chain);
}

static void queue_many_loops(void *unused UNUSED) {
  schedule_many(scene.scheduler, 100, run_loop);
}

static void many_loops_give_way_to_a_woken_task(void **state UNUSED) {
  assert_gives_way_to_a_woken_task(queue_many_loops);
}

static void sleep_often(void *unused) {
  unsigned late = 0;
  while (steps == 0)
    rota_sleep(1);
  for (unsigned trial = 0; trial < TRIALS; trial++) {
    unsigned limit = steps + PROMPT_US / STEP_US;
    rota_sleep(1);
    late += steps > limit;
  }
  CHECK(late <= TRIALS / 2);
  finish(unused);
}

static void assert_gives_way_when_a_sleep_ends(rota_fn long_work) {
  scene.scheduler = new_scheduler_with_slots(1);
  schedule_on(scene.scheduler, sleep_often, NULL);
  start_long_work(long_work);
  assert_true(latch_wait(&scene.finished, 1));
}

static void a_loop_gives_way_when_a_sleep_ends(void **state UNUSED) {
  assert_gives_way_when_a_sleep_ends(run_loop);
}

static void a_fork_tree_gives_way_when_a_sleep_ends(void **state UNUSED) {
  assert_gives_way_when_a_sleep_ends(run_fork_tree);
}

static void tasks_that_wake_each_other_give_way_when_a_sleep_ends(void **state UNUSED) {
  assert_gives_way_when_a_sleep_ends(run_rally);
}

/* How soon many tasks finish. */

static void step_and_finish(void *unused) {
  compute_for_us(STEP_US);
  note_finish(unused);
}

/* Returns how many steps the long work took meanwhile. */
static unsigned await_backlog(unsigned count) {
  unsigned start = steps;
  eventually(latch_count(&scene.finished) == count || steps - start > count * MOST_STEPS_FOR_ONE);
  assert_int_equal(latch_count(&scene.finished), count);
  return steps - start;
}

static void assert_backlog_catches_up(rota_fn long_work) {
  start_long_work(long_work);
  schedule_many(scene.scheduler, BACKLOG, step_and_finish);
  await_backlog(BACKLOG);
}

static void a_backlog_catches_up_beside_tasks_that_wake_each_other(void **state UNUSED) {
  assert_backlog_catches_up(run_rally);
}

static void a_backlog_catches_up_beside_a_task_that_restarts_itself(void **state UNUSED) {
  assert_backlog_catches_up(run_local_chain);
}

static void a_backlog_catches_up_beside_a_loop(void **state UNUSED) {
  assert_backlog_catches_up(run_loop);
}

static void a_backlog_catches_up_beside_a_fork_tree(void **state UNUSED) {
  assert_backlog_catches_up(run_fork_tree);
}

static void step_and_rejoin_group(void *unused) {
  if (take_step(unused) == 0)
    CHECK_OK(rota_group_schedule(scene.group, step_and_rejoin_group, NULL));
}

static void a_backlog_catches_up_beside_a_group_that_never_empties(void **state UNUSED) {
  scene.scheduler = new_scheduler(NULL);
  scene.group = new_group(scene.scheduler, NULL);
  for (size_t i = 0; i < 4; i++)
    assert_int_equal(rota_group_schedule(scene.group, step_and_rejoin_group, NULL), 0);
  assert_backlog_catches_up(do_nothing);
}

static int step_and_finish_task(void *unused) {
  step_and_finish(unused);
  return 0;
}

static void bury_a_backlog(void *unused) {
  for (size_t i = 0; i < BACKLOG; i++)
    CHECK_OK(rota_task_start(NULL, step_and_finish_task, NULL, NULL));
  run_local_chain(unused);
}

static void old_local_tasks_catch_up_beside_a_task_that_restarts_itself(void **state UNUSED) {
  start_long_work(bury_a_backlog);
  await_backlog(BACKLOG);
}

static void a_loop_goes_on_while_a_backlog_catches_up(void **state UNUSED) {
  enum { LONG_BACKLOG = 4 * BACKLOG };
  start_long_work(run_loop);
  schedule_many(scene.scheduler, LONG_BACKLOG, step_and_finish);
  assert_true(await_backlog(LONG_BACKLOG) >= LONG_BACKLOG / 5);
}

/* Giving way costs a thread, so work must not give way to its own pieces. The slots are fixed, or a
 * worker that sleeps on one of ThreadSanitizer's own locks would rightly be replaced. */
static void assert_adds_no_threads(rota_fn long_work) {
  scene.scheduler = new_scheduler_with_slots(rota_cpu_count());
  start_long_work(long_work);
  await_steps(rota_cpu_count() * WATCH_MS * 1000 / STEP_US);
  assert_in_range(stats_of(scene.scheduler).threads_started, 1, rota_cpu_count());
}

static void a_loop_alone_adds_no_threads(void **state UNUSED) {
  assert_adds_no_threads(run_loop);
}

static void a_fork_tree_alone_adds_no_threads(void **state UNUSED) {
  assert_adds_no_threads(run_fork_tree);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_CPUS(a_loop_gives_way_to_a_queued_task, 2),
      ON_CPUS(a_reduce_gives_way_to_a_queued_task, 2),
      ON_CPUS(a_scope_gives_way_to_a_queued_task, 2),
      ON_CPUS(a_pipeline_gives_way_to_a_queued_task, 2),
      ON_CPUS(a_fork_tree_gives_way_to_a_queued_task, 2),
      ON_CPUS(an_outside_threads_loop_gives_way_to_a_queued_task, 2),
      ON_CPUS(a_loop_gives_way_to_a_woken_task, 1),
      ON_CPUS(a_scope_gives_way_to_a_woken_task, 1),
      ON_CPUS(a_pipeline_gives_way_to_a_woken_task, 1),
      ON_CPUS(a_fork_tree_gives_way_to_a_woken_task, 1),
      ON_CPUS(tasks_that_restart_themselves_give_way_to_a_woken_task, 1),
      ON_CPUS(many_loops_give_way_to_a_woken_task, 1),
      ON_CPUS(a_loop_gives_way_when_a_sleep_ends, 1),
      ON_CPUS(a_fork_tree_gives_way_when_a_sleep_ends, 1),
      ON_CPUS(tasks_that_wake_each_other_give_way_when_a_sleep_ends, 1),
      ON_CPUS(a_backlog_catches_up_beside_tasks_that_wake_each_other, 1),
      ON_CPUS(a_backlog_catches_up_beside_a_task_that_restarts_itself, 1),
      ON_CPUS(a_backlog_catches_up_beside_a_loop, 2),
      ON_CPUS(a_backlog_catches_up_beside_a_fork_tree, 2),
      ON_CPUS(a_backlog_catches_up_beside_a_group_that_never_empties, 1),
      ON_CPUS(old_local_tasks_catch_up_beside_a_task_that_restarts_itself, 1),
      ON_CPUS(a_loop_goes_on_while_a_backlog_catches_up, 1),
      ON_CPUS(a_loop_alone_adds_no_threads, 2),
      ON_CPUS(a_fork_tree_alone_adds_no_threads, 2),
  };
  return RUN_TESTS(tests, argc, argv);
}
