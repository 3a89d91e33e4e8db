/* The plain fixture of a program that links only the lower layers, and so has no runtime to shut
 * down. Link with `bare_dep`. */
#include "tests/support/support.h"

#include <stdio.h>

int setup_plain(void **state) {
  (void)state;
  (void)fflush(stdout);
  return 0;
}

int teardown_plain(void **state) {
  (void)state;
  return take_failed_checks() == 0 ? 0 : -1;
}
