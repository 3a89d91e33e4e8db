/* How an algorithm starts and ends: its options, its frame, and the move to its executor. */
#include "runtime/parallel/algorithm.h"

#include "policy/settings.h"
#include "runtime/scheduler/executor.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/pool/suspend.h"
#include "runtime/task/join.h"

#include <rota/process.h>

int rota__algorithm_init(struct algorithm *algorithm, const rota_parallel_options *options) {
  static const rota_parallel_options defaults;
  if (!options)
    options = &defaults;
  if (!ALL_ZERO(options->reserved))
    return ROTA_EINVAL;
  frame_init_nested(&algorithm->frame, this_context()->frame, options->token);
  algorithm->grain = options->grain;
  algorithm->executor = options->executor;
  return 0;
}

bool rota__algorithm_checkpoint(struct algorithm *algorithm) {
  pool_checkpoint(this_context());
  return algorithm_proceeds(algorithm, 0);
}

static unsigned width_of(const rota_executor *executor) {
  if (!executor)
    return scheduler_width(this_context()->current);
  if (!executor->scheduler)
    return executor->max_concurrency ? executor->max_concurrency : rota_cpu_count();
  unsigned slots = scheduler_width(executor->scheduler);
  return executor->max_concurrency ? (unsigned)smaller(executor->max_concurrency, slots) : slots;
}

static int run_main(void *arg) {
  struct algorithm *algorithm = arg;
  algorithm->width = width_of(algorithm->executor);
  if (algorithm_proceeds(algorithm, 0))
    algorithm->main(algorithm);
  return 0;
}

int rota__algorithm_run(struct algorithm *algorithm, void (*main)(struct algorithm *algorithm)) {
  if (!main || !algorithm_proceeds(algorithm, 0))
    return frame_outcome(&algorithm->frame);
  struct context *context = this_context();
  int unused;
  algorithm->main = main;
  context->frame = &algorithm->frame;
  int refusal = rota__run_on(algorithm->executor, run_main, algorithm, &unused);
  context->frame = algorithm->frame.outer;
  return refusal ? refusal : frame_outcome(&algorithm->frame);
}
