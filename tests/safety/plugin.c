/* A plugin for copies_test.c, with a copy of Rota linked into it. */
#include <rota/rota.h>

#include <stdatomic.h>

enum { TIMEOUT_MS = 60000, BOTTOM = 1 };

static atomic_int leaves;

static int count_leaf(void *unused) {
  (void)unused;
  leaves++;
  return 0;
}

/* Deep, and with an error on the way back, so that the inline path has to call the library. */
static int fork_chain(void *depth) {
  return depth ? rota_invoke(fork_chain, (void *)((size_t)depth - 1), count_leaf, NULL) : BOTTOM;
}

/* Forks here and then in a task, on a scheduler of its own. Returns the leaves, or an error. */
int plugin_count_leaves(size_t depth);
int plugin_count_leaves(size_t depth) {
  leaves = 0;
  int error = rota_current_create(&(rota_policy){.max_concurrency = 1});
  if (error)
    return error;
  rota_task *task = NULL;
  int here = fork_chain((void *)depth), in_task = 0;
  if (!(error = rota_task_start(&task, fork_chain, (void *)depth, NULL)))
    error = rota_task_wait(task, TIMEOUT_MS, &in_task);
  rota_task_release(task);
  rota_current_detach();
  return error ? error : here == BOTTOM && in_task == BOTTOM ? leaves : ROTA_EINVAL;
}

int plugin_shut_down(void);
int plugin_shut_down(void) {
  return rota_shutdown(TIMEOUT_MS);
}
