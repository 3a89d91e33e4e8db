/* How many threads a pool comes to, if its backlog is endless and it takes all that it is allowed.
 * Each test plays the monitor's ticks for one kind of task. */
#include "tests/support/support.h"

#include "policy/counts.h"
#include "policy/injection.h"
#include "policy/timing.h"

enum { CPUS = 4, MAX_WORKERS = 2000, FEW = 16 * CPUS };

static struct injection injection;
static struct slot_counts counts;
static struct injection_facts facts;

/* `behave` says what the holders have done during a tick. Returns the most workers at any time. */
static unsigned play(void (*behave)(void), uint64_t time, const rota_policy *policy) {
  injection = (struct injection){0};
  counts = (struct slot_counts){.range = rota__slot_range(policy, CPUS), .share = CPUS};
  facts = (struct injection_facts){.now = SECOND, .has_backlog = true, .cpus = CPUS};
  unsigned peak = 0;
  for (; facts.now < SECOND + time; facts.now += TICK) {
    counts.held = least(rota__slot_limit(&counts), MAX_WORKERS);
    behave();
    peak = most(peak, counts.held + counts.seats[SEAT_LOCKED_OUT]);
    struct verdict verdict = counts.verdict;
    rota__injection_tick(&injection, &counts, &facts, &verdict);
    counts.verdict = verdict;
  }
  return peak;
}

static const rota_policy automatic;

static void block_for_ever(void) {
  counts.seats[SEAT_NAPPING] = counts.held;
}

static void blocked_workers_are_all_replaced_up_to_an_explicit_maximum(void **state) {
  (void)state;
  assert_int_equal(play(block_for_ever, 5 * SECOND, &automatic), MAX_WORKERS);
  assert_int_equal(play(block_for_ever, 5 * SECOND, &(rota_policy){.max_concurrency = 9}), 9);
}

static void nap_independently(void) {
  counts.seats[SEAT_NAPPING] = counts.held;
  facts.finished += counts.held;
  facts.has_runnable = true;
}

static void nap_in_line_for_a_lock(void) {
  counts.seats[SEAT_NAPPING] = counts.held - 1;
  facts.finished += 100;
  facts.has_runnable = true;
}

static void nappers_are_replaced_only_while_that_raises_throughput(void **state) {
  (void)state;
  assert_int_equal(play(nap_independently, 5 * SECOND, &automatic), MAX_WORKERS);
  assert_in_range(play(nap_in_line_for_a_lock, 60 * SECOND, &automatic), CPUS, FEW);
}

static void wait_for_a_busy_program(void) {
  counts.seats[SEAT_ASLEEP] = facts.load = counts.held;
}

static void workers_whose_programs_fill_the_cpus_are_replaced_slowly(void **state) {
  (void)state;
  unsigned early = play(wait_for_a_busy_program, SECOND, &automatic);
  assert_in_range(play(wait_for_a_busy_program, 60 * SECOND, &automatic), early + 1, FEW);
}

static void queue_behind_a_sleeping_holder(void) {
  while (!rota__is_crowded(&counts) && counts.held + counts.seats[SEAT_LOCKED_OUT] < MAX_WORKERS)
    counts.seats[SEAT_LOCKED_OUT]++;
}

static void queue_behind_a_running_holder(void) {
  queue_behind_a_sleeping_holder();
  facts.lock_holder_runs = true;
}

static void take_a_mutex_and_finish(void) {
  queue_behind_a_sleeping_holder();
  facts.resumed++;
  facts.finished++;
}

static void crowd_at_a_mutex_grows_quickly_only_if_nothing_runs(void **state) {
  (void)state;
  assert_int_equal(play(queue_behind_a_sleeping_holder, SECOND, &automatic), MAX_WORKERS);
  unsigned usual = play(take_a_mutex_and_finish, TICK, &automatic);
  assert_int_equal(play(take_a_mutex_and_finish, 60 * SECOND, &automatic), usual);
  assert_in_range(play(queue_behind_a_running_holder, 10 * SECOND, &automatic), usual + 1, FEW);
}

/* The kernel keeps the holder waiting for two thirds of the time. */
static void finish_between_pauses(void) {
  queue_behind_a_running_holder();
  if (facts.now % (3 * OVERDUE_AFTER) >= 2 * OVERDUE_AFTER)
    take_a_mutex_and_finish();
}

static void pauses_of_a_running_holder_do_not_add_up_to_a_crowd(void **state) {
  (void)state;
  assert_in_range(play(finish_between_pauses, 60 * SECOND, &automatic), 1, FEW);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(blocked_workers_are_all_replaced_up_to_an_explicit_maximum),
      TEST(nappers_are_replaced_only_while_that_raises_throughput),
      TEST(workers_whose_programs_fill_the_cpus_are_replaced_slowly),
      TEST(crowd_at_a_mutex_grows_quickly_only_if_nothing_runs),
      TEST(pauses_of_a_running_holder_do_not_add_up_to_a_crowd),
  };
  return RUN_TESTS(tests, argc, argv);
}
