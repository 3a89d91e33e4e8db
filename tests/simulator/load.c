/* Teams, errands, and the kinds of load. */
#include "tests/simulator/load.h"

#include <stdlib.h>

#define PATIENCE (10 * SECOND)

const char *const kind_names[KINDS] = {"ends",  "chains", "yields", "sleeps", "rallies",
                                       "forks", "loops",  "scopes", "naps",   "locks"};

enum lineup lineup;
struct team teams[MOST_TEAMS];
unsigned team_count;
unsigned stalls_reported;

static struct errand *newest_errand;

void require_ok(int error, const char *call) {
  if (error)
    fail_run("%s: %s", call, rota_strerror(error));
}

/* Teams. */

static void hear_report(int code, const char *message, void *unused) {
  (void)unused;
  if (code != ROTA_ETHREAD)
    fail_run("reported: %s", message);
  stalls_reported++;
}

static struct team *add_team(rota_scheduler *scheduler) {
  struct team *team = &teams[team_count++];
  /* Longer steps on more CPUs, or simulating them would take too long. */
  *team = (struct team){.scheduler = scheduler,
                        .pool = scheduler_pool(scheduler),
                        .step = (200 + 3 * kernel.cpus) * MICROSECOND};
  rota_set_report_handler(hear_report, NULL);
  OK(rota_scheduler_create_group(scheduler, &team->group, NULL));
  return team;
}

static rota_kind next_kind(void) {
  bool is_like_first = lineup < THREADS_FIRST || team_count % 2 == 0;
  return (lineup == FIBERS || lineup == FIBERS_FIRST) == is_like_first ? ROTA_FIBERS : ROTA_THREADS;
}

struct team *new_team(rota_policy policy) {
  rota_scheduler *scheduler;
  policy.kind = next_kind();
  OK(rota_scheduler_create(&scheduler, &policy));
  return add_team(scheduler);
}

struct team *default_team(void) {
  OK(rota_default_policy_set(&(rota_policy){.kind = next_kind()}));
  rota_scheduler *scheduler = rota_current_get();
  OK(rota_scheduler_reference(scheduler) < 0);
  return add_team(scheduler);
}

unsigned threads_of(const struct team *team) {
  return team->pool->counts.workers;
}

/* Errands. */

struct errand *new_errand(struct team *team, void (*fn)(struct errand *errand), void *arg) {
  struct errand *errand = malloc(sizeof *errand);
  OK(errand ? 0 : ROTA_ENOMEM);
  *errand = (struct errand){team, fn, arg, .due_at = kernel.now, .older = newest_errand};
  return newest_errand = errand;
}

void run_errand(void *arg) {
  struct errand *errand = arg;
  if (errand->started_at)
    fail_run("a task runs twice");
  errand->started_at = kernel.now;
  if (errand->fn)
    errand->fn(errand);
  errand->ended_at = kernel.now;
}

int run_errand_task(void *errand) {
  run_errand(errand);
  return 0;
}

struct errand *submit(struct team *team, void (*fn)(struct errand *errand), void *arg) {
  struct errand *errand = new_errand(team, fn, arg);
  OK(rota_scheduler_schedule(team->scheduler, run_errand, errand));
  return errand;
}

void submit_many(struct team *team, unsigned count, void (*fn)(struct errand *errand), void *arg) {
  for (unsigned i = 0; i < count; i++)
    (void)submit(team, fn, arg);
}

/* Steps. */

static void begin_step(struct team *team) {
  if (++team->running > (team->pool ? team->pool->counts.held : UINT_MAX))
    fail_run("%u tasks run in %u slots", team->running, team->pool->counts.held);
}

void compute(struct team *team, uint64_t ns) {
  begin_step(team);
  kernel_compute(ns);
  team->work += ns;
  team->running--;
}

void block(struct team *team, uint64_t ns) {
  begin_step(team);
  (void)kernel_block(NULL, kernel.now + ns);
  team->running--;
}

