/* Setups and teardowns. Each test starts with no runtime and must leave none, so a leaked
 * reference or a stranded task fails the test that caused it. */
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>

rota_scheduler *new_scheduler(const rota_policy *policy) {
  rota_scheduler *scheduler = NULL;
  assert_int_equal(rota_scheduler_create(&scheduler, policy), 0);
  return scheduler;
}

rota_scheduler *new_scheduler_with_slots(unsigned slots) {
  return new_scheduler(&(rota_policy){.min_concurrency = slots, .max_concurrency = slots});
}

rota_group *new_group(rota_scheduler *scheduler, const rota_group_options *options) {
  rota_group *group = NULL;
  assert_int_equal(rota_scheduler_create_group(scheduler, &group, options), 0);
  return group;
}

rota_event *new_event(void) {
  rota_event *event = NULL;
  assert_int_equal(rota_event_create(&event), 0);
  return event;
}

rota_stats stats_of(rota_scheduler *scheduler) {
  rota_stats stats = {0};
  CHECK_OK(rota_scheduler_stats(scheduler, &stats));
  return stats;
}

static bool release_and_wait(rota_scheduler *scheduler) {
  rota_event *ended = new_event();
  bool finished = CHECK_OK(rota_scheduler_register_shutdown_event(scheduler, ended)) &&
                  CHECK(rota_scheduler_release(scheduler) >= 0) &&
                  CHECK_OK(rota_event_wait(ended, patience_ms()));
  rota_event_release(ended);
  return finished;
}

void finish_scheduler(rota_scheduler *scheduler) {
  assert_true(release_and_wait(scheduler));
}

struct errand {
  rota_fn fn;
  void *arg;
  struct gate done;
};

static void run_errand(void *arg) {
  struct errand *errand = arg;
  errand->fn(errand->arg);
  gate_open(&errand->done);
}

void run_as_task(rota_scheduler *scheduler, rota_fn fn, void *arg) {
  struct errand errand = {.fn = fn, .arg = arg};
  assert_int_equal(rota_scheduler_schedule(scheduler, run_errand, &errand), 0);
  assert_true(gate_wait(&errand.done));
}

static _Noreturn void give_up(void) {
  (void)fflush(stdout);
  (void)fputs("the test left the runtime running, so the remaining tests are not run\n", stderr);
  _Exit(EXIT_FAILURE);
}

int setup_plain(void **state) {
  (void)state;
  (void)fflush(stdout);
  reports_capture();
  return 0;
}

int teardown_plain(void **state) {
  (void)state;
  if (!CHECK_OK(rota_shutdown(patience_ms())))
    give_up();
  rota_default_policy_reset();
  return reports_discard() + take_failed_checks() == 0 ? 0 : -1;
}

int setup_workers(void **state) {
  struct fixture *fixture = *state;
  setup_plain(state);
  fixture->scheduler = new_scheduler_with_slots(fixture->workers);
  return rota_scheduler_attach(fixture->scheduler);
}

int teardown_workers(void **state) {
  struct fixture *fixture = *state;
  if (!CHECK_OK(rota_current_detach()) || !release_and_wait(fixture->scheduler))
    give_up();
  return teardown_plain(state);
}
