/* Fiber schedulers for the scene, and how to tell where a task runs. */
#include "tests/fibers/stage.h"

#include <pthread.h>

rota_scheduler *new_fibers(unsigned slots) {
  return new_scheduler(
      &(rota_policy){.kind = ROTA_FIBERS, .min_concurrency = slots, .max_concurrency = slots});
}

bool is_on_fiber(void) {
  pthread_attr_t attributes;
  void *lowest = NULL;
  size_t size = 0;
  CHECK_OK(pthread_getattr_np(pthread_self(), &attributes));
  CHECK_OK(pthread_attr_getstack(&attributes, &lowest, &size));
  CHECK_OK(pthread_attr_destroy(&attributes));
  return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest >= size;
}

void await_blocked(size_t count) {
  eventually(stats_of(scene.scheduler).blocked == count);
}

void await_event(rota_event *event) {
  CHECK_OK(rota_event_wait(event, 2 * patience_ms()));
}

int setup_fibers(void **state) {
  setup_scene(&(void *){NULL});
  scene.workers = (unsigned)as_number(*state);
  scene.scheduler = new_fibers(scene.workers);
  return 0;
}

int setup_one_thread(void **state) {
  setup_scene(state);
  scene.workers = 1;
  scene.scheduler =
      new_scheduler(&(rota_policy){.kind = ROTA_FIBERS, .max_concurrency = 1, .max_threads = 1});
  return 0;
}
