/* Rota's locks, used by one task of the default scheduler. */
#include "tests/bench/rota/common.h"

#ifdef ROTA_LOCKS_H /* `--library` may name a Rota that lacks them. */

typedef struct {
  void (*use)(size_t count);
  size_t count;
} job;

static int run_job(void *arg) {
  const job *self = arg;
  self->use(self->count);
  return 0;
}

void peer_on_worker(void (*use)(size_t count), size_t count) {
  run_task(run_job, &(job){use, count}, NULL);
}

void peer_read_lock(size_t count) {
  static rota_rwlock lock;
  for (size_t i = 0; i < count; i++) {
    ok(rota_rwlock_read(&lock, ROTA_FOREVER, NULL));
    ok(rota_rwlock_unlock(&lock));
  }
}

void peer_write_lock(size_t count) {
  static rota_rwlock lock;
  for (size_t i = 0; i < count; i++) {
    ok(rota_rwlock_write(&lock, ROTA_FOREVER, NULL));
    ok(rota_rwlock_unlock(&lock));
  }
}

void peer_semaphore(size_t count) {
  rota_semaphore semaphore = {0};
  ok(rota_semaphore_release(&semaphore, 1));
  for (size_t i = 0; i < count; i++) {
    ok(rota_semaphore_acquire(&semaphore, 1, ROTA_FOREVER, NULL));
    ok(rota_semaphore_release(&semaphore, 1));
  }
}

void peer_condition(size_t count) {
  static rota_condition condition;
  for (size_t i = 0; i < count; i++)
    rota_condition_signal(&condition);
}

#endif
