/* The CPU time of an operation when `users` threads each do it on objects of their own. It grows
 * with a second thread only if the two write to the same memory inside Rota. */
#include "tests/bench/rota/common.h"

#include <stdatomic.h>
#include <time.h>

enum { MOST_USERS = 64, BATCH = 256, HOUR_MS = 3600000, SCOPE_DEPTH = 8 };

/* One thread's objects. The thread is the only worker of `executor`, and makes the rest itself. */
typedef struct {
  _Alignas(2 * BENCH_CACHE_LINE) rota_executor *executor;
  rota_token *parent;
  rota_event *events[2];
  size_t next_id, end_id;
  rota_event *finished;
} user;

/* Set by the main thread before a trial. */
static user users[MOST_USERS];
static size_t user_count;
static void (*operation)(user *self, size_t id);

static double cpu_ns(clockid_t clock) {
  struct timespec used;
  bench_require(clock_gettime(clock, &used) == 0, "CPU time can be read");
  return (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
}

static rota_token *new_token(rota_token *parent) {
  rota_token *token;
  ok(rota_token_create(&token, parent));
  return token;
}

static void cancel_new_token(rota_token *parent) {
  rota_token *token = new_token(parent);
  rota_token_cancel(token);
  bench_require(rota_token_is_canceled(token), "a token is canceled");
  rota_token_release(token);
}

static void use_token(user *self, size_t id) {
  (void)self;
  cancel_new_token(NULL);
  bench_tiny(id);
}

static void use_child_token(user *self, size_t id) {
  cancel_new_token(self->parent);
  bench_tiny(id);
}

static void use_deadline(user *self, size_t id) {
  (void)self;
  rota_token *token = new_token(NULL);
  ok(rota_token_cancel_after(token, HOUR_MS));
  rota_token_release(token);
  bench_tiny(id);
}

static void count_canceled(int result, void *id) {
  bench_require(result == ROTA_ECANCELED, "a delayed task is canceled");
  bench_tiny_task(id);
}

static void use_delay(user *self, size_t id) {
  (void)self;
  rota_task *task;
  ok(rota_task_start(&task, tiny_with_result, bench_arg(id),
                     &(rota_task_options){.delay_ms = HOUR_MS, .done = count_canceled}));
  ok(rota_task_cancel(task));
  rota_task_release(task);
}

static void use_wait_all(user *self, size_t id) {
  ok(rota_event_wait_all(self->events, 2, ROTA_FOREVER));
  bench_tiny(id);
}

static int make_objects(void *arg) {
  user *self = arg;
  self->parent = new_token(NULL);
  /* With no sooner timer, each operation's would be the next one due, and the cost of waking the
   * monitor for it would hide the rest. */
  ok(rota_token_cancel_after(self->parent, HOUR_MS / 2));
  self->finished = new_event();
  for (size_t i = 0; i < 2; i++)
    rota_event_set(self->events[i] = new_event());
  return 0;
}

static void prepare_users(size_t count) {
  (void)count;
  if (user_count)
    return;
  user_count = (size_t)bench_param("users", 1);
  bench_require(user_count >= 1 && user_count <= MOST_USERS, "users= must be 1 to 64");
  for (user *self = users; self < users + user_count; self++) {
    self->executor = rota_scheduler_executor(new_scheduler(&(rota_policy){.max_concurrency = 1}));
    run_task(make_objects, self, &(rota_task_options){.executor = self->executor});
  }
}

static int run_batch(void *arg);

/* Behind whatever the last batch has left in the queue, so that nothing piles up. */
static void queue_batch(user *self) {
  ok(rota_task_start(NULL, run_batch, self,
                     &(rota_task_options){.executor = self->executor, .flags = ROTA_TASK_FAIR}));
}

static int run_batch(void *arg) {
  user *self = arg;
  if (self->next_id == self->end_id) {
    rota_event_set(self->finished);
    return 0;
  }
  for (size_t i = 0; i < BATCH && self->next_id < self->end_id; i++)
    operation(self, self->next_id++);
  queue_batch(self);
  return 0;
}

/* The whole process's time, so work that is left to the monitor counts too. */
static double time_users(void (*each)(user *self, size_t id), size_t count) {
  operation = each;
  double start = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
  for (user *self = users; self < users + user_count; self++) {
    self->next_id = 0;
    self->end_id = count;
    queue_batch(self);
  }
  for (user *self = users; self < users + user_count; self++)
    wait_and_reset(self->finished);
  bench_await(count * user_count);
  double ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - start;
  bench_check(count, user_count);
  return ns / (double)(count * user_count);
}

#define USERS_TRIAL(name, each)                                                                    \
  static double name(size_t count) {                                                               \
    return time_users(each, count);                                                                \
  }
USERS_TRIAL(tokens, use_token)
USERS_TRIAL(child_tokens, use_child_token)
USERS_TRIAL(deadlines, use_deadline)
USERS_TRIAL(delays, use_delay)
USERS_TRIAL(wait_all, use_wait_all)

/* In this row the first user runs nested scopes and is timed, while the others cancel tokens. */
static struct {
  _Alignas(2 * BENCH_CACHE_LINE) _Atomic bool are_done;
  size_t batches;
  double ns;
} scopes;

static int nest_scopes(void *depth) {
  if (depth) {
    rota_scope scope;
    rota_scope_init(&scope, NULL);
    rota_scope_spawn(&scope, nest_scopes, bench_arg((size_t)depth - 1));
    return rota_scope_wait(&scope);
  }
  double start = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
  for (size_t i = 0; i < scopes.batches; i++)
    run_scope(BATCH, tiny_with_result, NULL);
  scopes.ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start;
  return 0;
}

static void run_scopes_or_cancel(size_t index) {
  if (index == 0) {
    run_task(nest_scopes, bench_arg(SCOPE_DEPTH),
             &(rota_task_options){.executor = users[0].executor, .token = users[0].parent});
    atomic_store(&scopes.are_done, true);
  }
  while (!atomic_load(&scopes.are_done))
    cancel_new_token(NULL);
}

static double scopes_beside_cancels(size_t count) {
  scopes.batches = (count + BATCH - 1) / BATCH;
  atomic_store(&scopes.are_done, false);
  bench_on_threads(user_count, run_scopes_or_cancel);
  bench_check(BATCH, scopes.batches);
  return scopes.ns / (double)(scopes.batches * BATCH);
}

const bench_row peer_independent_rows[] = {
    {"own-tokens", NEEDS(peer_start), prepare_users, tokens},
    {"own-child-tokens", NEEDS(peer_start), prepare_users, child_tokens},
    {"own-deadlines", NEEDS(peer_start), prepare_users, deadlines},
    {"own-delays", NEEDS(peer_start), prepare_users, delays},
    {"own-wait-all", NEEDS(peer_start), prepare_users, wait_all},
    {"own-scopes", NEEDS(peer_start), prepare_users, scopes_beside_cancels},
    {0},
};
