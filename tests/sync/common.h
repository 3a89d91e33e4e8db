/* What the suites of this directory share. It asserts, so it is for the main thread unless it says
 * otherwise. */
#ifndef ROTA_TESTS_SYNC_COMMON_H
#define ROTA_TESTS_SYNC_COMMON_H

#include "tests/support/heap.h"
#include "tests/support/support.h"

#define assert_ok(call) assert_int_equal(call, 0)

rota_token *make_token(rota_token *parent);
rota_token *token_canceled_soon(void); /* by a task of the current scheduler; any thread */

rota_channel *number_channel(size_t capacity); /* of size_t */
void send_number(rota_channel *channel, size_t number);
size_t receive_number(rota_channel *channel);

rota_task *begin_task(rota_task_fn fn, void *arg); /* on the current scheduler */
int end_task(rota_task *task);                     /* waits, releases and returns the result */
void await_blocked(unsigned tasks);                /* of the current scheduler */

/* Returns once the task has become the `nth` that is blocked. */
rota_task *begin_waiter(unsigned nth, rota_task_fn fn, void *arg);
/* The same for a task that needs no slot, since it has a thread of its own. */
rota_task *begin_slotless_waiter(unsigned nth, rota_task_fn fn, void *arg);

/* Returns a task that is running, and keeps its slot until the gate opens. */
rota_task *occupy_slot(struct gate *until);

/* Runs `count` tasks, each given its index, and asserts that all return 0. */
void run_tasks(size_t count, rota_task_fn fn);
/* The same, but those with an odd index are outside threads that have the scheduler attached. */
void run_tasks_and_threads(size_t count, rota_task_fn fn);
/* Runs `fn(arg)` on this thread and then as a task, and asserts that both return 0. */
void run_outside_and_inside(rota_task_fn fn, void *arg);

/* An executor that runs work inside `submit`, or refuses it while `*refusal` is not 0. */
rota_executor *immediate_executor(atomic_int *refusal);

#endif
