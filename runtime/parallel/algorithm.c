/* How an algorithm starts and ends: its options, its frame, and the move to its executor. */
#include "runtime/parallel/algorithm.h"

#include "policy/settings.h"
#include "runtime/os/guards.h"
#include "runtime/pool/pool.h"
#include "runtime/scheduler/executor.h"
#include "runtime/task/join.h"

#include <rota/process.h>

int rota__algorithm_init(struct algorithm *algorithm, const rota_parallel_options *options) {
  static const rota_parallel_options defaults;
  if (!options)
    options = &defaults;
  if (!ALL_ZERO(options->reserved))
    return ROTA_EINVAL;
  frame_init_nested(&algorithm->frame, rota__here.frame, options->token);
  algorithm->grain = options->grain;
  algorithm->executor = options->executor;
  return 0;
}

static unsigned width_of(const rota_executor *executor) {
  rota_scheduler *scheduler = executor ? executor->scheduler : this_strand()->current;
  unsigned limit = executor ? executor->max_concurrency : 0;
  if (!scheduler)
    return limit ? limit : rota_cpu_count();
  unsigned slots = load_relaxed(&scheduler_pool(scheduler)->width);
  return limit && limit < slots ? limit : slots;
}

static int run_main(void *arg) {
  struct algorithm *algorithm = arg;
  algorithm->width = width_of(algorithm->executor);
  float_mode_save(&algorithm->float_mode);
  if (algorithm_proceeds(algorithm, 0))
    algorithm->main(algorithm);
  return 0;
}

int rota__algorithm_run(struct algorithm *algorithm, void (*main)(struct algorithm *algorithm)) {
  if (!main || !algorithm_proceeds(algorithm, 0))
    return frame_conclude(&algorithm->frame);
  KEEP_ERRNO;
  int unused;
  algorithm->main = main;
  rota__here.frame = &algorithm->frame;
  int refusal = rota__run_on(algorithm->executor, run_main, algorithm, &unused);
  rota__here.frame = algorithm->frame.outer;
  int outcome = frame_conclude(&algorithm->frame);
  return refusal ? refusal : outcome;
}
