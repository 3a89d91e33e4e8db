/* rota_dump. A stream may block, so the text is made in memory, and written out once no registry is
 * locked. */
#include "runtime/observe/stats.h"
#include "runtime/observe/text.h"
#include "runtime/os/guards.h"
#include "runtime/scheduler/default.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { QUOTED_SIZE = 256, LINE_SIZE = QUOTED_SIZE + 128 };

/* Bytes that start on the stack, so that a small dump works with the heap full. */
struct pile {
  char *grown; /* NULL while they are in `first` */
  size_t size, capacity;
  bool is_cut; /* something was left out for want of memory */
  char first[2048];
};

static char *pile_bytes(struct pile *pile) {
  return pile->grown ? pile->grown : pile->first;
}

/* `size` is at most that of `first`. Returns false without memory. */
static bool pile_add(struct pile *pile, const void *bytes, size_t size) {
  size_t capacity = pile->grown ? pile->capacity : sizeof pile->first;
  if (pile->size + size > capacity) {
    char *grown = malloc(2 * capacity);
    if (!grown) {
      pile->is_cut = true;
      return false;
    }
    memcpy(grown, pile_bytes(pile), pile->size);
    free(pile->grown);
    pile->grown = grown;
    pile->capacity = 2 * capacity;
  }
  memcpy(pile_bytes(pile) + pile->size, bytes, size);
  pile->size += size;
  return true;
}

