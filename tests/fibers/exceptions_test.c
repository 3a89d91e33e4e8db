/* C++ keeps its exceptions for each thread, but a task that waits must keep its own. */
#include "tests/fibers/catching.h"
#include "tests/fibers/stage.h"

static void keep_caught(enum turn own) {
  CHECK(wait_in_a_handler(own));
}

static void a_caught_exception_is_kept(void **state UNUSED) {
  take_turns(keep_caught);
}

static void keep_uncaught(enum turn own) {
  CHECK(wait_while_unwinding(own));
}

static void an_exception_in_flight_is_kept(void **state UNUSED) {
  take_turns(keep_uncaught);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_ONE_THREAD(a_caught_exception_is_kept),
      ON_ONE_THREAD(an_exception_in_flight_is_kept),
  };
  return RUN_TESTS(tests, argc, argv);
}
