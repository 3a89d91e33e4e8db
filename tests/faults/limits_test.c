/* The kernel's own limits on processes and address space, each in an unprivileged child. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MIB = 1 << 20, WAITERS = 40 };

static struct latch finished;

/* Returns the limit that it replaced. */
static rlim_t set_limit(int resource, rlim_t value) {
  struct rlimit limit;
  assert_int_equal(getrlimit(resource, &limit), 0);
  rlim_t before = limit.rlim_cur;
  limit.rlim_cur = value;
  assert_int_equal(setrlimit(resource, &limit), 0);
  return before;
}

static rlim_t address_space_in_use(void) {
  char pages[64] = "";
  FILE *file = fopen("/proc/self/statm", "re");
  CHECK(file && fgets(pages, sizeof pages, file) && fclose(file) == 0);
  return (rlim_t)strtoull(pages, NULL, 10) * (rlim_t)getpagesize();
}

static void run_out_of_processes(void *unused) {
  (void)unused;
  rota_scheduler *scheduler = NULL;
  rlim_t usual = set_limit(RLIMIT_NPROC, 0);
  assert_int_equal(rota_scheduler_create(&scheduler, NULL), ROTA_ETHREAD);
  assert_int_equal(rota_current_schedule(arrive_at_latch, &finished), ROTA_ETHREAD);
  assert_int_equal(rota_invoke(arrive, &finished, arrive, &finished), 0);
  assert_int_equal(latch_count(&finished), 2);

  set_limit(RLIMIT_NPROC, usual);
  scheduler = new_scheduler(NULL);
  set_limit(RLIMIT_NPROC, 0);
  rota_task_options options = {.executor = rota_scheduler_executor(scheduler),
                               .flags = ROTA_TASK_LONG_RUNNING};
  assert_int_equal(rota_task_start(NULL, arrive, &finished, &options), ROTA_ETHREAD);
  assert_int_equal(rota_scheduler_schedule(scheduler, arrive_at_latch, &finished), 0);
  eventually(reports_take(ROTA_ETHREAD, ""));
  assert_int_equal(latch_count(&finished), 2);

  set_limit(RLIMIT_NPROC, usual);
  finish_scheduler(scheduler);
  assert_int_equal(latch_count(&finished), 3);
}

static void wait_and_arrive(void *event) {
  CHECK_OK(rota_event_wait(event, patience_ms()));
  latch_arrive(&finished);
}

static void run_out_of_room_for_stacks(void *unused) {
  (void)unused;
  rota_event *event = new_event();
  rota_scheduler *scheduler = new_scheduler(&(rota_policy){.stack_size = (size_t)32 * MIB});
  set_limit(RLIMIT_AS, address_space_in_use() + (rlim_t)256 * MIB);
  for (size_t i = 0; i < WAITERS; i++)
    assert_int_equal(rota_scheduler_schedule(scheduler, wait_and_arrive, event), 0);
  eventually(reports_take(ROTA_ETHREAD, ""));
  assert_in_range(stats_of(scheduler).blocked, 1, WAITERS - 1);
  /* The limit stays: the threads that there are do the rest. */
  rota_event_set(event);
  finish_scheduler(scheduler);
  assert_int_equal(latch_count(&finished), WAITERS);
  rota_event_release(event);
}

static void hold_the_slot(void *gate) {
  latch_arrive(&finished);
  wait_at_gate(gate);
}

static void run_out_of_heap(void *unused) {
  (void)unused;
  static struct gate gate;
  rota_scheduler *scheduler = new_scheduler_with_slots(1);
  assert_int_equal(rota_scheduler_schedule(scheduler, hold_the_slot, &gate), 0);
  latch_wait(&finished, 1);
  rlim_t usual = set_limit(RLIMIT_AS, address_space_in_use() + (rlim_t)4 * MIB);

  rota_channel *channel = NULL;
  assert_int_equal(rota_channel_create(&channel, ROTA_MAX_MESSAGE_SIZE, MIB), ROTA_ENOMEM);
  size_t accepted = 1;
  int result;
  while ((result = rota_scheduler_schedule(scheduler, arrive_at_latch, &finished)) == 0)
    accepted++;
  assert_int_equal(result, ROTA_ENOMEM);
  rota_task_options options = {.executor = rota_scheduler_executor(scheduler)};
  assert_int_equal(rota_task_start(NULL, arrive, &finished, &options), ROTA_ENOMEM);
  gate_open(&gate);
  latch_wait(&finished, accepted);

  set_limit(RLIMIT_AS, usual);
  finish_scheduler(scheduler);
  assert_true(accepted > 1000);
  assert_int_equal(latch_count(&finished), accepted);
}

static void at_the_process_limit_calls_fail_cleanly_and_accepted_work_runs_later(void **state) {
  (void)state;
  run_in_child(run_out_of_processes, NULL, &(struct child_options){.unprivileged = true});
}

static void limit_address_space(rota_fn body) {
  if (UNDER_ASAN || UNDER_TSAN)
    skip(); /* a sanitizer ends the program when it cannot map memory for itself */
  run_in_child(body, NULL, &(struct child_options){.unprivileged = true});
}

static void with_no_room_for_more_stacks_waiters_wait_and_none_is_lost(void **state) {
  (void)state;
  limit_address_space(run_out_of_room_for_stacks);
}

static void with_the_heap_full_work_is_refused_and_what_was_accepted_runs(void **state) {
  (void)state;
  limit_address_space(run_out_of_heap);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(at_the_process_limit_calls_fail_cleanly_and_accepted_work_runs_later),
      TEST(with_no_room_for_more_stacks_waiters_wait_and_none_is_lost),
      TEST(with_the_heap_full_work_is_refused_and_what_was_accepted_runs),
  };
  return RUN_TESTS(tests, argc, argv);
}
