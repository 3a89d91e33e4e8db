/* A short timeout that a busy pool keeps ends its wait once, and on time. */
#include "tests/model/scenarios/stage.h"

/* Long enough for the monitor to stop watching the pool, whose ticks would run dispatch. */
enum { SLEEP_MS = 30 };

static struct latch started, has_backlog, ended;
static rota_semaphore semaphore;

/* Has `fn` run, with another task queued behind it for the only slot. */
static void run_before_a_backlog(rota_fn fn, uint64_t timeout_ms) {
  stage_open(1);
  stage_schedule(fn, NULL);
  model_await(&started, 1);
  stage_schedule(item_use, item_make());
  model_allow_idle(timeout_ms * MILLISECOND + QUICK_TICK + BUSY_LOCK_ALLOWANCE);
  model_signal(&has_backlog);
}

static void await_backlog(void) {
  model_signal(&started);
  model_await(&has_backlog, 1);
}

static void sleep_briefly(void *arg) {
  (void)arg;
  await_backlog();
  rota_sleep(SLEEP_MS);
  model_signal(&ended);
}

SCENARIO(timeouts_that_a_pool_keeps_expire_once_it_is_idle, 150) {
  run_before_a_backlog(sleep_briefly, SLEEP_MS);
  model_await(&ended, 1);
  stage_close();
}

static void borrow_within(uint64_t timeout_ms) {
  int error = rota_semaphore_acquire(&semaphore, 1, timeout_ms, NULL);
  CHECK(error ? error == ROTA_ETIMEDOUT && timeout_ms == 1
              : rota_semaphore_release(&semaphore, 1) == 0);
}

/* The second wait shows up a timeout or a wake-up that is left over from the first. */
static void borrow_twice(void *arg) {
  (void)arg;
  await_backlog();
  borrow_within(1);
  borrow_within(ROTA_FOREVER);
  model_signal(&ended);
}

SCENARIO(timeouts_that_a_pool_keeps_may_race_a_waker, 400) {
  run_before_a_backlog(borrow_twice, 1);
  model_await(&items_used, 1);
  stage_dawdle();
  stage_dawdle();
  CHECK(rota_semaphore_release(&semaphore, 1) == 0);
  model_await(&ended, 1);
  stage_close();
}
