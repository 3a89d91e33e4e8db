/* When work is overdue, and how much time it then gets. Each test plays the monitor's ticks. */
#include "tests/support/support.h"

#include "policy/fairness.h"
#include "policy/timing.h"

#define START (1000 * SECOND)
#define PROMISED_DELAY (20 * MILLISECOND)

/* How long work that is stamped `age` into a watch takes to become overdue, or NEVER. */
static uint64_t time_until_overdue(uint64_t age, bool others_move) {
  struct fairness fairness = {0};
  uint64_t stamp = START + age;
  for (uint64_t now = START; now < stamp + SECOND; now += TICK) {
    if (stamp < rota__fairness_overdue_before(&fairness, now, others_move || now <= stamp))
      return now - stamp;
    (void)rota__fairness_catches_up(&fairness, &(struct fairness_facts){.now = now, .slots = 1});
  }
  return NEVER;
}

static void work_is_soon_overdue_but_only_if_other_work_moves(void **state) {
  (void)state;
  for (uint64_t age = 0; age < 20 * TICK; age += TICK) {
    assert_in_range(time_until_overdue(age, true), OVERDUE_AFTER, PROMISED_DELAY);
    assert_int_equal(time_until_overdue(age, false), NEVER);
  }
}

struct pool {
  struct fairness fairness;
  struct fairness_facts facts;
};

static struct pool busy_pool(unsigned slots) {
  return (struct pool){.facts = {START, slots, .holders = slots, .has_overdue = true}};
}

static bool tick(struct pool *pool, unsigned catching_up) {
  pool->facts.now += TICK;
  pool->facts.catching_up = catching_up;
  (void)rota__fairness_overdue_before(&pool->fairness, pool->facts.now, true);
  return rota__fairness_catches_up(&pool->fairness, &pool->facts);
}

static void overdue_work_gets_a_third_of_the_time(void **state) {
  (void)state;
  enum { TICKS = 3000 };
  for (unsigned slots = 1; slots <= 256; slots *= 4) {
    struct pool pool = busy_pool(slots);
    unsigned ticks_ahead = 0;
    bool goes_first = false;
    for (unsigned i = 0; i < TICKS; i++)
      ticks_ahead += goes_first = tick(&pool, goes_first ? slots : 0);
    assert_in_range(ticks_ahead, TICKS * 32 / 100, TICKS * 35 / 100);
  }
}

static void neither_side_pays_long_for_the_others_long_task(void **state) {
  (void)state;
  for (unsigned overdue_ran = 0; overdue_ran <= 1; overdue_ran++) {
    struct pool pool = busy_pool(1);
    while (pool.facts.now < START + 60 * SECOND)
      tick(&pool, overdue_ran);
    uint64_t ended_at = pool.facts.now;
    while (tick(&pool, !overdue_ran) == !overdue_ran)
      assert_true(pool.facts.now - ended_at <= (overdue_ran ? PROMISED_DELAY : STUCK_AFTER));
  }
}

static void backlog_of_endless_tasks_starts_threads_ever_more_slowly(void **state) {
  (void)state;
  for (enum backlog backlog = 0; backlog < BACKLOGS; backlog++) {
    for (unsigned slots = 1; slots <= 64; slots *= 8) {
      struct fairness fairness = {0};
      assert_true(rota__fairness_affords_thread(&fairness, backlog, 0, slots, START));
      unsigned threads = 1;
      for (uint64_t now = START; now < START + 60 * SECOND; now += TICK)
        threads += rota__fairness_affords_thread(&fairness, backlog, threads, slots, now);
      assert_in_range(threads, 2 * slots, 20 * slots);
    }
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(work_is_soon_overdue_but_only_if_other_work_moves),
      TEST(overdue_work_gets_a_third_of_the_time),
      TEST(neither_side_pays_long_for_the_others_long_task),
      TEST(backlog_of_endless_tasks_starts_threads_ever_more_slowly),
  };
  return RUN_TESTS(tests, argc, argv);
}
