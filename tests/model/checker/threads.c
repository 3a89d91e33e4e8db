/* Threads are coroutines, and the seed decides which one runs at each switch point.
 *
 * The runnable thread of highest priority runs. Each run picks a way of disturbing that:
 * - shuffle: now and then the running thread gets a random priority, which gives fine
 * interleavings;
 * - demote: rarely, it drops below all others, as in probabilistic concurrency testing (PCT);
 * - sites: it drops at a few places in the code, so a rare path is hit as often as a spin loop.
 *
 * Time passes when the clock is read, and jumps when every thread is asleep. */
#undef _FORTIFY_SOURCE /* its longjmp refuses to change stacks */
#include "tests/model/checker/checker.h"

#include <stdio.h>
#include <ucontext.h>

enum {
  LONGEST_LEAD = 1000, /* steps; then all priorities are drawn anew, so that nobody starves */
  MOST_STEPS = 1000000,
  TIMER_SLACK = 100000, /* ns; timeouts this close together may race */
};

enum strategy { SHUFFLE, DEMOTE, SITES, STRATEGIES };

struct thread *running;
uint64_t now;

static struct thread threads[MAX_THREADS];
static jmp_buf end_of_run;
static struct run {
  uint64_t random, salt;
  enum strategy strategy;
  unsigned rarity; /* of a disturbance */
  unsigned thread_count, steps;
  int64_t lowest_priority;
  uint64_t idle_allowed;
  void (*main)(void);
} run;

static uint64_t mix(uint64_t bits) {
  bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
  bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
  return bits ^ bits >> 31;
}

unsigned model_choose(unsigned bound) {
  run.random += UINT64_C(0x9E3779B97F4A7C15);
  return (unsigned)((mix(run.random) >> 32) * bound >> 32);
}

static int64_t random_priority(void) {
  return model_choose(1000);
}

void pass_time(uint64_t ns) {
  now += ns;
  for (unsigned i = 0; i < run.thread_count; i++)
    if (threads[i].deadline <= now)
      threads[i].awaited = NULL;
}

static struct thread *most_urgent(void) {
  struct thread *best = NULL;
  for (struct thread *thread = threads; thread < threads + run.thread_count; thread++)
    if (!thread->has_exited && !thread->awaited && (!best || thread->priority > best->priority))
      best = thread;
  return best;
}

static void idle_until_a_timeout(void) {
  uint64_t deadline = NO_DEADLINE;
  bool all_exited = true;
  for (unsigned i = 0; i < run.thread_count; i++) {
    all_exited &= threads[i].has_exited;
    if (!threads[i].has_exited && threads[i].deadline < deadline)
      deadline = threads[i].deadline;
  }
  if (all_exited)
    _longjmp(end_of_run, 1);
  if (deadline == NO_DEADLINE)
    model_fail("deadlock: every thread sleeps for ever");
  if (deadline - now > run.idle_allowed)
    model_fail("lost wake-up: every thread sleeps, and the next timeout is %.3f ms away",
               (double)(deadline - now) / 1e6);
  run.idle_allowed -= deadline - now;
  trace("all idle, ns", NULL, deadline - now);
  pass_time(deadline - now + model_choose(TIMER_SLACK));
}

static void thread_main(void);

static void start_running_thread(void) {
  static ucontext_t context;
  if (!context.uc_stack.ss_sp)
    getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = space->stacks[running->id], .ss_size = STACK_SIZE};
  makecontext(&context, thread_main, 0);
  running->has_started = true;
  setcontext(&context);
}

static void reschedule(void) {
  while (!most_urgent())
    idle_until_a_timeout();
  if (most_urgent() == running)
    return;
  if (_setjmp(running->registers))
    return;
  running = most_urgent();
  if (running->has_started)
    _longjmp(running->registers, 1);
  start_running_thread();
}

static void thread_main(void) {
  running->main(running->arg);
  for (void (*at_exit)(void *arg); (at_exit = running->at_exit);) {
    running->at_exit = NULL;
    at_exit(running->at_exit_arg);
  }
  switch_point();
  shadow_access(space->tls[running->id], TLS_SIZE, ACCESS_FREE);
  trace("exit", NULL, 0);
  running->has_exited = true;
  wake_all(running);
  reschedule();
}

static bool is_disturbed(void) {
  if (run.strategy != SITES)
    return model_choose(run.rarity) == 0;
  return mix(module_offset(running->site) ^ run.salt) % run.rarity == 0 && model_choose(2);
}

static void give_way(void) {
  running->priority = --run.lowest_priority;
}

