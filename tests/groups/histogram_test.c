/* The histogram of queue waits, whose percentiles are right within a factor of two. */
#include "tests/support/support.h"

#include "groups/base/histogram.h"

enum { MICROSECOND = 1000, SECOND = 1000 * 1000 * 1000 };

static void assert_percentile(const struct histogram *histogram, unsigned percent, uint64_t ns) {
  assert_in_range(rota__histogram_percentile(histogram, percent), ns / 2, ns * 2);
}

static void empty_histogram_gives_zero(void **state) {
  (void)state;
  assert_int_equal(rota__histogram_percentile(&(struct histogram){0}, 50), 0);
}

static void single_duration_is_every_percentile(void **state) {
  (void)state;
  for (uint64_t ns = 256; ns < UINT64_C(300) * SECOND; ns += ns / 3) {
    struct histogram histogram = {0};
    rota__histogram_add(&histogram, ns, 1);
    for (unsigned percent = 1; percent <= 100; percent++)
      assert_percentile(&histogram, percent, ns);
  }
}

static void durations_off_the_scale_count_at_its_ends(void **state) {
  (void)state;
  struct histogram histogram = {0};
  rota__histogram_add(&histogram, 0, 1);
  rota__histogram_add(&histogram, UINT64_MAX, 1);
  assert_in_range(rota__histogram_percentile(&histogram, 50), 0, MICROSECOND);
  assert_percentile(&histogram, 100, UINT64_C(300) * SECOND);
}

static void percentiles_follow_weights_that_would_overflow(void **state) {
  (void)state;
  struct histogram histogram = {0};
  for (int round = 0; round < 1000; round++) {
    rota__histogram_add(&histogram, MICROSECOND, 95 << 20);
    rota__histogram_add(&histogram, SECOND, 5 << 20);
    assert_percentile(&histogram, 90, MICROSECOND);
    assert_percentile(&histogram, 99, SECOND);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(empty_histogram_gives_zero),
      cmocka_unit_test(single_duration_is_every_percentile),
      cmocka_unit_test(durations_off_the_scale_count_at_its_ends),
      cmocka_unit_test(percentiles_follow_weights_that_would_overflow),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
