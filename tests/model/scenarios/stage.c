#include "tests/model/scenarios/stage.h"

#include "runtime/context/block_cache.h"
#include "runtime/context/trace.h"
#include "runtime/os/generation.h"
#include "runtime/os/os.h"

#include <stdlib.h>

rota_scheduler *scheduler;
rota_kind stage_kind;

static rota_fn main_task;
static struct latch main_task_returned;

static void start_no_trace(void) {}

AT_LOAD(stand_in_for_the_trace) {
  rota__tracer.start_from_environment = start_no_trace;
}

void __real_rota__block_free(struct block_cache *cache, void *block);
void __wrap_rota__block_free(struct block_cache *cache, void *block);

/* A cached block would hide a use after free. */
void __wrap_rota__block_free(struct block_cache *cache, void *block) {
  if (model_choose(4))
    free(block);
  else
    __real_rota__block_free(cache, block);
}

void stage_open_with(rota_policy policy) {
  policy.kind = stage_kind;
  policy.spin = model_choose(2) ? ROTA_SPIN_NEVER : ROTA_SPIN_ADAPTIVE;
  CHECK(rota_scheduler_create(&scheduler, &policy) == 0);
}

void stage_open(unsigned slots) {
  stage_open_with(
      (rota_policy){.min_concurrency = model_choose(2) ? slots : 1, .max_concurrency = slots});
}

void stage_schedule(rota_fn fn, void *arg) {
  CHECK(rota_scheduler_schedule(scheduler, fn, arg) == 0);
}

static void run_main_task(void *arg) {
  main_task(arg);
  model_signal(&main_task_returned);
}

void stage_run(rota_fn fn) {
  main_task = fn;
  stage_schedule(run_main_task, NULL);
  model_await(&main_task_returned, 1);
}

void stage_let_others_sleep(void) {
  model_allow_idle(2 * TICK);
  model_sleep(2 * TICK);
  model_allow_idle(0);
}

void stage_dawdle(void) {
  if (model_choose(2))
    rota__os_doze(model_choose(2) ? 0 : model_choose(1500) * MICROSECOND);
}

void stage_shut_down(void) {
  model_allow_idle(SHUTDOWN_ALLOWANCE);
  CHECK(rota_shutdown(ROTA_FOREVER) == 0);
  items_check_all_used();
}

void stage_close(void) {
  CHECK(rota_scheduler_release(scheduler) >= 0);
  stage_shut_down();
}
