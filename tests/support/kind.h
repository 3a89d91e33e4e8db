/* Most suites run twice. The second time ROTA_TEST_ON_FIBERS is set, and then every scheduler is of
 * the fiber kind, the default one included. */
#ifndef ROTA_TESTS_SUPPORT_KIND_H
#define ROTA_TESTS_SUPPORT_KIND_H

#include <rota/policy.h>
#include <stdlib.h>

static inline rota_kind kind_under_test(void) {
  return getenv("ROTA_TEST_ON_FIBERS") ? ROTA_FIBERS : ROTA_THREADS;
}

#endif