void switch_point(void) {
  if (++run.steps > MOST_STEPS)
    model_fail("livelock: no end after %d steps", MOST_STEPS);
  bool disturbed = is_disturbed();
  if (disturbed && run.strategy == SHUFFLE)
    running->priority = run.lowest_priority + random_priority();
  else if (disturbed)
    give_way();
  for (unsigned i = 0; run.steps % LONGEST_LEAD == 0 && i < run.thread_count; i++)
    threads[i].priority = random_priority();
  reschedule();
}

void model_yield(void) {
  give_way();
  switch_point();
}

void block_on(const void *object, uint64_t deadline) {
  trace("sleep on", object, 0);
  running->awaited = object;
  running->deadline = deadline;
  reschedule();
}

static void wake(struct thread *thread) {
  thread->awaited = NULL;
  if (model_choose(2))
    thread->priority = run.lowest_priority + random_priority();
}

void wake_all(const void *object) {
  for (struct thread *thread = threads; thread < threads + run.thread_count; thread++)
    if (thread->awaited == object)
      wake(thread);
}

void wake_one(const void *object) {
  struct thread *chosen = NULL;
  unsigned sleepers = 0;
  for (struct thread *thread = threads; thread < threads + run.thread_count; thread++)
    if (thread->awaited == object && model_choose(++sleepers) == 0)
      chosen = thread;
  if (chosen)
    wake(chosen);
}

static struct thread *add_thread(void (*main)(void *arg), void *arg) {
  if (run.thread_count == MAX_THREADS)
    model_fail("over the checker's limit: more than %d threads", MAX_THREADS);
  unsigned id = run.thread_count++;
  threads[id] = (struct thread){.id = id, .main = main, .arg = arg, .priority = random_priority()};
  threads[id].clock.of[id] = 1;
  module_init_tls(space->tls[id]);
  return &threads[id];
}

unsigned model_spawn(void (*main)(void *arg), void *arg) {
  struct thread *thread = add_thread(main, arg);
  if (model_choose(2))
    thread->priority = --run.lowest_priority;
  release_into(&thread->clock);
  trace("spawn", NULL, thread->id);
  return thread->id;
}

void fence_all_threads(void) {
  struct clock past = {{0}};
  release_into(&past);
  for (struct thread *other = threads; other < threads + run.thread_count; other++) {
    clock_merge(&running->clock, &other->clock);
    clock_merge(&other->clock, &past);
    other->clock.of[other->id]++;
  }
}

const struct thread *thread_by_id(unsigned id) {
  return &threads[id];
}

void model_join(unsigned thread) {
  NOTE_SITE();
  while (!threads[thread].has_exited)
    block_on(&threads[thread], NO_DEADLINE);
  clock_merge(&running->clock, &threads[thread].clock);
}

void model_sleep(uint64_t ns) {
  NOTE_SITE();
  running->asleep_since = now;
  block_on(&now, now + ns);
  running->time_asleep += now - running->asleep_since;
  running->asleep_since = 0;
}

unsigned model_signal(struct latch *latch) {
  NOTE_SITE();
  switch_point();
  trace("signal", latch, ++latch->count);
  wake_all(latch);
  return latch->count;
}

void model_await(const struct latch *latch, unsigned count) {
  NOTE_SITE();
  switch_point();
  while (latch->count < count)
    block_on(latch, NO_DEADLINE);
}

void model_allow_idle(uint64_t ns) {
  run.idle_allowed = ns;
}

void threads_describe(void) {
  for (const struct thread *thread = threads; thread < threads + run.thread_count; thread++)
    if (!thread->has_exited)
      printf("thread %u %s at @%#zx\n", thread->id, thread->awaited ? "sleeps" : "can run",
             (size_t)module_offset(thread->site));
}

static void run_scenario(void *arg) {
  (void)arg;
  run.main();
}

void threads_run(void (*main)(void), uint64_t seed) {
  static const unsigned least_rarity[STRATEGIES] = {[SHUFFLE] = 1, [DEMOTE] = 8, [SITES] = 4};
  run = (struct run){.random = mix(seed), .salt = mix(~seed), .main = main};
  run.strategy = (enum strategy)model_choose(STRATEGIES);
  run.rarity = least_rarity[run.strategy] << model_choose(5);
  now = 1000000000;
  shadow_reset();
  heap_reset();
  stacks_reset();
  atomics_reset();
  platform_reset();
  running = add_thread(run_scenario, NULL);
  if (!_setjmp(end_of_run))
    start_running_thread();
  heap_check_leaks();
  stacks_check_leaks();
}
