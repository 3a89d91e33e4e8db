/* Error texts, and reports of trouble that no call can return. */
#include "runtime/os/forks.h"
#include "runtime/process.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

const char *rota_strerror(int code) {
  static const char *const texts[] = {
      "invalid argument",
      "out of memory",
      "the system refused a thread",
      "timed out",
      "canceled",
      "the queue is full",
      "busy: too late, or held by another",
      "closed",
      "the wait could never end",
      "the handle was made before fork",
      "min_concurrency is above max_concurrency",
      "the scheduler is already current",
      "the caller did not attach the current scheduler",
      "no scheduler is attached",
      "the scheduler can no longer be referenced",
      "the default scheduler already exists",
      "a context cannot unblock itself",
      "unbalanced call",
  };
  _Static_assert(sizeof texts / sizeof *texts == ROTA_EUNBALANCED - ROTA_EINVAL + 1, "one each");
  if (code >= ROTA_EINVAL && code <= ROTA_EUNBALANCED)
    return texts[code - ROTA_EINVAL];
  return code == 0 ? "success" : "not a Rota error";
}

struct handler {
  void (*fn)(int code, const char *message, void *arg);
  void *arg;
};

static uv_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handler handler; /* under `lock` */

static void reset_in_child(void) {
  lock = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

AT_FORK(NULL, NULL, reset_in_child)

void rota_set_report_handler(void (*fn)(int code, const char *message, void *arg), void *arg) {
  uv_mutex_lock(&lock);
  handler = (struct handler){fn, arg};
  uv_mutex_unlock(&lock);
}

void rota__report(int code, const char *format, ...) {
  char message[256];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  /* Names come from users, and a report is one line. */
  for (char *c = message; *c; c++)
    if ((unsigned char)*c < ' ' || *c == 0x7F)
      *c = '?';

  uv_mutex_lock(&lock);
  struct handler chosen = handler;
  uv_mutex_unlock(&lock);
  /* Not through stdio, whose lock a stalled task may hold. */
  if (chosen.fn)
    chosen.fn(code, message, chosen.arg);
  else
    (void)dprintf(STDERR_FILENO, "rota: %s\n", message);
}
