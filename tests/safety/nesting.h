/* Recursion through one of Rota's calls, which needs several small stacks. */
#ifndef ROTA_TESTS_SAFETY_NESTING_H
#define ROTA_TESTS_SAFETY_NESTING_H

#include "tests/safety/hosting.h"
#include "tests/safety/ways.h"

#define SMALL_STACK (256 * KIB)

struct nesting {
  way_fn way;
  rota_executor *executor;
  /* May be NULL. SMALL_STACK bytes that have no guard page, so a level fails near their end. */
  const char *unguarded_stack;
};

/* A task that goes eight small stacks deep, and checks that it got there. Returns 0. */
int nest_deeply(void *nesting);

/* Calls `fn(arg)` once no more than `left` bytes of the thread's stack remain. */
int call_with_stack_left(size_t left, rota_task_fn fn, void *arg);

#define TEST_BY_EACH_INLINE_WAY(test) TEST_BY_EACH_PARALLEL_WAY(test), TEST_BY(test, joined_task)

#endif