__attribute__((format(printf, 2, 3))) static void print(struct pile *text, const char *format,
                                                        ...) {
  char line[LINE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  if (!text->is_cut)
    (void)pile_add(text, line, strlen(line));
}

/* Gives up if the lock stays held, as it may in a program that a debugger has stopped. */
static bool try_to_lock_registry(struct registry *registry, struct pile *text, const char *what) {
  for (uint64_t since = 0; !try_lock(&registry->lock);) {
    if (rota__back_off(&since) >= STUCK_AFTER) {
      print(text, "%s: locked\n", what);
      return false;
    }
  }
  rota__registry_admit(registry);
  return true;
}

static void print_group(struct pile *text, const rota_group *group, bool is_default) {
  const struct group *queue = &group->queue;
  char name[QUOTED_SIZE];
  print(text, "  group %" PRId64 " %s: %" PRIu64 " queued, %" PRIu64 " started", group->id,
        is_default ? "(default)" : rota__quote(name, sizeof name, group->name, sizeof group->name),
        rota__fifo_length(&queue->fifo), load_relaxed(&queue->taken));
  if (queue->max_queued)
    print(text, ", bound %zu", queue->max_queued);
  if (queue->max_concurrency)
    print(text, ", %u running of at most %u", group_places_taken(load_relaxed(&queue->state)),
          queue->max_concurrency);
  print(text, "\n");
}

static void print_scheduler(struct pile *text, rota_scheduler *scheduler) {
  const struct pool *pool = &scheduler->pool;
  char name[QUOTED_SIZE];
  uint64_t references = atomic_load(&pool->references);
  unsigned pinned = (unsigned)(references / REFERENCE_PINNED);
  bool is_default = pinned > 0 && rota__is_default(scheduler);
  print(text, "scheduler %" PRId64 " %s%s: %u references, %u attachments%s\n", pool->id,
        rota__quote(name, sizeof name, scheduler->policy.name, sizeof scheduler->policy.name),
        is_default ? " (default)" : "", (uint32_t)references, pinned - is_default,
        atomic_load(&pool->state) & POOL_CLOSED ? ", joining its threads" : "");
  if (!try_to_lock_registry(&scheduler->groups, text, "  counters and groups"))
    return;
  rota_stats stats = rota__stats_read(scheduler);
  print(text,
        "  %u slots, %u threads of at most %u, %u running, %u blocked (%u of them only for a "
        "slot), %" PRIu64 " queued outside named groups, %" PRIu64 " completed\n",
        stats.slots, stats.threads, load_relaxed(&pool->shown.max_workers), stats.running,
        stats.blocked, load_relaxed(&pool->signals) / SIGNAL_READY, stats.queued, stats.completed);
  print_group(text, &scheduler->default_group, true);
  LIST_FOR_EACH(link, &scheduler->groups.entries) {
    print_group(text, container_of(link, rota_group, entry.link), false);
  }
  rota__registry_update_and_unlock(&scheduler->groups);
}

/* fork() waits for the registry's lock, so that is held only to retain the schedulers. */
static void print_schedulers(struct pile *text) {
  if (!try_to_lock_registry(&rota__schedulers, text, "schedulers"))
    return;
  struct pile retained = {0};
  LIST_FOR_EACH(link, &rota__schedulers.entries) {
    void *scheduler = container_of(link, rota_scheduler, entry.link);
    if (pile_add(&retained, (const void *)&scheduler, sizeof scheduler))
      pool_retain(scheduler_pool(scheduler));
  }
  rota__registry_update_and_unlock(&rota__schedulers);
  for (size_t at = 0; at < retained.size; at += sizeof(void *)) {
    void *scheduler;
    memcpy((void *)&scheduler, pile_bytes(&retained) + at, sizeof scheduler);
    print_scheduler(text, scheduler);
    pool_unretain(scheduler_pool(scheduler));
  }
  text->is_cut |= retained.is_cut;
  free(retained.grown);
}

static void print_thread(struct pile *text, const struct thread *thread) {
  const struct strand *strand = &thread->strand;
  print(text, "context: thread %d", load_relaxed(&thread->dump_id));
  int64_t employer = load_relaxed(&thread->employer_id);
  if (employer >= 0)
    print(text, " of scheduler %" PRId64, employer);

  uint64_t name[TASK_NAME_WORDS];
  char quoted[QUOTED_SIZE];
  for (size_t i = 0; i < TASK_NAME_WORDS; i++)
    name[i] = load_relaxed(&strand->task_name[i]);
  if (name[0])
    print(text, ", task %s", rota__quote(quoted, sizeof quoted, (const char *)name, sizeof name));

  const char *kind = atomic_load(&strand->waits_for);
  if (!kind) {
    print(text, ": running\n");
    return;
  }
  const void *object = load_relaxed(&strand->wait_object);
  uint64_t since = load_relaxed(&strand->waits_since);
  uint64_t ms = (uv_hrtime() - since) / MILLISECOND;
  print(text, ": %s%s", object == thread ? "" : "waiting: ", kind);
  if (object && object != thread)
    print(text, " %p", object);
  print(text, ", for %" PRIu64 ".%03" PRIu64 " s\n", ms / 1000, ms % 1000);
}

static void print_threads(struct pile *text) {
  if (!try_to_lock_registry(&rota__threads, text, "contexts"))
    return;
  LIST_FOR_EACH(link, &rota__threads.entries) {
    const struct thread *thread = container_of(link, struct thread, entry.link);
    if (!thread->is_monitor)
      print_thread(text, thread);
  }
  rota__registry_update_and_unlock(&rota__threads);
}

static int write_out(struct pile *text, FILE *out) {
  (void)fwrite(pile_bytes(text), 1, text->size, out);
  if (text->is_cut)
    (void)fputs("...\n(no memory for the rest)\n", out);
  if (fflush(out) != 0 || ferror(out))
    return ROTA_EINVAL;
  return text->is_cut ? ROTA_ENOMEM : 0;
}

int rota_dump(FILE *out) {
  if (!out)
    return ROTA_EINVAL;
  KEEP_ERRNO;
  DEFER_CANCEL;
  struct pile text = {0};
  print(&text, "Rota's state\n");
  print_schedulers(&text);
  print_threads(&text);
  int error;
  NO_UNWINDING(error = write_out(&text, out)); /* the stream's functions may be the user's */
  free(text.grown);
  return error;
}
