/* A loop whose posters are preempted at the worst moments, and one with no memory. The linker
 * routes the library's malloc and eventfd_write through here. */
#include "tests/executors/test_loop.h"

#include <poll.h>
#include <sys/eventfd.h>

static struct test_loop loop;
static size_t runs;

enum pause_point { NOWHERE, BEFORE_RING, AFTER_RING };
static _Thread_local enum pause_point pause_at;
static _Thread_local bool has_no_memory;
static _Thread_local size_t mallocs_to_fail;
static struct gate paused, resumed;
static atomic_uint rings;

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);
int __real_eventfd_write(int fd, eventfd_t value);
int __wrap_eventfd_write(int fd, eventfd_t value);

void *__wrap_malloc(size_t size) {
  if (mallocs_to_fail > 0) {
    mallocs_to_fail--;
    return NULL;
  }
  return has_no_memory ? NULL : __real_malloc(size);
}

static void pause_if(enum pause_point point) {
  if (pause_at == point) {
    gate_open(&paused);
    gate_wait(&resumed);
  }
}

int __wrap_eventfd_write(int fd, eventfd_t value) {
  rings++;
  pause_if(BEFORE_RING);
  int result = __real_eventfd_write(fd, value);
  CHECK_OK(result);
  pause_if(AFTER_RING);
  return result;
}

static void start(void) {
  runs = 0;
  rings = 0;
  paused = resumed = (struct gate){0};
  loop_open(&loop, ROTA_KEEP_ALIVE_UNTIL_CLOSED);
}

static void post_and_pause(void *point) {
  pause_at = (enum pause_point)as_number(point);
  CHECK_OK(rota_loop_post(loop.binding, add_one, &runs));
}

static void a_preempted_poster_holds_up_neither_other_posts_nor_the_close(void **state) {
  (void)state;
  for (size_t point = BEFORE_RING; point <= AFTER_RING; point++) {
    start();
    uv_thread_t thread;
    assert_int_equal(uv_thread_create(&thread, post_and_pause, as_arg(point)), 0);
    assert_true(gate_wait(&paused));
    run_on_thread(post_and_pause, as_arg(NOWHERE));
    loop_run_until(&loop, &runs, 2);
    loop_finish(&loop);
    gate_open(&resumed);
    uv_thread_join(&thread);
    assert_int_equal(runs, 2);
  }
}

static void post_many(void *unused) {
  (void)unused;
  for (size_t i = 0; i < 1000; i++)
    post_and_pause(as_arg(NOWHERE));
}

static void a_burst_wakes_the_loop_once_and_an_idle_loop_sleeps(void **state) {
  (void)state;
  start();
  run_on_thread(post_many, NULL);
  loop_run_until(&loop, &runs, 1000);
  loop_poll(&loop);
  assert_int_equal(rings, 1);
  assert_int_equal(poll(&(struct pollfd){uv_backend_fd(&loop.uv), POLLIN, 0}, 1, 0), 0);
  loop_finish(&loop);
}

static void record_after_all_posts(int result, void *outcome) {
  CHECK_EQUAL(runs, ((struct outcome *)outcome)->result);
  record_outcome(result, outcome);
}

static void without_memory_new_work_is_refused_and_accepted_work_arrives(void **state) {
  (void)state;
  static struct outcome fired, canceled;
  start();
  rota_event *event = new_event();
  rota_event *never = new_event();
  assert_int_equal(rota_loop_on_event(loop.binding, event, record_after_all_posts, &fired), 0);
  assert_int_equal(rota_loop_on_event(loop.binding, never, record_outcome, &canceled), 0);
  assert_int_equal(rota_loop_post(loop.binding, add_one, &runs), 0);

  has_no_memory = true;
  CHECK_EQUAL(rota_loop_on_event(loop.binding, event, record_outcome, &fired), ROTA_ENOMEM);
  int accepted = 1;
  int error;
  while ((error = rota_loop_post(loop.binding, add_one, &runs)) == 0)
    accepted++;
  CHECK_EQUAL(error, ROTA_ENOMEM);
  fired.result = accepted;
  rota_event_set(event);
  loop_finish(&loop);
  has_no_memory = false;

  assert_int_equal(runs, accepted);
  assert_int_equal(fired.calls, 1);
  assert_int_equal(fired.result, 0);
  assert_int_equal(canceled.calls, 1);
  assert_int_equal(canceled.result, ROTA_ECANCELED);
  rota_event_release(event);
  rota_event_release(never);
}

static void fail_mallocs(void *count) {
  mallocs_to_fail = as_number(count);
}

static void check_that_they_failed(void *unused) {
  (void)unused;
  CHECK_EQUAL(mallocs_to_fail, 0);
}

static int leave_no_memory_for_the_reply(void *unused) {
  check_that_they_failed(unused);
  mallocs_to_fail = 2;
  return 0;
}

static void an_offloaded_task_runs_and_replies_once_memory_is_back(void **state) {
  (void)state;
  static struct outcome replied;
  start();
  rota_task_options options = {.done = record_outcome, .done_executor = loop.executor};
  assert_int_equal(rota_current_schedule(fail_mallocs, as_arg(3)), 0);
  assert_int_equal(rota_task_start(NULL, leave_no_memory_for_the_reply, &replied, &options), 0);
  assert_int_equal(rota_current_schedule(check_that_they_failed, NULL), 0);
  loop_finish(&loop);
  assert_int_equal(replied.calls, 1);
  assert_int_equal(replied.result, 0);
}

static int refuse(rota_work *work, void *unused) {
  (void)work;
  (void)unused;
  CHECK(!"work was submitted without memory");
  return ROTA_ECLOSED;
}

static void without_memory_a_users_executor_fails_cleanly(void **state) {
  (void)state;
  rota_executor_options options = {.submit = refuse};
  rota_executor *executor, *unused;
  assert_int_equal(rota_executor_create(&executor, &options), 0);
  has_no_memory = true;
  CHECK_EQUAL(rota_executor_create(&unused, &options), ROTA_ENOMEM);
  CHECK_EQUAL(rota_executor_schedule(executor, do_nothing, NULL, 0), ROTA_ENOMEM);
  has_no_memory = false;
  rota_executor_release(executor);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(a_preempted_poster_holds_up_neither_other_posts_nor_the_close),
      TEST(a_burst_wakes_the_loop_once_and_an_idle_loop_sleeps),
      TEST(without_memory_new_work_is_refused_and_accepted_work_arrives),
      TEST_WITH_WORKERS(an_offloaded_task_runs_and_replies_once_memory_is_back, 1),
      TEST(without_memory_a_users_executor_fails_cleanly),
  };
  return RUN_TESTS(tests, argc, argv);
}
