/* Every way in which Rota calls a user's function, behind one interface, so that a rule about what
 * that function may expect is tested on all of them. Any thread may use a way. */
#ifndef ROTA_TESTS_SAFETY_WAYS_H
#define ROTA_TESTS_SAFETY_WAYS_H

#include "tests/task/tasks.h"

#define UNUSED __attribute__((unused))

struct call {
  rota_task_fn fn; /* returns 0 */
  void *arg;
  rota_executor *executor; /* for the ways that take one; NULL: the current scheduler */
  size_t items;            /* for a parallel way: if above 1, how many to share among threads */
};

/* Has `fn(arg)` called at least once, and waits until that is over. */
typedef void (*way_fn)(const struct call *call);

/* Parallel ways. The last six take an executor. */
void by_first_half(const struct call *call);
void by_second_half(const struct call *call);
void by_scope(const struct call *call);
void by_for(const struct call *call);
void by_reduce(const struct call *call);
void by_scan(const struct call *call);
void by_filter(const struct call *call);
void by_sort(const struct call *call);
void by_pipeline(const struct call *call);

/* Ways that start a task. Only by_joined_task may run it inline. */
void by_joined_task(const struct call *call);
void by_task(const struct call *call);
void by_lightweight_task(const struct call *call);
void by_continuation(const struct call *call);
void by_delayed_task(const struct call *call);
void by_periodic_task(const struct call *call);
void by_done(const struct call *call);
void by_agent(const struct call *call);
void by_long_running_task(const struct call *call); /* on a scheduler only */
void by_deadline(const struct call *call);          /* always on the default scheduler */

/* Ways that call back on the caller's own thread, and take no executor. */
void by_token_callback(const struct call *call);
void by_late_token_callback(const struct call *call);
void by_submit(const struct call *call);
void by_destroy(const struct call *call);
void by_work_run(const struct call *call);
void by_refused_done(const struct call *call);
void by_loop_post(const struct call *call);
void by_local_visit(const struct call *call);

/* Entries for an array of struct CMUnitTest. TEST_WITH makes a pointer the test's `*state`. */

#define TEST_WITH(test, label, pointer)                                                            \
  ((struct CMUnitTest){#test "/" label, test, setup_plain, teardown_plain, (void *)(pointer)})
#define TEST_BY(test, way) TEST_WITH(test, #way, &(way_fn){by_##way})
#define TEST_BY_EACH_ALGORITHM(test)                                                               \
  TEST_BY(test, for), TEST_BY(test, reduce), TEST_BY(test, scan), TEST_BY(test, filter),           \
      TEST_BY(test, sort), TEST_BY(test, pipeline)
#define TEST_BY_EACH_PARALLEL_WAY(test)                                                            \
  TEST_BY(test, first_half), TEST_BY(test, second_half), TEST_BY(test, scope),                     \
      TEST_BY_EACH_ALGORITHM(test)
#define TEST_BY_EACH_QUEUED_WAY(test)                                                              \
  TEST_BY(test, task), TEST_BY(test, lightweight_task), TEST_BY(test, continuation),               \
      TEST_BY(test, delayed_task), TEST_BY(test, periodic_task), TEST_BY(test, done),              \
      TEST_BY(test, agent)
#define TEST_BY_EACH_CALLBACK(test)                                                                \
  TEST_BY(test, token_callback), TEST_BY(test, late_token_callback), TEST_BY(test, submit),        \
      TEST_BY(test, destroy), TEST_BY(test, work_run), TEST_BY(test, refused_done),                \
      TEST_BY(test, loop_post), TEST_BY(test, local_visit)

static inline way_fn way_of(void **state) {
  return *(way_fn *)*state;
}

/* Calls `fn(arg)` where the caller's forks take their inline path. The caller must be a task of a
 * scheduler with one slot, since a thief would ask for the forks. */
int call_among_hidden_forks(rota_task_fn fn, void *arg);

#endif
