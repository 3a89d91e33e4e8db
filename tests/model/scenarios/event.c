/* Events between outside threads. */
#include "tests/model/scenarios/stage.h"

#include <string.h>

static rota_event *events[2];
static bool written[2]; /* plain: each before its event is set */

static void create_events(void) {
  for (unsigned i = 0; i < 2; i++)
    CHECK(rota_event_create(&events[i]) == 0);
}

static void join_and_release(unsigned first, unsigned second) {
  model_join(first);
  model_join(second);
  for (unsigned i = 0; i < 2; i++)
    rota_event_release(events[i]);
}

static void write_and_set(void *flag) {
  *(bool *)flag = true;
  rota_event_set(events[(bool *)flag - written]);
}

static void set_after_a_millisecond(void *flag) {
  model_sleep(MILLISECOND + model_choose(200) * MICROSECOND);
  write_and_set(flag);
}

/* A waker that is not yet done with the waiter's stack races with this. */
static void reuse_the_stack(void) {
  char frames[1024];
  memset(frames, 0, sizeof frames);
}

static void wait_for_first(void *arg) {
  (void)arg;
  CHECK(rota_event_wait(events[0], ROTA_FOREVER) == 0);
  reuse_the_stack();
  CHECK(written[0]);
}

SCENARIO(event_set_wakes_every_waiter, 1500) {
  create_events();
  unsigned waiter = model_spawn(wait_for_first, NULL);
  unsigned setter = model_spawn(write_and_set, &written[0]);
  wait_for_first(NULL);
  join_and_release(waiter, setter);
}

SCENARIO(event_may_be_freed_by_the_waiter_that_it_woke, 1500) {
  CHECK(rota_event_create(&events[0]) == 0);
  unsigned setter = model_spawn(write_and_set, &written[0]);
  wait_for_first(NULL);
  rota_event_release(events[0]);
  model_join(setter);
}

SCENARIO(event_is_not_touched_by_a_waiter_that_it_has_woken, 100) {
  CHECK(rota_event_create(&events[0]) == 0);
  unsigned waiter = model_spawn(wait_for_first, NULL);
  stage_let_others_sleep();
  write_and_set(&written[0]);
  rota_event_release(events[0]);
  model_join(waiter);
}

SCENARIO(event_reset_at_once_still_wakes_those_who_waited, 400) {
  create_events();
  unsigned first = model_spawn(wait_for_first, NULL);
  unsigned second = model_spawn(wait_for_first, NULL);
  stage_let_others_sleep();
  write_and_set(&written[0]);
  rota_event_reset(events[0]);
  join_and_release(first, second);
}

SCENARIO(event_timeout_racing_a_set_has_one_outcome, 1500) {
  create_events();
  model_allow_idle(2 * MILLISECOND);
  unsigned waiter = model_spawn(wait_for_first, NULL);
  unsigned setter = model_spawn(set_after_a_millisecond, &written[0]);
  int outcome = rota_event_wait(events[0], 1);
  CHECK(outcome == ROTA_ETIMEDOUT || (outcome == 0 && written[0]));
  wait_for_first(NULL); /* a wake-up left over would end this too soon */
  join_and_release(waiter, setter);
}

SCENARIO(event_wait_any_names_one_that_was_set, 1500) {
  create_events();
  unsigned first = model_spawn(write_and_set, &written[0]);
  unsigned second = model_spawn(write_and_set, &written[1]);
  int index = rota_event_wait_any(events, 2, ROTA_FOREVER);
  CHECK((index == 0 || index == 1) && written[index]);
  wait_for_first(NULL);
  join_and_release(first, second);
}

SCENARIO(event_wait_all_sees_the_last_set, 1500) {
  create_events();
  unsigned first = model_spawn(write_and_set, &written[0]);
  unsigned second = model_spawn(write_and_set, &written[1]);
  CHECK(rota_event_wait_all(events, 2, ROTA_FOREVER) == 0);
  CHECK(written[0] && written[1]);
  join_and_release(first, second);
}

static void set_one_at_a_time(void *arg) {
  (void)arg;
  for (unsigned i = 0; i < 4; i++) {
    rota_event_set(events[i % 2]);
    rota_event_reset(events[i % 2]);
  }
}

static void wait_for_both_in_vain(void *arg) {
  (void)arg;
  CHECK(rota_event_wait_all(events, 2, model_choose(2)) == ROTA_ETIMEDOUT);
}

SCENARIO(event_wait_all_needs_them_set_at_one_moment, 1500) {
  create_events();
  model_allow_idle(3 * MILLISECOND);
  unsigned setter = model_spawn(set_one_at_a_time, NULL);
  unsigned waiter = model_spawn(wait_for_both_in_vain, NULL);
  wait_for_both_in_vain(NULL);
  join_and_release(setter, waiter);
}

static void wait_for_both(void *arg) {
  (void)arg;
  CHECK(rota_event_wait_all(events, 2, ROTA_FOREVER) == 0);
}

/* Both were set when the second was seen to be, however soon the first is then reset. */
SCENARIO(event_wait_all_misses_no_moment_that_another_thread_saw, 800) {
  create_events();
  rota_event_set(events[0]);
  unsigned waiter = model_spawn(wait_for_both, NULL);
  stage_let_others_sleep();
  unsigned setter = model_spawn(write_and_set, &written[1]);
  while (rota_event_wait(events[1], 0) != 0)
    model_yield();
  rota_event_reset(events[0]);
  join_and_release(waiter, setter);
}

SCENARIO(event_wait_all_that_leaves_takes_no_other_with_it, 800) {
  create_events();
  model_allow_idle(2 * MILLISECOND);
  unsigned waiter = model_spawn(wait_for_both, NULL);
  model_join(model_spawn(wait_for_both_in_vain, NULL));
  unsigned setter = model_spawn(write_and_set, &written[1]);
  write_and_set(&written[0]);
  join_and_release(waiter, setter);
}
