/* Rota's tasks that wait, on the default scheduler. `from=` says who starts them: the main thread
 * (outside, the default) or a task, with handles; or a task, in a scope. */
#include "tests/bench/rota/common.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Set by the main thread before it starts the tasks that read them. */
static size_t first_tasks;
static size_t all_tasks;
static bool in_scope;
static rota_event *event;
static rota_task **handles; /* Each is written by the task's starter. */

static struct {
  alignas(BENCH_CACHE_LINE) rota_mutex mutex;
  alignas(BENCH_CACHE_LINE) rota_scope scope;
} shared;

static int waiting_task(void *index) {
  bench_waiting_task(bench_id(index));
  return 0;
}

void peer_start_task(size_t index) {
  if (in_scope)
    rota_scope_spawn(&shared.scope, waiting_task, bench_arg(index));
  else
    ok(rota_task_start(&handles[index], waiting_task, bench_arg(index), NULL));
}

static int start_and_wait(void *unused) {
  (void)unused;
  if (in_scope)
    rota_scope_init(&shared.scope, NULL);
  for (size_t index = 0; index < first_tasks; index++)
    peer_start_task(index);
  if (in_scope)
    return rota_scope_wait(&shared.scope);
  for (size_t index = 0; index < all_tasks; index++)
    wait_and_release(handles[index]);
  return 0;
}

void peer_run_tasks(size_t first, size_t count) {
  const char *from = bench_text_param("from", "outside");
  bool is_outside = strcmp(from, "outside") == 0;
  in_scope = strcmp(from, "scope") == 0;
  bench_require(is_outside || in_scope || strcmp(from, "task") == 0,
                "from= must be outside, task or scope");
  first_tasks = first;
  all_tasks = count;
  handles = calloc(count, sizeof *handles);
  bench_require(handles != NULL, "there is memory for the handles");
  if (is_outside)
    start_and_wait(NULL);
  else
    run_task(start_and_wait, NULL, NULL);
  free(handles);
}

void *peer_channel_create(void) {
  rota_channel *channel;
  ok(rota_channel_create(&channel, sizeof(size_t), 1));
  return channel;
}

void peer_channel_destroy(void *channel) {
  rota_channel_release(channel);
}

void peer_send(void *channel, size_t message) {
  send_id(channel, message);
}

size_t peer_receive(void *channel) {
  return receive_id(channel);
}

void peer_yield(void) {
  rota_yield();
}

void peer_sleep_ms(unsigned ms) {
  rota_sleep(ms);
}

void peer_lock(void) {
  ok(rota_mutex_lock(&shared.mutex));
}

void peer_unlock(void) {
  ok(rota_mutex_unlock(&shared.mutex));
}

void peer_event_reset(void) {
  if (!event)
    event = new_event();
  rota_event_reset(event);
}

void peer_event_set(void) {
  rota_event_set(event);
}

void peer_event_wait(void) {
  ok(rota_event_wait(event, ROTA_FOREVER));
}
