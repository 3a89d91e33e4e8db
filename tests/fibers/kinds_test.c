/* The two kinds together: what runs on which, and waits that cross between them. */
#include "tests/fibers/stage.h"

static int expect_thread(void *unused UNUSED) {
  CHECK(!is_on_fiber());
  finish(NULL);
  return 0;
}

static void expect_thread_lightly(void *unused) {
  expect_thread(unused);
}

static int expect_thread_for_range(size_t begin UNUSED, size_t end UNUSED, void *unused) {
  return expect_thread(unused);
}

static int expect_thread_for_item(void *item UNUSED, void *unused) {
  return expect_thread(unused);
}

static int expect_thread_next(int result UNUSED, void *unused) {
  return expect_thread(unused);
}

static void expect_thread_when_done(int result UNUSED, void *unused) {
  expect_thread(unused);
}

static void wait_and_release(rota_task *task) {
  CHECK_OK(rota_task_wait(task, ROTA_FOREVER, NULL));
  rota_task_release(task);
}

/* Each of these gives `executor` one piece of work, which it might be tempted to run inline. */

static void start_and_wait(rota_executor *executor) {
  rota_task *task = NULL;
  CHECK_OK(rota_task_start(&task, expect_thread, NULL, &(rota_task_options){.executor = executor}));
  wait_and_release(task);
}

static void run_a_loop(rota_executor *executor) {
  rota_parallel_options options = {.executor = executor};
  CHECK_OK(rota_parallel_for(0, 1, expect_thread_for_range, NULL, &options));
}

static int make_no_item(void *item, void *unused) {
  expect_thread_for_item(item, unused);
  return ROTA_ECLOSED;
}

static void run_a_pipeline(rota_executor *executor) {
  rota_pipeline pipeline = {.item_size = 1,
                            .source = make_no_item,
                            .stages = &(rota_stage){.fn = expect_thread_for_item},
                            .stage_count = 1,
                            .executor = executor};
  CHECK_OK(rota_pipeline_run(&pipeline));
}

static void complete_a_promise(rota_executor *executor) {
  rota_promise *promise = NULL;
  rota_task *promised = NULL, *next = NULL;
  rota_task_options options = {.executor = executor};
  CHECK_OK(rota_promise_create(&promise, &promised));
  CHECK_OK(rota_task_then(&next, promised, expect_thread_next, NULL, &options));
  CHECK_OK(rota_promise_complete(promise, 0));
  rota_promise_release(promise);
  rota_task_release(promised);
  wait_and_release(next);
}

static void send_to_an_agent(rota_executor *executor) {
  rota_channel *channel = NULL;
  rota_task *agent = NULL;
  rota_agent_options options = {.executor = executor};
  CHECK_OK(rota_channel_create(&channel, 1, 1));
  CHECK_OK(rota_agent_start(&agent, channel, expect_thread_for_item, NULL, &options));
  CHECK_OK(rota_channel_send(channel, "", 0, NULL));
  rota_channel_release(channel);
  wait_and_release(agent);
}

static void (*const ways_to_give_work[])(rota_executor *) = {
    start_and_wait, run_a_loop, run_a_pipeline, complete_a_promise, send_to_an_agent};

static void give_work_to(void *executor) {
  CHECK(is_on_fiber());
  for (size_t i = 0; i < COUNT_OF(ways_to_give_work); i++) {
    ways_to_give_work[i](executor);
    CHECK_EQUAL(latch_count(&scene.finished), i + 1);
  }
}

static void work_for_a_thread_scheduler_never_runs_on_a_fiber(void **state UNUSED) {
  scene.other = new_scheduler(NULL);
  run_as_task(scene.scheduler, give_work_to, rota_scheduler_executor(scene.other));
}

static void work_for_its_limited_group_never_runs_on_a_fiber(void **state UNUSED) {
  scene.other = new_scheduler(NULL);
  scene.group = new_group(scene.other, &(rota_group_options){.max_concurrency = 1});
  run_as_task(scene.scheduler, give_work_to, rota_group_executor(scene.group));
}

static int attach_and_give_work(void *unused UNUSED) {
  rota_scope scope;
  CHECK_OK(rota_scheduler_attach(scene.other));
  give_work_to(NULL);
  CHECK_OK(rota_invoke(expect_thread, NULL, expect_thread, NULL));
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, expect_thread, NULL);
  CHECK_OK(rota_scope_wait(&scope));
  CHECK_OK(rota_current_detach());
  return 0;
}

/* With enough forks before it for the next to be hidden. */
static int fork_then_attach(void *unused) {
  for (size_t i = 0; i < 1000; i++)
    CHECK_OK(rota_invoke(succeed, NULL, succeed, NULL));
  return attach_and_give_work(unused);
}

static void attach_inside_a_fork(void *unused) {
  CHECK_OK(rota_invoke(fork_then_attach, unused, succeed, NULL));
}

static void work_for_an_attached_thread_scheduler_never_runs_on_a_fiber(void **state UNUSED) {
  scene.other = new_scheduler(NULL);
  run_as_task(scene.scheduler, attach_inside_a_fork, NULL);
  assert_int_equal(latch_count(&scene.finished), COUNT_OF(ways_to_give_work) + 3);
}