void spin_until_stop(struct errand *errand) {
  kernel.current->unbroken_since = kernel.now;
  while (!errand->team->is_stopping)
    compute(errand->team, 5 * MILLISECOND);
  end_unbroken_time(kernel.current);
}

void block_until_stop(struct errand *errand) {
  struct team *team = errand->team;
  begin_step(team);
  while (!team->is_stopping)
    (void)kernel_block(team, NEVER);
  team->running--;
  kernel_wake(team);
}

/* Returns ROTA_ECANCELED once the team stops. */
static int take_step(void *arg) {
  struct team *team = arg;
  if (team->is_stopping)
    return ROTA_ECANCELED;
  compute(team, team->step / 2 + random_below(team->step));
  return 0;
}

/* The kinds. */

static void end_and_queue(struct errand *errand) {
  struct team *team = errand->team;
  if (take_step(team) == 0)
    OK(rota_group_schedule(team->group, run_errand, new_errand(team, errand->fn, NULL)));
}

static void end_and_start(struct errand *errand) {
  if (take_step(errand->team) == 0)
    OK(rota_task_start(NULL, run_errand_task, new_errand(errand->team, end_and_start, NULL), NULL));
}

static void keep_yielding(struct errand *errand) {
  while (take_step(errand->team) == 0)
    rota_yield();
}

static void keep_sleeping(struct errand *errand) {
  for (unsigned steps = 1; take_step(errand->team) == 0; steps++)
    if (steps % later(MILLISECOND / errand->team->step, 1) == 0)
      rota_sleep(1);
}

struct rally {
  rota_context *server, *returner;
  bool is_over;
};

static void return_balls(struct errand *errand) {
  struct rally *rally = errand->arg;
  rally->returner = rota_context_current();
  do {
    (void)take_step(errand->team);
    OK(rota_context_unblock(rally->server));
    OK(rota_context_block());
  } while (!rally->is_over);
  free(rally);
}

static void serve_balls(struct errand *errand) {
  struct rally *rally = calloc(1, sizeof *rally);
  OK(rally ? 0 : ROTA_ENOMEM);
  rally->server = rota_context_current();
  OK(rota_task_start(NULL, run_errand_task, new_errand(errand->team, return_balls, rally), NULL));
  for (bool is_over = false; !is_over;) {
    OK(rota_context_block());
    rally->is_over = is_over = take_step(errand->team) != 0;
    OK(rota_context_unblock(rally->returner));
  }
}

struct subtree {
  struct team *team;
  unsigned depth, runs;
};

static int fork_subtree(void *arg) {
  struct subtree *tree = arg;
  tree->runs++;
  if (tree->depth == 0 || tree->team->is_stopping)
    return take_step(tree->team);
  struct subtree left = {tree->team, tree->depth - 1, 0};
  struct subtree right = left;
  int result = rota_invoke(fork_subtree, &left, fork_subtree, &right);
  if (left.runs != 1 || right.runs != 1)
    fail_run("the halves of a fork ran %u and %u times", left.runs, right.runs);
  return result;
}

static void keep_forking(struct errand *errand) {
  while (fork_subtree(&(struct subtree){errand->team, 20, 0}) == 0) {
  }
}

static int step_through(size_t begin, size_t end, void *team) {
  int result = 0;
  for (size_t i = begin; i < end && result == 0; i++)
    result = take_step(team);
  return result;
}

static void keep_looping(struct errand *errand) {
  while (rota_parallel_for(0, (size_t)2000 * kernel.cpus, step_through, errand->team, NULL) == 0) {
  }
}

static void keep_spawning(struct errand *errand) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  do {
    for (unsigned i = 0; i < 200 * kernel.cpus; i++)
      rota_scope_spawn(&scope, take_step, errand->team);
  } while (rota_scope_wait(&scope) == 0);
}

static void nap_and_queue(struct errand *errand) {
  block(errand->team, errand->team->step * (1 + random_below(16)));
  end_and_queue(errand);
}

