/* What the tests of fiber schedulers share. They play on the scene of the runtime's tests. */
#ifndef ROTA_TESTS_FIBERS_STAGE_H
#define ROTA_TESTS_FIBERS_STAGE_H

#include "tests/isolation/load.h"

#include <unistd.h>

rota_scheduler *new_fibers(unsigned slots); /* exactly that many; 0: automatic */

bool is_on_fiber(void); /* rather than on the thread's own stack */

/* Returns once exactly `count` tasks of `scene.scheduler` are in a Rota wait. */
void await_blocked(size_t count);

/* A wait for a test's own pace. It outlasts the waits that it holds up. Any thread. */
void await_event(rota_event *event);

/* Entries for an array of struct CMUnitTest, in which `scene.scheduler` is of the fiber kind and
 * has `scene.workers` slots. */
#define ON_FIBERS(test, slots)                                                                     \
  ((struct CMUnitTest){#test "/" #slots, test, setup_fibers, teardown_scene, as_arg(slots)})
#define ON_FIBERS_AT_EACH_SIZE(test)                                                               \
  ON_FIBERS(test, 1), ON_FIBERS(test, 2), ON_FIBERS(test, 4), ON_FIBERS(test, 64)
/* It can have only one thread, so a task runs only while all the others are suspended. */
#define ON_ONE_THREAD(test) cmocka_unit_test_setup_teardown(test, setup_one_thread, teardown_scene)

int setup_fibers(void **state);
int setup_one_thread(void **state);

#endif
