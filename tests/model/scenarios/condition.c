/* A signal reaches a waiter that can use it, and a broadcast reaches all. */
#include "tests/model/scenarios/stage.h"

static rota_mutex mutex;
static rota_condition condition;
static unsigned units; /* under `mutex` */
static rota_token *token;
static struct latch taken;

static void join_all(const unsigned *threads, unsigned count) {
  for (unsigned i = 0; i < count; i++)
    model_join(threads[i]);
}

/* It signals with the mutex or after it, as the seed has it. */
static void add_units(unsigned count) {
  void (*wake)(rota_condition *) = count > 1 ? rota_condition_broadcast : rota_condition_signal;
  bool wakes_late = model_choose(2);
  stage_dawdle();
  CHECK(rota_mutex_lock(&mutex) == 0);
  units += count;
  if (!wakes_late)
    wake(&condition);
  CHECK(rota_mutex_unlock(&mutex) == 0);
  if (wakes_late)
    wake(&condition);
}

static void add_unit(void *arg) {
  (void)arg;
  add_units(1);
}

static int take_unit_within(uint64_t timeout_ms, rota_token *stop) {
  int error = 0;
  CHECK(rota_mutex_lock(&mutex) == 0);
  while (!error && units == 0)
    error = rota_condition_wait(&condition, &mutex, timeout_ms, stop);
  units -= !error;
  CHECK(rota_mutex_unlock(&mutex) == 0);
  return error;
}

static void take_unit(void *arg) {
  (void)arg;
  CHECK(take_unit_within(ROTA_FOREVER, NULL) == 0);
  model_signal(&taken);
}

SCENARIO(condition_wakes_a_waiter_for_each_signal_and_all_for_a_broadcast, 800) {
  unsigned threads[] = {model_spawn(take_unit, NULL), model_spawn(take_unit, NULL)};
  if (model_choose(2)) {
    add_units(2);
  } else {
    add_units(1);
    add_units(1);
  }
  join_all(threads, 2);
}

/* It puts back what it has taken, so that the patient waiter has its unit either way. */
static void take_impatiently(void *arg) {
  int error = take_unit_within(token ? ROTA_FOREVER : 1, token);
  if (error)
    CHECK(error == (token ? ROTA_ECANCELED : ROTA_ETIMEDOUT));
  else
    add_unit(arg);
}

SCENARIO(condition_wait_that_fails_uses_up_no_signal, 800) {
  if (model_choose(2))
    CHECK(rota_token_create(&token, NULL) == 0);
  else
    model_allow_idle(MILLISECOND);
  unsigned threads[] = {model_spawn(take_impatiently, NULL), model_spawn(take_unit, NULL),
                        model_spawn(add_unit, NULL)};
  stage_dawdle();
  rota_token_cancel(token);
  join_all(threads, 3);
  rota_token_release(token);
}

static struct latch slot_taken;

static void hold_slot_until_taken(void *arg) {
  (void)arg;
  model_signal(&slot_taken);
  model_await(&taken, 1);
}

/* The first in line is a task whose only slot is held until the other has had a unit. */
SCENARIO_ON_BOTH_KINDS(condition_signal_goes_to_a_waiter_that_can_run, 150) {
  stage_open(1);
  stage_schedule(take_unit, NULL);
  stage_schedule(hold_slot_until_taken, NULL);
  model_await(&slot_taken, 1);
  unsigned outsider = model_spawn(take_unit, NULL);
  add_units(1);
  model_join(outsider);
  add_units(1);
  model_await(&taken, 2);
  stage_close();
}