static void lock_and_queue(struct errand *errand) {
  struct team *team = errand->team;
  OK(rota_mutex_lock(&team->mutex));
  compute(team, team->step / 8);
  OK(rota_mutex_unlock(&team->mutex));
  end_and_queue(errand);
}

void start_load(struct team *team, enum kind kind, unsigned cpus) {
  static const struct {
    void (*fn)(struct errand *errand);
    unsigned for_each_cpu, more;
  } kinds[KINDS] = {
      [ENDS] = {end_and_queue, 2, 4},   [CHAINS] = {end_and_start, 1, 0},
      [YIELDS] = {keep_yielding, 1, 8}, [SLEEPS] = {keep_sleeping, 3, 4},
      [RALLIES] = {serve_balls, 1, 1},  [FORKS] = {keep_forking, 0, 1},
      [LOOPS] = {keep_looping, 0, 1},   [SCOPES] = {keep_spawning, 0, 1},
      [NAPS] = {nap_and_queue, 3, 8},   [LOCKS] = {lock_and_queue, 2, 4},
  };
  for (unsigned i = kinds[kind].for_each_cpu * cpus + kinds[kind].more; i > 0; i--)
    OK(rota_group_schedule(team->group, run_errand, new_errand(team, kinds[kind].fn, NULL)));
}

/* Watching. */

void let_pass(uint64_t ns) {
  (void)kernel_sleep(NULL, kernel.now + ns);
}

void await(const uint64_t *value, uint64_t goal, const char *what) {
  for (uint64_t since = kernel.now; *value < goal; let_pass(MILLISECOND))
    if (kernel.now - since > PATIENCE)
      fail_run("waited in vain for %s", what);
}

uint64_t await_start(const struct errand *errand) {
  await(&errand->started_at, 1, "a task to start");
  if (errand->started_at < errand->due_at)
    fail_run("a task started early");
  return errand->started_at - errand->due_at;
}

double part_of_machine(const struct team *team, uint64_t ns) {
  uint64_t work = team->work;
  uint64_t began = kernel.now;
  let_pass(ns);
  return (double)(team->work - work) / (double)(kernel.now - began) / kernel.cpus;
}

static uint64_t cpu_time_of_others(void) {
  uint64_t sum = 0;
  for (unsigned id = 2; id <= kernel.thread_count; id++)
    sum += kernel_cpu_time(kernel.threads[id]);
  return sum;
}

double cpus_used_during(uint64_t ns) {
  uint64_t before = cpu_time_of_others();
  let_pass(ns);
  return (double)(cpu_time_of_others() - before) / (double)ns;
}

unsigned wakeups_of_others(void) {
  unsigned wakeups = 0;
  for (unsigned id = 2; id <= kernel.thread_count; id++)
    wakeups += kernel.threads[id]->wakeups;
  return wakeups;
}

/* The end. */

void stop_team(struct team *team) {
  team->is_stopping = true;
  kernel_wake(team);
}

void finish_run(void) {
  for (unsigned i = 0; i < team_count; i++)
    stop_team(&teams[i]);
  /* Tasks use their team's group until they end. */
  uint64_t deadline = kernel.now + PATIENCE;
  for (struct errand *newest = NULL; newest != newest_errand;) {
    const struct errand *checked = newest;
    newest = newest_errand;
    for (const struct errand *errand = newest; errand != checked; errand = errand->older)
      for (; !errand->ended_at; let_pass(5 * MILLISECOND))
        if (kernel.now > deadline)
          fail_run("a task never %s", errand->started_at ? "ends" : "starts");
  }
  for (unsigned i = 0; i < team_count; i++) {
    teams[i].pool = NULL;
    (void)rota_group_release(teams[i].group);
    (void)rota_scheduler_release(teams[i].scheduler);
  }
  OK(rota_shutdown(PATIENCE / MILLISECOND));
  if (kernel.living > 1)
    fail_run("%u threads outlive the shutdown", kernel.living - 1);
}
