/* Rows in which the program is an echo server on loopback. A trial is `size` requests on
 * `connections` connections. The client is another process, so that its CPU time does not count;
 * client/client.c says how it is driven and what its figures are. Go has its own copy of this file.
 */
#include "tests/bench/harness/harness.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

/* Only the main thread uses these. */
static uint16_t port;
static int to_client;
static FILE *from_client;

int bench_listen(void) {
  struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  /* Connections inherit TCP_NODELAY, which Go sets by default. */
  bench_require(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)) == 0 &&
                    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
                    bind(fd, (struct sockaddr *)&address, length) == 0 &&
                    listen(fd, SOMAXCONN) == 0 &&
                    getsockname(fd, (struct sockaddr *)&address, &length) == 0,
                "the server listens on loopback");
  port = ntohs(address.sin_port);
  return fd;
}

static double client_figure(void) {
  char line[64];
  bench_require(fgets(line, sizeof line, from_client) != NULL, "the client gives a figure");
  return strtod(line, NULL);
}

/* The client's file is beside this program's. */
static void start_client(size_t connections, size_t rate) {
  char path[PATH_MAX + sizeof "client"];
  bench_require(uv_exepath(path, &(size_t){PATH_MAX}) == 0, "the program's path is known");
  memcpy(strrchr(path, '/') + 1, "client", sizeof "client");
  size_t numbers[] = {port, connections, rate};
  char words[3][24];
  for (size_t i = 0; i < 3; i++)
    (void)snprintf(words[i], sizeof words[i], "%zu", numbers[i]);
  char *command[] = {path, words[0], words[1], words[2], NULL};

  int input[2];
  int output[2];
  posix_spawn_file_actions_t actions;
  bench_require(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0 &&
                    posix_spawn_file_actions_init(&actions) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO) == 0 &&
                    posix_spawn(NULL, path, &actions, NULL, command, environ) == 0,
                "the client starts");
  posix_spawn_file_actions_destroy(&actions);
  close(input[0]);
  close(output[1]);
  to_client = input[1];
  from_client = fdopen(output[0], "r");
  bench_require(from_client != NULL, "the client's output can be read");
}

/* The warm-up and the trials share one server and its connections. */
static void connect_once(size_t rate) {
  if (from_client)
    return;
  bench_allow_many_descriptors();
  peer_serve();
  start_client(bench_positive_param("connections", 1), rate);
  client_figure();
}

static void prepare_echo(size_t requests) {
  (void)requests;
  connect_once(0);
}

static double echo(size_t requests) {
  bench_require(dprintf(to_client, "%zu\n", requests) > 0, "the client takes a trial");
  return client_figure();
}

static void prepare_mixed(size_t requests) {
  (void)requests;
  connect_once(bench_positive_param("rate", 0));
}

static double mixed(size_t requests) {
  bench_start_background();
  double figure = echo(requests);
  bench_end_background(1000 * requests / bench_positive_param("rate", 0));
  return figure;
}

const bench_row bench_serving_rows[] = {
    {"echo", NEEDS(peer_serve), prepare_echo, echo},
    {"mixed", NEEDS(peer_serve), prepare_mixed, mixed},
    {0},
};
