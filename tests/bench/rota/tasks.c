/* Rota's forks, tasks and events. They run on the default scheduler with the built-in policy,
 * except where a row is about having several schedulers. With `fibers=1`, every scheduler of the
 * program is of that kind. */
#include "tests/bench/rota/common.h"

#include <stdio.h>
#include <uv.h>

static rota_group **lane_groups;
static rota_event *events[2];
static size_t turns;

const char *peer_version(void) {
  static char version[32];
  (void)snprintf(version, sizeof version, "%d.%d.%d", ROTA_VERSION_MAJOR, ROTA_VERSION_MINOR,
                 ROTA_VERSION_PATCH);
  return version;
}

rota_policy with_measured_kind(const rota_policy *policy) {
  rota_policy measured = policy ? *policy : (rota_policy){0};
#ifdef BENCH_WITHOUT_FIBERS
  bench_require(!bench_param("fibers", 0), "this version of Rota has fibers");
#else
  measured.kind = bench_param("fibers", 0) ? ROTA_FIBERS : ROTA_THREADS;
#endif
  return measured;
}

void peer_start(void) {
  char threads[16];
  (void)snprintf(threads, sizeof threads, "%u", bench_threads());
  uv_os_setenv("ROTA_CPUS", threads);
  rota_policy policy = with_measured_kind(NULL);
  ok(rota_default_policy_set(&policy));
  events[0] = new_event();
  events[1] = new_event();
}

/* Replaces n by fib(n). */
static int fib_by_invoke(void *arg) {
  uint64_t *n = arg;
  if (*n < 2)
    return 0;
  uint64_t a = *n - 1;
  uint64_t b = *n - 2;
  int result = rota_invoke(fib_by_invoke, &a, fib_by_invoke, &b);
  *n = a + b;
  return result;
}

uint64_t peer_fork_join(unsigned n) {
  uint64_t value = n;
  ok(fib_by_invoke(&value));
  return value;
}

static int fib_by_scope(void *arg) {
  uint64_t *n = arg;
  if (*n < 2)
    return 0;
  uint64_t a = *n - 1;
  uint64_t b = *n - 2;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, fib_by_scope, &a);
  ok(fib_by_scope(&b));
  int result = rota_scope_wait(&scope);
  *n = a + b;
  return result;
}

uint64_t peer_scope_fib(unsigned n) {
  uint64_t value = n;
  ok(fib_by_scope(&value));
  return value;
}

static int visit(void *node) {
  bench_node children[BENCH_MAX_CHILDREN];
  unsigned count = bench_expand(node, children);
  if (count == 0)
    return 0;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (unsigned i = 0; i < count; i++)
    rota_scope_spawn(&scope, visit, &children[i]);
  int result = rota_scope_wait(&scope);
  bench_gather(node, children, count);
  return result;
}

void peer_visit(bench_node *node) {
  ok(visit(node));
}

void peer_submit(size_t begin, size_t end) {
  rota_scheduler *scheduler = rota_current_get();
  for (size_t id = begin; id < end; id++)
    ok(rota_scheduler_schedule(scheduler, bench_tiny_task, bench_arg(id)));
}

static int spawn_all(void *count) {
  run_scope(bench_id(count), tiny_with_result, NULL);
  return 0;
}

void peer_flat(size_t count) {
  run_task(spawn_all, bench_arg(count), NULL);
}

void peer_handle_outside(size_t count) {
  for (size_t id = 0; id < count; id++)
    run_task(tiny_with_result, bench_arg(id), NULL);
}

static int start_each(void *count) {
  peer_handle_outside(bench_id(count));
  return 0;
}

void peer_handle_inside(size_t count) {
  run_task(start_each, bench_arg(count), NULL);
}

static int first_link(void *id) {
  bench_ordered_task(id);
  return 0;
}

static int next_link(int result, void *id) {
  bench_ordered_task(id);
  return result;
}

void peer_chain(size_t count) {
  rota_task *first;
  ok(rota_task_start(&first, first_link, bench_arg(0), NULL));
  wait_and_release(extend_chain(first, count, next_link, NULL));
}

void peer_open_lanes(size_t lanes) {
  lane_groups = bench_array(lanes, sizeof *lane_groups);
  for (size_t lane = 0; lane < lanes; lane++)
    ok(rota_current_create_group(&lane_groups[lane], &(rota_group_options){.max_concurrency = 1}));
}

void peer_serial(size_t count, size_t lanes) {
  for (size_t id = 0; id < count; id++)
    ok(rota_group_schedule(lane_groups[id % lanes], bench_ordered_task, bench_arg(id)));
}

void peer_background(void) {
  static rota_scheduler *background; /* The main thread makes the first call. */
  if (!background)
    background = new_scheduler(
        &(rota_policy){.priority = (rota_priority)bench_param("background", ROTA_PRIORITY_IDLE)});
  ok(rota_scheduler_schedule(background, bench_background_task, NULL));
}

void peer_urgent(size_t id) {
  static rota_scheduler *urgent;
  if (!urgent)
    urgent = new_scheduler(&(rota_policy){.priority = ROTA_PRIORITY_HIGHEST});
  ok(rota_scheduler_schedule(urgent, bench_probe_task, bench_arg(id)));
}

void peer_blocked(size_t count) {
  for (size_t id = 0; id < count; id++)
    ok(rota_current_schedule(bench_sleeper_task, bench_arg(id)));
}

static void run_and_set(void *id) {
  bench_tiny_task(id);
  rota_event_set(events[0]);
}

void peer_round_trip(size_t count) {
  for (size_t id = 0; id < count; id++) {
    ok(rota_current_schedule(run_and_set, bench_arg(id)));
    wait_and_reset(events[0]);
  }
}

static void call(void *task) {
  (*(void (**)(void))task)();
}

void peer_lifecycle(void (*task)(void)) {
  rota_scheduler *scheduler = new_scheduler(NULL);
  ok(rota_scheduler_schedule(scheduler, call, &task));
  end_scheduler(scheduler);
}

static int take_turns(void *first_id) {
  size_t side = bench_id(first_id);
  for (size_t id = side; id < turns; id += 2) {
    if (id > 0)
      wait_and_reset(events[side]);
    bench_ordered(id);
    if (id + 1 < turns)
      rota_event_set(events[1 - side]);
  }
  return 0;
}

void peer_hand_off_event(size_t count) {
  turns = count;
  run_tasks(2, take_turns);
}
