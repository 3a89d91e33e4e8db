/* One connection, from its first request to its close, written as a blocking program would be.
 * Every wait has a limit, so a client that stalls costs only its own fiber, and not for long.
 *
 * It takes only GET requests without a body. Any error ends the connection.
 */
#include "server.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_REQUEST = 4096, LINGER_MS = 1000 };

struct connection {
  rota_fd fd;
  rota_io *io;
  size_t size; /* Of what is in `input`: a part of a request, or several. */
  char input[MAX_REQUEST];
};

struct response {
  const char *status;
  const char *body; /* NULL for an error. */
  bool keep_alive;
};

static struct response failure(const char *status) {
  return (struct response){.status = status};
}

static int read_more(struct connection *client, uint64_t timeout_ms, rota_token *token) {
  size_t got;
  int error = rota_io_read(client->io, client->input + client->size, MAX_REQUEST - client->size,
                           &got, timeout_ms, token);
  client->size += got;
  return error == 0 && got == 0 ? ROTA_ECLOSED : error;
}

/* Waits for the first byte of a request. */
static bool await_request(struct connection *client) {
  int error = client->size > 0 ? 0 : read_more(client, server.idle_ms, server.stopping);
  if (error == ROTA_ECANCELED)
    error = read_more(client, 0, NULL); /* A request that came with the signal is still answered. */
  return error == 0;
}

/* Moves the next request to `text`, as a string. */
static int read_request(struct connection *client, char text[MAX_REQUEST + 1],
                        rota_token *deadline) {
  const char *end;
  while (!(end = memmem(client->input, client->size, "\r\n\r\n", 4))) {
    int error = client->size < MAX_REQUEST ? read_more(client, ROTA_FOREVER, deadline) : ROTA_EFULL;
    if (error)
      return error;
  }
  size_t length = (size_t)(end + 4 - client->input);
  memcpy(text, client->input, length);
  text[length] = '\0';
  client->size -= length;
  memmove(client->input, client->input + length, client->size);
  return strlen(text) == length ? 0 : ROTA_EINVAL;
}

/* Has the heavy scheduler answer, unless the deadline passes or the client stops sending first. */
static int compute(struct connection *client, struct question *question, rota_token *deadline) {
  rota_task *task;
  int result = rota_task_start(&task, count_primes, question,
                               &(rota_task_options){.executor = server.heavy, .token = deadline});
  if (result != 0)
    return result;
  rota_choice choices[] = {{.task = task}, {.readable = client->io}};
  while (rota_select(choices, 2, ROTA_FOREVER, deadline) == 1) {
    if (client->size == MAX_REQUEST)
      choices[1].readable = NULL; /* There is no room for more of the next requests. */
    else if (read_more(client, ROTA_FOREVER, deadline) != 0)
      rota_token_cancel(deadline);
  }
  /* Wait only for a task that has started, since that uses `question`. A queued one ends at its
   * turn, even if it is canceled, and that can be long after the deadline. */
  result = ROTA_ECANCELED;
  if (rota_task_cancel(task) != 0)
    CHECK(rota_task_wait(task, ROTA_FOREVER, &result));
  rota_task_release(task);
  return result;
}

/* Replaces the number in `text` with the answer, which is never longer. */
static struct response get_primes(struct connection *client, char *text, rota_token *deadline) {
  size_t digits = strspn(text, "0123456789");
  unsigned long long limit = strtoull(text, NULL, 10);
  if (digits == 0 || text[digits] != '\0' || limit > UINT32_MAX)
    return failure("400 Bad Request");
  struct question question = {.limit = (uint32_t)limit};
  bool cached = find_in_cache(&question);
  if (!cached && compute(client, &question, deadline) != 0)
    return failure("503 Service Unavailable");
  snprintf(text, digits + 1, "%" PRIu32, question.answer);
  return (struct response){.status = cached ? "200 Cached" : "200 OK", .body = text};
}

/* Reads a request into `text` and carries it out. The response may point into `text`. */
static struct response handle_request(struct connection *client, char text[MAX_REQUEST + 1],
                                      rota_token *deadline) {
  int error = read_request(client, text, deadline);
  if (error == ROTA_ECANCELED)
    return failure("408 Request Timeout");
  if (error == ROTA_EFULL)
    return failure("431 Request Header Fields Too Large");
  if (error)
    return failure("400 Bad Request");
  if (strncmp(text, "GET ", 4) != 0)
    return failure("501 Not Implemented");

  char *path = text + 4, *rest = path + strcspn(path, " \r\n");
  if (strncmp(rest, " HTTP/1.", 8) != 0)
    return failure("400 Bad Request");
  if (strcasestr(rest, "\nContent-Length:") || strcasestr(rest, "\nTransfer-Encoding:"))
    return failure("413 Content Too Large");
  bool keep_alive = rest[8] == '1' && !strcasestr(rest, "\nConnection: close");
  *rest = '\0';

  struct response response = failure("404 Not Found");
  if (strncmp(path, "/echo/", 6) == 0)
    response = (struct response){.status = "200 OK", .body = path + 6};
  else if (strncmp(path, "/primes/", 8) == 0)
    response = get_primes(client, path + 8, deadline);
  response.keep_alive = keep_alive && response.body && !rota_token_is_canceled(server.stopping);
  return response;
}

static int send_response(struct connection *client, struct response response) {
  const char *body = response.body ? response.body : response.status;
  char text[MAX_REQUEST + 128];
  int length = snprintf(text, sizeof text,
                        "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                        "Connection: %s\r\n\r\n%s\n",
                        response.status, strlen(body) + 1,
                        response.keep_alive ? "keep-alive" : "close", body);
  return rota_io_write(client->io, text, (size_t)length, NULL, server.request_ms, NULL);
}

static rota_token *deadline_in(uint64_t ms) {
  rota_token *deadline;
  CHECK(rota_token_create(&deadline, NULL));
  CHECK(rota_token_cancel_after(deadline, ms));
  return deadline;
}

/* Closing a socket that has unread input resets it, and the client could lose its last response.
 * So this gives the client a moment to close first. */
static void linger(struct connection *client) {
  shutdown(client->fd, SHUT_WR);
  rota_token *deadline = deadline_in(LINGER_MS);
  do
    client->size = 0;
  while (read_more(client, ROTA_FOREVER, deadline) == 0);
  rota_token_release(deadline);
}

static void serve_requests(struct connection *client) {
  while (await_request(client)) {
    char text[MAX_REQUEST + 1];
    rota_token *deadline = deadline_in(server.request_ms);
    struct response response = handle_request(client, text, deadline);
    rota_token_release(deadline);
    if (send_response(client, response) != 0)
      return;
    if (!response.keep_alive) {
      linger(client);
      return;
    }
  }
}

void serve_connection(void *arg) {
  struct connection client = {.fd = (rota_fd)(intptr_t)arg};
  if (rota_io_open(&client.io, client.fd) == 0) {
    serve_requests(&client);
    rota_io_release(client.io);
  }
  close(client.fd);
}
