/* The mutex excludes, and nobody sleeps while it is free. */
#include "tests/model/scenarios/stage.h"

#include <stdlib.h>
#include <uv.h>

enum { VISITORS = 3 };

static struct shared {
  rota_mutex mutex;
  unsigned visits_left;
} * shared;

static struct latch visits;

static void prepare(unsigned count) {
  CHECK(shared = calloc(1, sizeof *shared));
  shared->visits_left = count;
}

/* The last visitor frees it, perhaps before the unlock that let it in has returned. */
static void finish_visit(void) {
  bool is_last = --shared->visits_left == 0;
  model_signal(&visits);
  stage_dawdle();
  CHECK(rota_mutex_unlock(&shared->mutex) == 0);
  if (is_last)
    free(shared);
}

static void visit(void *arg) {
  (void)arg;
  CHECK(rota_mutex_lock(&shared->mutex) == 0);
  finish_visit();
}

static void visit_twice(void *arg) {
  visit(arg);
  if (model_choose(2) && rota_mutex_try_lock(&shared->mutex) == 0)
    finish_visit();
  else
    visit(arg);
}

SCENARIO(mutex_excludes_wakes_each_waiter_and_may_be_freed_at_once, 1200) {
  unsigned threads[VISITORS];
  prepare(2 * VISITORS);
  for (unsigned i = 0; i < VISITORS; i++)
    threads[i] = model_spawn(visit_twice, NULL);
  for (unsigned i = 0; i < VISITORS; i++)
    model_join(threads[i]);
}

static void visit_or_time_out(void *arg) {
  (void)arg;
  int error = rota_mutex_lock_for(&shared->mutex, 1);
  CHECK(error == 0 || error == ROTA_ETIMEDOUT);
  if (!error)
    finish_visit();
}

/* A waiter that was woken, and finds the mutex taken again, leaves with the others unmarked. */
SCENARIO(mutex_waiter_that_times_out_strands_no_other, 1200) {
  prepare(UINT32_MAX);
  CHECK(rota_mutex_lock(&shared->mutex) == 0);
  unsigned threads[] = {model_spawn(visit_or_time_out, NULL), model_spawn(visit, NULL)};
  finish_visit();
  visit(NULL);
  model_join(threads[0]);
  model_join(threads[1]);
  free(shared);
}

SCENARIO(mutex_is_kept_for_a_waiter_that_has_waited_long, 150) {
  prepare(2);
  CHECK(rota_mutex_lock(&shared->mutex) == 0);
  unsigned waiter = model_spawn(visit, NULL);
  stage_let_others_sleep();
  uint64_t expiry = uv_hrtime() + OVERTAKEN_AFTER;
  CHECK(rota_mutex_unlock(&shared->mutex) == 0);
  CHECK(rota_mutex_lock(&shared->mutex) == 0);
  CHECK(visits.count == 1 || uv_hrtime() >= expiry);
  finish_visit();
  model_join(waiter);
}

static struct latch slot_taken;

static void hold_slot_until_visits(void *count) {
  model_signal(&slot_taken);
  model_await(&visits, *(const unsigned *)count);
}

/* The first in line is a task whose only slot is held until the others have had the mutex. */
SCENARIO_ON_BOTH_KINDS(mutex_goes_to_a_waiter_that_can_run, 150) {
  static unsigned outsiders = 3;
  prepare(1 + outsiders);
  stage_open(1);
  CHECK(rota_mutex_lock(&shared->mutex) == 0);
  stage_schedule(visit, NULL);
  stage_schedule(hold_slot_until_visits, &outsiders);
  model_await(&slot_taken, 1);
  unsigned threads[] = {model_spawn(visit, NULL), model_spawn(visit, NULL)};
  model_allow_idle(outsiders * OVERTAKEN_AFTER);
  finish_visit();
  model_join(threads[0]);
  model_join(threads[1]);
  stage_close();
}

static rota_event *event;

static void wait_with_the_mutex(void *arg) {
  (void)arg;
  CHECK(rota_mutex_lock(&shared->mutex) == 0);
  CHECK(rota_event_wait(event, ROTA_FOREVER) == 0);
  finish_visit();
}

SCENARIO(mutex_holder_with_no_slot_borrows_its_waiters_cpu, 150) {
  static unsigned both = 2;
  prepare(both);
  CHECK(rota_event_create(&event) == 0);
  stage_open_with((rota_policy){.max_concurrency = 1, .priority = ROTA_PRIORITY_LOW});
  stage_schedule(wait_with_the_mutex, NULL);
  stage_schedule(hold_slot_until_visits, &both);
  model_await(&slot_taken, 1);
  unsigned lender = model_spawn(visit, NULL);
  rota_event_set(event);
  model_join(lender);
  stage_close();
  rota_event_release(event);
}
