/* Events are formatted as they happen, into one of a fixed set of buffers chosen by thread, and a
 * full buffer is written out. So a trace of any length takes the same memory. */
#include "runtime/context/trace.h"

#include "runtime/os/generation.h"
#include "runtime/os/keep_errno.h"
#include "runtime/scheduler/process.h"
#include "runtime/observe/text.h"

#include <rota/stats.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef TRACE_LIMIT
#define TRACE_LIMIT ((uint64_t)256 << 20) /* about the most that viewers open */
#endif
enum { BUFFERS = 16, BUFFER_SIZE = 32768, NAME_SIZE = 512, EVENT_SIZE = NAME_SIZE + 256 };

struct trace_switch rota__trace;

/* Under `lock`, which all zeros initialises. */
static struct buffer {
  uv_mutex_t lock;
  size_t used;
  uint64_t events;
  char text[BUFFER_SIZE];
} buffers[BUFFERS];

/* Locks are taken in this order: `control`, a buffer's, `file.lock`. */
static uv_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static unsigned sessions;              /* under `control` */
static _Atomic uint64_t session_began; /* ns */

/* Under `lock`. */
static struct trace_file {
  uv_mutex_t lock;
  int fd;
  int error; /* the errno of the first write that failed */
  uint64_t size, dropped;
} file = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The trace stays the parent's. */
static void reset_in_child(void) {
  control = file.lock = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  if (atomic_exchange(&rota__trace.session, 0))
    close(file.fd);
  for (size_t i = 0; i < BUFFERS && sessions > 0; i++) {
    buffers[i].lock = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    buffers[i].used = buffers[i].events = 0;
  }
}

AT_FORK(NULL, NULL, reset_in_child)

static void write_out(const char *text, size_t size) {
  while (size > 0 && !file.error) {
    ssize_t written = write(file.fd, text, size);
    if (written < 0) {
      file.error = errno == EINTR ? 0 : errno;
    } else {
      text += written;
      size -= (size_t)written;
      file.size += (size_t)written;
    }
  }
}

static void flush(struct buffer *buffer) {
  KEEP_ERRNO;
  uv_mutex_lock(&file.lock);
  if (file.size < TRACE_LIMIT)
    write_out(buffer->text, buffer->used);
  else
    file.dropped += buffer->events;
  uv_mutex_unlock(&file.lock);
  buffer->used = buffer->events = 0;
}

/* `format` gives the event's own members. */
__attribute__((format(printf, 2, 3))) static void emit(unsigned session, const char *format, ...) {
  int tid = this_context()->os_thread.tid;
  struct buffer *buffer = &buffers[(unsigned)tid % BUFFERS];
  uint64_t now = uv_hrtime() - load_relaxed(&session_began);
  uv_mutex_lock(&buffer->lock);
  if (session && session == atomic_load(&rota__trace.session)) {
    if (buffer->used + EVENT_SIZE > BUFFER_SIZE)
      flush(buffer);
    char *end = buffer->text + buffer->used;
    char *limit = end + EVENT_SIZE;
    end += snprintf(end, EVENT_SIZE, "{\"pid\":1,\"tid\":%d,\"ts\":%" PRIu64 ".%03" PRIu64 ",", tid,
                    now / 1000, now % 1000);
    va_list arguments;
    va_start(arguments, format);
    end += vsnprintf(end, (size_t)(limit - end), format, arguments);
    va_end(arguments);
    buffer->used = (size_t)(stpcpy(end, "},\n") - buffer->text);
    buffer->events++;
  }
  uv_mutex_unlock(&buffer->lock);
}

/* Returns the session, having named the caller's track in it. */
static unsigned join_session(void) {
  struct context *context = this_context();
  unsigned session = atomic_load(&rota__trace.session);
  if (context->traced_in != session) {
    context->traced_in = session;
    char name[OS_THREAD_NAME_SIZE];
    char quoted[NAME_SIZE];
    rota__os_thread_get_name(name);
    emit(session, "\"ph\":\"M\",\"name\":\"thread_name\",\"args\":{\"name\":%s}",
         rota__quote(quoted, sizeof quoted, name, sizeof name));
  }
  return session;
}

