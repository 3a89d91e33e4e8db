/* What the suites of this directory share. It asserts, so it is for the main thread. */
#ifndef ROTA_TESTS_SYNC_COMMON_H
#define ROTA_TESTS_SYNC_COMMON_H

#include "tests/support/heap.h"
#include "tests/support/support.h"

#define assert_ok(call) assert_int_equal(call, 0)

rota_token *make_token(rota_token *parent);

rota_channel *number_channel(size_t capacity); /* of size_t */
void send_number(rota_channel *channel, size_t number);
size_t receive_number(rota_channel *channel);

rota_task *begin_task(rota_task_fn fn, void *arg); /* on the current scheduler */
int end_task(rota_task *task);                     /* waits, releases and returns the result */
void await_blocked(unsigned tasks);                /* of the current scheduler */

/* Runs `count` tasks, each given its index, and asserts that all return 0. */
void run_tasks(size_t count, rota_task_fn fn);

/* An executor that runs work inside `submit`, or refuses it while `*refusal` is not 0. */
rota_executor *immediate_executor(atomic_int *refusal);

#endif
