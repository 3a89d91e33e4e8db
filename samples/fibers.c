/* Thousands of tasks that wait, on two threads. Each client is plain sequential code: it takes a
 * connection from a pool, uses it for a while and puts it back. All but a few are waiting for the
 * pool at any time, and on fibers each of those keeps only its stack.
 *
 * Output:
 *   2000 clients made 6000 requests over 100 connections, on ~2 threads
 */
#include "sample.h"

#include <inttypes.h>

enum { CLIENTS = 2000, REQUESTS_EACH = 3, CONNECTIONS = 100, LATENCY_MS = 2 };

struct connection {
  int requests; /* belongs to whoever has taken the connection */
};

static int client(void *pool) {
  for (int i = 0; i < REQUESTS_EACH; i++) {
    struct connection *connection;
    CHECK(rota_channel_receive(pool, (void *)&connection, ROTA_FOREVER, NULL));
    rota_sleep(LATENCY_MS); /* not sleep(), which would hold up the thread's other clients */
    connection->requests++;
    CHECK(rota_channel_send(pool, (void *)&connection, ROTA_FOREVER, NULL));
  }
  return 0;
}

int main(void) {
  static struct connection connections[CONNECTIONS];
  rota_channel *pool;
  CHECK(rota_channel_create(&pool, sizeof(struct connection *), CONNECTIONS));
  for (struct connection *next = connections; next < connections + CONNECTIONS; next++)
    CHECK(rota_channel_send(pool, (void *)&next, ROTA_FOREVER, NULL));

  rota_scheduler *scheduler;
  CHECK(
      rota_scheduler_create(&scheduler, &(rota_policy){.kind = ROTA_FIBERS, .max_concurrency = 2}));
  static rota_task *clients[CLIENTS];
  rota_task_options options = {.executor = rota_scheduler_executor(scheduler)};
  for (int i = 0; i < CLIENTS; i++)
    CHECK(rota_task_start(&clients[i], client, pool, &options));
  for (int i = 0; i < CLIENTS; i++) {
    CHECK(rota_task_wait(clients[i], ROTA_FOREVER, NULL));
    rota_task_release(clients[i]);
  }

  rota_stats stats;
  CHECK(rota_scheduler_stats(scheduler, &stats));
  release_and_wait(scheduler);
  rota_channel_release(pool);
  int requests = 0;
  for (int i = 0; i < CONNECTIONS; i++)
    requests += connections[i].requests;
  printf("%d clients made %d requests over %d connections, on %" PRIu64 " threads\n", CLIENTS,
         requests, CONNECTIONS, stats.threads_started);
  return 0;
}
