/* An echo server of libuv's callbacks, with a loop for each CPU. Each loop has its own listener on
 * the same port, and the kernel shares the connections out. Background jobs go to libuv's pool. */
#include "tests/bench/harness/peer.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

/* Once its thread has started, only that thread uses it. */
typedef struct {
  alignas(BENCH_CACHE_LINE) uv_loop_t loop;
  uv_tcp_t listener;
  uv_thread_t thread;
  char buffer[BENCH_ECHO_BUFFER]; /* For all of its connections: no callback keeps it. */
} server;

typedef struct {
  uv_write_t request;
  char bytes[];
} queued_reply;

/* Only a loop's thread may queue work, so other threads ask the first loop. */
static uv_async_t jobs_wanted;
static _Atomic size_t jobs_to_queue;

static void ok(int result) {
  if (result < 0)
    bench_fail(uv_strerror(result));
}

static void *allocate(size_t size) {
  void *memory = malloc(size);
  bench_require(memory != NULL, "there is memory for the server");
  return memory;
}

static void lend_buffer(uv_handle_t *connection, size_t suggested, uv_buf_t *out) {
  (void)suggested;
  server *owner = connection->loop->data;
  *out = uv_buf_init(owner->buffer, sizeof owner->buffer);
}

static void free_connection(uv_handle_t *connection) {
  free(connection);
}

static void free_reply(uv_write_t *request, int status) {
  free(request);
  ok(status);
}

/* A reply that the socket takes at once needs no request and no copy. */
static void reply(uv_stream_t *connection, uv_buf_t bytes) {
  int sent = uv_try_write(connection, &bytes, 1);
  sent = sent == UV_EAGAIN ? 0 : sent;
  ok(sent);
  unsigned left = (unsigned)bytes.len - (unsigned)sent;
  if (left == 0)
    return;
  queued_reply *rest = allocate(sizeof *rest + left);
  bytes = uv_buf_init(memcpy(rest->bytes, bytes.base + sent, left), left);
  ok(uv_write(&rest->request, connection, &bytes, 1, free_reply));
}

static void echo(uv_stream_t *connection, ssize_t got, const uv_buf_t *buffer) {
  if (got > 0)
    reply(connection, uv_buf_init(buffer->base, (unsigned)got));
  else if (got < 0)
    uv_close((uv_handle_t *)connection, free_connection);
}

static void accept_one(uv_stream_t *listener, int status) {
  ok(status);
  uv_tcp_t *connection = allocate(sizeof *connection);
  ok(uv_tcp_init(listener->loop, connection));
  ok(uv_accept(listener, (uv_stream_t *)connection));
  ok(uv_read_start((uv_stream_t *)connection, lend_buffer, echo));
}

static void run_job(uv_work_t *job) {
  (void)job;
  bench_background();
}

static void free_job(uv_work_t *job, int status) {
  free(job);
  ok(status);
}

static void queue_jobs(uv_async_t *wanted) {
  for (size_t count = atomic_exchange(&jobs_to_queue, 0); count > 0; count--)
    ok(uv_queue_work(wanted->loop, allocate(sizeof(uv_work_t)), run_job, free_job));
}

void peer_background(void) {
  atomic_fetch_add(&jobs_to_queue, 1);
  ok(uv_async_send(&jobs_wanted));
}

static void run_loop(void *loop) {
  uv_run(loop, UV_RUN_DEFAULT);
}

void peer_serve(void) {
  server *servers = bench_array(bench_threads(), sizeof *servers);
  for (server *each = servers; each < servers + bench_threads(); each++) {
    ok(uv_loop_init(&each->loop));
    each->loop.data = each;
    if (each == servers)
      ok(uv_async_init(&each->loop, &jobs_wanted, queue_jobs));
    ok(uv_tcp_init(&each->loop, &each->listener));
    ok(uv_tcp_open(&each->listener, bench_listen()));
    ok(uv_listen((uv_stream_t *)&each->listener, SOMAXCONN, accept_one));
    ok(uv_thread_create(&each->thread, run_loop, &each->loop));
  }
}
