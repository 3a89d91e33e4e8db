/* What the parts of the HTTP server share. */
#ifndef ROTA_SAMPLES_HTTP_SERVER_H
#define ROTA_SAMPLES_HTTP_SERVER_H

#include "sample.h"

/* Filled in before the first task starts. */
struct server {
  uint64_t request_ms;  /* From a request's first byte to its answer; as long again to send that. */
  uint64_t idle_ms;     /* Before and between requests. */
  rota_token *stopping; /* Canceled by SIGTERM. */
  rota_executor *heavy; /* Runs long computations, at low priority. */
};

extern struct server server;

/* A task that answers the requests on a socket, and then closes it. `arg` is the descriptor. */
void serve_connection(void *arg);

/* How many primes are below `limit`? */
struct question {
  uint32_t limit, answer;
};

/* Fills in the answer, and returns true, if it is in the cache. */
bool find_in_cache(struct question *question);

/* A task that works out the answer to a `struct question`, and caches it. It can be canceled. */
int count_primes(void *arg);

#endif