unsigned rota__trace_begin(const char *category, const char *name, size_t limit) {
  char quoted[NAME_SIZE];
  unsigned session = join_session();
  emit(session, "\"ph\":\"B\",\"cat\":\"%s\",\"name\":%s", category,
       rota__quote(quoted, sizeof quoted, name, limit));
  return session;
}

void rota__trace_end(unsigned session) {
  emit(session, "\"ph\":\"E\"");
}

void rota__trace_steal(unsigned jobs) {
  emit(join_session(),
       "\"ph\":\"i\",\"s\":\"t\",\"cat\":\"steal\",\"name\":\"steal\",\"args\":{\"tasks\":%u}",
       jobs);
}

void rota__trace_slots(int64_t scheduler_id, unsigned held, unsigned allowed) {
  emit(join_session(),
       "\"ph\":\"C\",\"name\":\"scheduler %" PRId64 " slots\",\"args\":{\"held\":%u,\"free\":%u}",
       scheduler_id, held, allowed > held ? allowed - held : 0);
}

static int report_failure(const char *what, int error) {
  char reason[128];
  rota__report(ROTA_EINVAL, "cannot write the trace%s%s: %s", *what ? " to " : "", what,
               uv_strerror_r(uv_translate_sys_error(error), reason, sizeof reason));
  return ROTA_EINVAL;
}

int rota_trace_start(const char *path) {
  static const char opening[] = "{\"traceEvents\":[\n";
  if (!path)
    return ROTA_EINVAL;
  uv_mutex_lock(&control);
  bool busy = atomic_load(&rota__trace.session);
  int fd = busy ? -1 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  int error = errno;
  if (fd >= 0) {
    uv_mutex_lock(&file.lock);
    file.fd = fd;
    file.error = 0;
    file.size = file.dropped = 0;
    write_out(opening, sizeof opening - 1);
    uv_mutex_unlock(&file.lock);
    store_relaxed(&session_began, uv_hrtime());
    atomic_store(&rota__trace.session, ++sessions);
  }
  uv_mutex_unlock(&control);
  if (fd >= 0)
    return 0;
  return busy ? ROTA_EBUSY : report_failure(path, error);
}

/* Returns the errno of the first failure, or 0. */
static int complete_file(void) {
  for (size_t i = 0; i < BUFFERS; i++) {
    uv_mutex_lock(&buffers[i].lock);
    flush(&buffers[i]);
    uv_mutex_unlock(&buffers[i].lock);
  }
  uv_mutex_lock(&file.lock);
  char closing[256];
  int size =
      snprintf(closing, sizeof closing,
               "{\"pid\":1,\"ph\":\"M\",\"name\":\"process_name\",\"args\":{\"name\":\"Rota\"}}\n"
               "],\"otherData\":{\"dropped_events\":%" PRIu64 "}}\n",
               file.dropped);
  write_out(closing, (size_t)size);
  int error = close(file.fd) == 0 || file.error ? file.error : errno;
  uv_mutex_unlock(&file.lock);
  return error;
}

int rota_trace_stop(void) {
  uv_mutex_lock(&control);
  bool was_on = atomic_exchange(&rota__trace.session, 0);
  int error = was_on ? complete_file() : 0;
  uv_mutex_unlock(&control);
  if (!was_on)
    return ROTA_EUNBALANCED;
  return error ? report_failure("", error) : 0;
}

/* After the program's own exit handlers, which may still run tasks. */
__attribute__((destructor)) static void stop_at_exit(void) {
  (void)rota_trace_stop();
}

void rota__trace_start_from_environment(void) {
  static _Atomic bool tried;
  const char *path = atomic_exchange(&tried, true) ? NULL : secure_getenv("ROTA_TRACE");
  if (path && *path)
    (void)rota_trace_start(path);
}
