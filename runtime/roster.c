/* The list of known threads, and their part of a dump. */
#include "runtime/roster.h"

#include "runtime/context.h"
#include "runtime/os/forks.h"
#include "runtime/text.h"
#include "runtime/trace.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

enum { NAME_WORDS = sizeof(struct task_name) / sizeof(uint64_t), LOCK_ATTEMPTS = 100 };

static uv_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list entries = {&entries, &entries}; /* under `lock` */

static void reset_in_child(void) {
  struct context *context = &rota__this_context;
  lock = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  list_init(&entries);
  if (context->is_known)
    rota__roster_add(&context->entry, rota__os_thread_self().tid);
}

AT_FORK(NULL, NULL, reset_in_child)

void rota__roster_add(struct roster_entry *entry, int tid) {
  store_relaxed(&entry->tid, tid);
  store_relaxed(&entry->employer_id, -1);
  uv_mutex_lock(&lock);
  list_append(&entries, &entry->link);
  uv_mutex_unlock(&lock);
}

void rota__roster_remove(struct roster_entry *entry) {
  uv_mutex_lock(&lock);
  list_remove(&entry->link);
  uv_mutex_unlock(&lock);
}

unsigned rota__roster_wait_begins(struct roster_entry *entry, struct wait_reason reason) {
  store_relaxed(&entry->object, reason.object);
  store_relaxed(&entry->since, uv_hrtime());
  /* Release: pairs with the load in dump_entry, which then reads the other two. */
  atomic_store_explicit(&entry->waits_for, reason.kind, memory_order_release);
  return is_tracing() && reason.object != entry ? rota__trace_begin("wait", reason.kind, SIZE_MAX)
                                                : 0;
}

void rota__roster_wait_ends(struct roster_entry *entry, unsigned trace_span) {
  store_relaxed(&entry->waits_for, NULL);
  trace_end(trace_span);
}

struct task_name rota__task_name(const char *text) {
  struct task_name name = {{0}};
  if (text)
    memcpy(name.words, text, strnlen(text, sizeof name.words));
  return name;
}

static struct task_name read_name(const struct roster_entry *entry) {
  struct task_name name;
  for (size_t i = 0; i < NAME_WORDS; i++)
    name.words[i] = load_relaxed(&entry->task_name[i]);
  return name;
}

struct task_name rota__roster_swap_name(struct roster_entry *entry, struct task_name name) {
  struct task_name before = read_name(entry);
  for (size_t i = 0; i < NAME_WORDS; i++)
    store_relaxed(&entry->task_name[i], name.words[i]);
  return before;
}

bool rota__lock_for_dump(uv_mutex_t *mutex) {
  for (unsigned attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
    if (uv_mutex_trylock(mutex) == 0)
      return true;
    uv_sleep(1);
  }
  return false;
}

static void dump_entry(FILE *out, const struct roster_entry *entry) {
  int64_t employer = load_relaxed(&entry->employer_id);
  (void)fprintf(out, "context: thread %d", load_relaxed(&entry->tid));
  if (employer >= 0)
    (void)fprintf(out, " of scheduler %" PRId64, employer);
  struct task_name name = read_name(entry);
  char quoted[256];
  if (name.words[0])
    (void)fprintf(out, ", task %s",
                  rota__quote(quoted, sizeof quoted, (const char *)name.words, sizeof name.words));
  const char *kind = atomic_load(&entry->waits_for);
  const void *object = load_relaxed(&entry->object);
  uint64_t since = load_relaxed(&entry->since);
  if (!kind) {
    (void)fputs(": running\n", out);
    return;
  }
  (void)fprintf(out, ": %s%s", object == entry ? "" : "waiting: ", kind);
  if (object && object != entry)
    (void)fprintf(out, " %p", object);
  (void)fprintf(out, ", for %.3f s\n", (double)(uv_hrtime() - since) / 1e9);
}

void rota__roster_dump(FILE *out) {
  if (!rota__lock_for_dump(&lock)) {
    (void)fputs("contexts: locked\n", out);
    return;
  }
  for (struct list *link = entries.next; link != &entries; link = link->next)
    dump_entry(out, container_of(link, struct roster_entry, link));
  uv_mutex_unlock(&lock);
}
