/* libuv's thread pool. Only a loop's thread may queue work, so each producer has a loop. The caller
 * provides the requests; here they are one array that is made in advance, the cheapest way. */
#include "tests/bench/harness/peer.h"

#include <stdio.h>
#include <uv.h>

/* A request's index is its task's id. */
static uv_work_t *requests;
static size_t request_count;
static uv_loop_t *loops;
static size_t loop_count;

const char *peer_version(void) {
  return uv_version_string();
}

void peer_start(void) {
  char threads[16];
  (void)snprintf(threads, sizeof threads, "%u", bench_threads());
  uv_os_setenv("UV_THREADPOOL_SIZE", threads);
  request_count = (size_t)bench_param("size", 0);
  requests = bench_array(request_count, sizeof *requests);
  loop_count = (size_t)bench_param("producers", 1);
  loops = bench_array(loop_count, sizeof *loops);
  for (size_t i = 0; i < loop_count; i++)
    bench_require(uv_loop_init(&loops[i]) == 0, "a loop starts");
}

static void work(uv_work_t *request) {
  bench_tiny((size_t)(request - requests));
}

static void reply(uv_work_t *request, int status) {
  if (status == 0)
    bench_reply((size_t)(request - requests));
}

static void queue(size_t begin, size_t end, uv_after_work_cb after) {
  uv_loop_t *loop = &loops[begin * loop_count / request_count];
  for (size_t id = begin; id < end; id++)
    uv_queue_work(loop, &requests[id], work, after);
}

void peer_submit(size_t begin, size_t end) {
  queue(begin, end, NULL);
}

void peer_tidy(void) {
  for (size_t i = 0; i < loop_count; i++)
    uv_run(&loops[i], UV_RUN_DEFAULT);
}

void peer_round_trip(size_t count) {
  for (size_t id = 0; id < count; id++) {
    queue(id, id + 1, NULL);
    uv_run(&loops[0], UV_RUN_DEFAULT);
  }
}

void peer_loop(size_t count) {
  queue(0, count, reply);
  uv_run(&loops[0], UV_RUN_DEFAULT);
}
