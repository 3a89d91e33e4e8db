/* A plugin for reload_test.c. Its workers run its code in every way that they can: in tasks, in a
 * hook and in a thread-local destructor. */
#include <rota/rota.h>

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { TIMEOUT_MS = 60000, TASKS = 4 };

static pthread_key_t key;
static atomic_int unfinished;

static void finish_slowly(void *unused) {
  (void)unused;
  usleep(1000);
  unfinished--;
}

static void start_thread(void *unused) {
  (void)unused;
  unfinished += 2; /* the stop hook and the destructor */
  pthread_setspecific(key, &key);
}

static int run_a_scheduler(rota_event *ended) {
  int error = rota_current_create(
      &(rota_policy){.on_thread_start = start_thread, .on_thread_stop = finish_slowly});
  if (error)
    return error;
  error = rota_current_register_shutdown_event(ended);
  unfinished += TASKS;
  for (int i = 0; i < TASKS && !error; i++)
    error = rota_current_schedule(finish_slowly, NULL);
  rota_current_detach();
  return error ? error : rota_event_wait(ended, TIMEOUT_MS);
}

/* Returns an error, or how many of its calls had yet to finish when the scheduler ended. */
int plugin_run(void);
int plugin_run(void) {
  rota_event *ended = NULL;
  if (pthread_key_create(&key, finish_slowly) != 0 || rota_event_create(&ended) != 0)
    return ROTA_ENOMEM;
  int error = run_a_scheduler(ended);
  rota_event_release(ended);
  pthread_key_delete(key);
  return error ? error : unfinished;
}
