/* Usage: http_server [PORT [REQUEST_MS [IDLE_MS]]]
 *
 * A small HTTP/1.1 server on loopback, with a fiber for each connection.
 *
 *   GET /echo/TEXT   answers TEXT
 *   GET /primes/N    counts the primes below N, at low priority, and caches the answer
 *
 * On SIGTERM or Ctrl-C it stops listening, closes idle connections, answers the requests that have
 * begun to arrive, and exits. This file accepts connections and shuts down.
 */
#include "server.h"

#include <signal.h>
#include <unistd.h>
#include <uv.h>

struct server server;

static int or_errno(int result) {
  return result < 0 ? uv_translate_sys_error(errno) : result;
}

/* With port 0, the system picks one. */
static int listen_on_loopback(uint16_t port) {
  struct sockaddr_in address;
  socklen_t length = sizeof address;
  CHECK(uv_ip4_addr("127.0.0.1", port, &address));
  int fd = or_errno(socket(AF_INET, SOCK_STREAM, 0));
  CHECK(fd);
  CHECK(or_errno(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int))));
  CHECK(or_errno(bind(fd, (struct sockaddr *)&address, length)));
  CHECK(or_errno(listen(fd, SOMAXCONN)));
  CHECK(or_errno(getsockname(fd, (struct sockaddr *)&address, &length)));
  printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
  return fd;
}

static void accept_connections(void *arg) {
  int listening = *(int *)arg;
  rota_io *listener;
  CHECK(rota_io_open(&listener, listening));
  while (!rota_token_is_canceled(server.stopping)) {
    rota_fd fd;
    if (rota_io_accept(listener, &fd, ROTA_FOREVER, server.stopping) != 0)
      continue; /* If descriptors have run out, the call has paused already. */
    if (rota_current_schedule(serve_connection, (void *)(intptr_t)fd) != 0)
      close(fd);
  }
  rota_io_release(listener);
  close(listening);
  puts("stopping");
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  /* Blocked before any thread starts, so that only sigwait() gets them. */
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);

  rota_scheduler *connections, *heavy;
  CHECK(rota_scheduler_create(&connections, &(rota_policy){.name = "http", .kind = ROTA_FIBERS}));
  CHECK(rota_scheduler_create(
      &heavy, &(rota_policy){.name = "heavy", .priority = ROTA_PRIORITY_LOW, .max_queued = 100}));
  server.request_ms = argc > 2 ? strtoull(argv[2], NULL, 10) : 5000;
  server.idle_ms = argc > 3 ? strtoull(argv[3], NULL, 10) : 60000;
  server.heavy = rota_scheduler_executor(heavy);
  CHECK(rota_token_create(&server.stopping, NULL));
  int listening = listen_on_loopback(argc > 1 ? (uint16_t)strtoul(argv[1], NULL, 10) : 0);
  CHECK(rota_scheduler_schedule(connections, accept_connections, &listening));

  sigwait(&signals, &(int){0});
  rota_token_cancel(server.stopping);
  /* Each waits on a shutdown event. The connections end first, since they use `heavy`. */
  release_and_wait(connections);
  release_and_wait(heavy);
  rota_token_release(server.stopping);
  return 0;
}
