/* One bare pthread for each task that waits. It has no event: the rows that use one have more tasks
 * than a process may have threads, or are about how a pool shares out its threads. */
#include "tests/bench/harness/peer.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
  pthread_mutex_t mutex; /* Protects the rest. */
  pthread_cond_t filled;
  pthread_cond_t emptied;
  bool is_full;
  size_t message;
} mailbox;

static pthread_t *handles; /* Each is written by the thread's starter. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

const char *peer_version(void) {
  return "";
}

static void *waiting_task(void *index) {
  bench_waiting_task(bench_id(index));
  return NULL;
}

void peer_start_task(size_t index) {
  bench_require(pthread_create(&handles[index], NULL, waiting_task, bench_arg(index)) == 0,
                "a thread starts");
}

void peer_run_tasks(size_t first, size_t count) {
  handles = calloc(count, sizeof *handles);
  bench_require(handles != NULL, "there is memory for the handles");
  for (size_t index = 0; index < first; index++)
    peer_start_task(index);
  for (size_t index = 0; index < count; index++)
    pthread_join(handles[index], NULL);
  free(handles);
}

void *peer_channel_create(void) {
  mailbox *box = malloc(sizeof *box);
  bench_require(box != NULL, "there is memory for a channel");
  *box = (mailbox){.mutex = PTHREAD_MUTEX_INITIALIZER,
                   .filled = PTHREAD_COND_INITIALIZER,
                   .emptied = PTHREAD_COND_INITIALIZER};
  return box;
}

void peer_channel_destroy(void *channel) {
  free(channel);
}

/* Both ends signal after they unlock, or the thread that they wake would wait again at once. */
void peer_send(void *channel, size_t message) {
  mailbox *box = channel;
  pthread_mutex_lock(&box->mutex);
  while (box->is_full)
    pthread_cond_wait(&box->emptied, &box->mutex);
  box->message = message;
  box->is_full = true;
  pthread_mutex_unlock(&box->mutex);
  pthread_cond_signal(&box->filled);
}

size_t peer_receive(void *channel) {
  mailbox *box = channel;
  pthread_mutex_lock(&box->mutex);
  while (!box->is_full)
    pthread_cond_wait(&box->filled, &box->mutex);
  size_t message = box->message;
  box->is_full = false;
  pthread_mutex_unlock(&box->mutex);
  pthread_cond_signal(&box->emptied);
  return message;
}

void peer_yield(void) {
  sched_yield();
}

void peer_sleep_ms(unsigned ms) {
  usleep(ms * 1000);
}

void peer_lock(void) {
  pthread_mutex_lock(&mutex);
}

void peer_unlock(void) {
  pthread_mutex_unlock(&mutex);
}
