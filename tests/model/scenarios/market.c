/* Schedulers that compete for the two CPUs. One that needs both gets them as soon as the others
 * have no use for them, and one that has ended is not kept. */
#include "runtime/scheduler/market.h"
#include "tests/model/scenarios/stage.h"

static struct latch arrived;

/* Holds its slot until another task has one too. */
static void meet(void *arg) {
  (void)arg;
  unsigned count = model_signal(&arrived);
  model_await(&arrived, count + count % 2);
}

static void use_both_cpus(rota_scheduler *user, unsigned round) {
  for (unsigned i = 0; i < 2; i++)
    CHECK(rota_scheduler_schedule(user, meet, NULL) == 0);
  model_await(&arrived, 2 * round);
}

/* A background thread leaves the market to the monitor. */
static rota_policy any_priority(void) {
  return (rota_policy){.priority = model_choose(3) ? ROTA_PRIORITY_NORMAL : ROTA_PRIORITY_LOW};
}

static rota_scheduler *open_two(void) {
  rota_scheduler *other;
  rota_policy policy = any_priority();
  stage_open_with(any_priority());
  CHECK(rota_scheduler_create(&other, &policy) == 0);
  return other;
}

SCENARIO_ON_BOTH_KINDS(market_passes_on_the_cpu_of_an_idle_scheduler, 200) {
  rota_scheduler *other = open_two();
  CHECK(rota_scheduler_schedule(other, item_use, item_make()) == 0);
  use_both_cpus(scheduler, 1);
  CHECK(rota_scheduler_release(other) == 0);
  stage_close();
}

SCENARIO_ON_BOTH_KINDS(market_takes_back_a_scheduler_that_it_has_dropped, 150) {
  rota_scheduler *other = open_two();
  for (unsigned round = 1; round <= 3; round++)
    use_both_cpus(round % 2 ? scheduler : other, round);
  CHECK(rota_scheduler_release(other) == 0);
  stage_close();
}

static void divide(void *arg) {
  (void)arg;
  rota__market_divide();
}

static void hold_until_released(void *released) {
  model_signal(&arrived);
  model_await(released, 1);
}

/* Without ticks, which would put right a division that was made from old demands. */
SCENARIO_ON_BOTH_KINDS(market_divided_as_demands_change_leaves_nobody_short, 100) {
  static struct latch released;
  rota_scheduler *other = open_two();
  model_ignore_timeouts(true);
  CHECK(rota_scheduler_schedule(other, hold_until_released, &released) == 0);
  model_await(&arrived, 1);
  stage_schedule(meet, NULL);
  stage_let_others_sleep();
  unsigned divider = model_spawn(divide, NULL);
  for (unsigned i = 0; i < 2; i++)
    stage_schedule(meet, NULL);
  model_signal(&released);
  model_await(&arrived, 4);
  model_join(divider);
  model_ignore_timeouts(false);
  CHECK(rota_scheduler_release(other) == 0);
  stage_close();
}

static void submit_to_the_ending(void *group) {
  struct item *item = item_make();
  if (rota_group_schedule(group, item_use, item) != 0)
    item_withdraw(item);
  CHECK(rota_group_release(group) == 0);
}

SCENARIO_ON_BOTH_KINDS(market_keeps_no_scheduler_that_ends_as_it_joins, 200) {
  rota_group *group;
  rota_scheduler *other = open_two();
  CHECK(rota_scheduler_create_group(other, &group, NULL) == 0);
  stage_schedule(submit_to_the_ending, group);
  CHECK(rota_scheduler_schedule(other, item_use, item_make()) == 0);
  CHECK(rota_scheduler_release(other) == 0);
  stage_close();
}