static void a_done_callback_for_a_thread_scheduler_runs_on_a_thread(void **state UNUSED) {
  scene.other = new_scheduler(NULL);
  rota_task_options options = {.executor = rota_scheduler_executor(scene.scheduler),
                               .done = expect_thread_when_done,
                               .done_executor = rota_scheduler_executor(scene.other)};
  assert_int_equal(rota_task_start(NULL, succeed, NULL, &options), 0);
  assert_true(latch_wait(&scene.finished, 1));
}

static void a_long_running_task_runs_on_a_thread(void **state UNUSED) {
  rota_task_options options = {.executor = rota_scheduler_executor(scene.scheduler),
                               .flags = ROTA_TASK_LONG_RUNNING};
  assert_int_equal(rota_task_start(NULL, expect_thread, NULL, &options), 0);
  assert_true(latch_wait(&scene.finished, 1));
}

static void nap(void *unused UNUSED) {
  rota_sleep(1);
}

static void nap_on_a_thread(void *unused) {
  nap(unused);
  expect_thread_lightly(unused);
}

static void hooks_run_on_the_thread_and_may_wait(void **state UNUSED) {
  rota_scheduler *scheduler = new_scheduler(&(rota_policy){.kind = ROTA_FIBERS,
                                                           .max_threads = 1,
                                                           .on_thread_start = nap_on_a_thread,
                                                           .on_thread_stop = nap_on_a_thread});
  run_as_task(scheduler, nap, NULL);
  finish_scheduler(scheduler);
  assert_int_equal(latch_count(&scene.finished), 2);
}

/* Waits across kinds. Member 0 is the main thread, and the rest alternate between the kinds in
 * pairs, so that each kind wakes each. */

enum { MEMBERS = 9 };

static void run_members(rota_fn member) {
  scene.other = new_scheduler(NULL);
  for (size_t i = 1; i < MEMBERS; i++)
    schedule_on(i / 2 % 2 ? scene.other : scene.scheduler, member, as_arg(i));
  member(as_arg(0));
  assert_true(latch_wait(&scene.finished, MEMBERS));
}

static rota_channel *ring[MEMBERS];

static void pass_count_on(void *number) {
  size_t own = as_number(number), count = 0;
  for (size_t lap = 0; lap < scaled(1000); lap++) {
    if (own + lap > 0)
      CHECK_OK(rota_channel_receive(ring[own], &count, patience_ms(), NULL));
    CHECK_EQUAL(count++, lap * MEMBERS + own);
    CHECK_OK(rota_channel_send(ring[(own + 1) % MEMBERS], &count, patience_ms(), NULL));
  }
  finish(NULL);
}

static void a_message_goes_round_fibers_and_threads(void **state UNUSED) {
  for (size_t i = 0; i < MEMBERS; i++)
    assert_int_equal(rota_channel_create(&ring[i], sizeof(size_t), 1), 0);
  run_members(pass_count_on);
  for (size_t i = 0; i < MEMBERS; i++)
    rota_channel_release(ring[i]);
}

static rota_mutex mutex;
static size_t guarded; /* under `mutex` */

static void count_under_the_mutex(void *unused) {
  for (size_t i = 0; i < scaled(500); i++) {
    CHECK_OK(rota_mutex_lock(&mutex));
    size_t before = guarded;
    if (i % 8 == 0)
      rota_yield();
    guarded = before + 1;
    CHECK_OK(rota_mutex_unlock(&mutex));
  }
  finish(unused);
}

static void fibers_and_threads_share_a_mutex(void **state UNUSED) {
  guarded = 0;
  run_members(count_under_the_mutex);
  assert_int_equal(guarded, MEMBERS * scaled(500));
}

static int hop(size_t depth, size_t end UNUSED, void *unused UNUSED) {
  if (depth == 0)
    return finish_task(NULL);
  rota_parallel_options options = {
      .executor = rota_scheduler_executor(depth % 2 ? scene.scheduler : scene.other)};
  CHECK(depth % 2 == 0 || !is_on_fiber());
  return rota_parallel_for(depth - 1, depth, hop, NULL, &options);
}

static void hop_to_and_fro(void *unused) {
  CHECK_OK(hop(20, 21, unused));
}

static void algorithms_nest_to_and_fro_between_the_kinds(void **state UNUSED) {
  run_members(hop_to_and_fro);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_FIBERS(work_for_a_thread_scheduler_never_runs_on_a_fiber, 1),
      ON_FIBERS(work_for_its_limited_group_never_runs_on_a_fiber, 1),
      ON_FIBERS(work_for_an_attached_thread_scheduler_never_runs_on_a_fiber, 1),
      ON_FIBERS(a_done_callback_for_a_thread_scheduler_runs_on_a_thread, 1),
      ON_FIBERS(a_long_running_task_runs_on_a_thread, 1),
      SCENE_TEST(hooks_run_on_the_thread_and_may_wait),
      ON_FIBERS_AT_EACH_SIZE(a_message_goes_round_fibers_and_threads),
      ON_FIBERS_AT_EACH_SIZE(fibers_and_threads_share_a_mutex),
      ON_FIBERS_AT_EACH_SIZE(algorithms_nest_to_and_fro_between_the_kinds),
  };
  return RUN_TESTS(tests, argc, argv);
}
