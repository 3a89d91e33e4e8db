/* A writer is alone, readers share, and nobody sleeps beside a lock that it could have. */
#include "tests/model/scenarios/stage.h"

#include <stdlib.h>

static struct shared {
  rota_rwlock lock;
  unsigned value; /* plain, so the checker sees whether the lock orders its uses */
} * shared;

static rota_token *token;
static struct latch visits;

static void prepare(void) {
  CHECK(shared = calloc(1, sizeof *shared));
}

static void finish(const unsigned *threads, unsigned count) {
  for (unsigned i = 0; i < count; i++)
    model_join(threads[i]);
  CHECK(rota_rwlock_write(&shared->lock, 0, NULL) == 0 && rota_rwlock_unlock(&shared->lock) == 0);
  rota_token_release(token);
  free(shared);
}

static int visit(bool writes, uint64_t timeout_ms, rota_token *stop) {
  int error = (writes ? rota_rwlock_write : rota_rwlock_read)(&shared->lock, timeout_ms, stop);
  if (error)
    return error;
  unsigned value = writes ? ++shared->value : shared->value;
  stage_dawdle();
  CHECK(shared->value == value);
  model_signal(&visits);
  return rota_rwlock_unlock(&shared->lock);
}

static void read_once(void *arg) {
  (void)arg;
  CHECK(visit(false, ROTA_FOREVER, NULL) == 0);
}

static void write_once(void *arg) {
  (void)arg;
  CHECK(visit(true, ROTA_FOREVER, NULL) == 0);
}

static void visit_twice(void *arg) {
  for (unsigned i = 0; i < 2; i++)
    (model_choose(2) ? read_once : write_once)(arg);
}

SCENARIO(rwlock_keeps_a_writer_alone_and_wakes_each_waiter, 1000) {
  prepare();
  unsigned threads[] = {model_spawn(visit_twice, NULL), model_spawn(visit_twice, NULL)};
  visit_twice(NULL);
  finish(threads, 2);
}

SCENARIO_ON_BOTH_KINDS(rwlock_is_shared_by_tasks_and_a_thread, 120) {
  prepare();
  stage_open(1 + model_choose(2));
  model_allow_idle(4 * OVERTAKEN_AFTER);
  stage_schedule(visit_twice, NULL);
  stage_schedule(visit_twice, NULL);
  visit_twice(NULL);
  model_await(&visits, 6);
  stage_close();
  finish(NULL, 0);
}

static struct latch readers_inside;

static void read_before_the_writer(void *arg) {
  (void)arg;
  CHECK(rota_rwlock_read(&shared->lock, ROTA_FOREVER, NULL) == 0);
  model_signal(&readers_inside);
  stage_dawdle();
  /* The writer is waiting for this very reader by now, or soon. */
  if (model_choose(2))
    read_once(NULL);
  CHECK(shared->value == 0 && rota_rwlock_unlock(&shared->lock) == 0);
}

SCENARIO(rwlock_may_be_freed_by_the_writer_that_its_last_reader_lets_in, 800) {
  prepare();
  unsigned threads[] = {model_spawn(read_before_the_writer, NULL),
                        model_spawn(read_before_the_writer, NULL)};
  model_await(&readers_inside, 2);
  model_allow_idle(MILLISECOND);
  if (visit(true, 1, NULL) != 0)
    write_once(NULL);
  free(shared);
  model_join(threads[0]);
  model_join(threads[1]);
}

static void visit_impatiently(void *writes) {
  int error = visit(writes, token ? ROTA_FOREVER : model_choose(2), token);
  CHECK(error == 0 || error == (token ? ROTA_ECANCELED : ROTA_ETIMEDOUT));
}

static void choose_how_to_give_up(void) {
  if (model_choose(2))
    CHECK(rota_token_create(&token, NULL) == 0);
  else
    model_allow_idle(2 * MILLISECOND);
}

SCENARIO(rwlock_writer_that_gives_up_lets_in_the_readers_behind_it, 600) {
  prepare();
  choose_how_to_give_up();
  CHECK(rota_rwlock_read(&shared->lock, ROTA_FOREVER, NULL) == 0);
  unsigned threads[] = {model_spawn(visit_impatiently, shared), model_spawn(read_once, NULL)};
  stage_dawdle();
  rota_token_cancel(token);
  model_await(&visits, 1);
  CHECK(shared->value == 0 && rota_rwlock_unlock(&shared->lock) == 0);
  finish(threads, 2);
}

SCENARIO(rwlock_waiter_that_gives_up_strands_no_other, 800) {
  prepare();
  choose_how_to_give_up();
  CHECK(rota_rwlock_write(&shared->lock, ROTA_FOREVER, NULL) == 0);
  unsigned threads[] = {model_spawn(visit_impatiently, model_choose(2) ? shared : NULL),
                        model_spawn(model_choose(2) ? read_once : write_once, NULL)};
  stage_dawdle();
  CHECK(rota_rwlock_unlock(&shared->lock) == 0);
  CHECK(rota_rwlock_write(&shared->lock, ROTA_FOREVER, NULL) == 0);
  rota_token_cancel(token);
  model_join(threads[0]);
  CHECK(rota_rwlock_unlock(&shared->lock) == 0);
  finish(threads + 1, 1);
}
