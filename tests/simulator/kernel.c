/* One queue for all CPUs, so none is idle while a thread waits. Threads get time slices in
 * proportion to their weight, and one that wakes preempts one that has had more, much as on Linux.
 */
#undef _FORTIFY_SOURCE /* whose longjmp refuses to change stacks */
#include "tests/simulator/kernel.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#define TIME_SLICE (3 * MILLISECOND)
#define WAKERS_CREDIT (2 * MILLISECOND)
#define IDLE_CPU_DELAY (30 * MICROSECOND) /* on average */
#define SWITCH_COST (2 * MICROSECOND)
#define WAKE_COST (2 * MICROSECOND)
#define MOST_OWED MICROSECOND

enum { KEY_BUCKETS = 4093, GUARD_SIZE = 64 * 1024 };

struct kernel kernel;

static struct heap events, run_queue;
static struct list on_cpu, asleep[KEY_BUCKETS];
static unsigned busy_cpus;
static uint64_t runnable_weight;
static double fair_pass; /* of a thread that has always had just its due */
static uint64_t owed;    /* by the current thread */
static uint64_t random_state;

uint64_t random_below(uint64_t limit) {
  random_state = random_state * UINT64_C(6364136223846793005) + 1;
  return (random_state >> 24) % limit;
}

/* Giving out CPUs. */

static uint64_t weighted(const struct sim_thread *thread, uint64_t ns) {
  return ns * NORMAL_WEIGHT / thread->weight;
}

static uint64_t pass_now(void) {
  return (uint64_t)fair_pass;
}

static void advance_to(uint64_t time) {
  if (time <= kernel.now)
    return;
  if (runnable_weight)
    fair_pass += (double)(time - kernel.now) * busy_cpus * NORMAL_WEIGHT / (double)runnable_weight;
  kernel.now = time;
}

void kernel_set_weight(unsigned weight) {
  (void)kernel_cpu_time(kernel.current);
  runnable_weight = runnable_weight - kernel.current->weight + weight;
  kernel.current->weight = weight;
}

uint64_t kernel_cpu_time(struct sim_thread *thread) {
  if (thread->state == ON_CPU && kernel.now > thread->counted_until) {
    uint64_t ran = kernel.now - thread->counted_until;
    thread->counted_until = kernel.now;
    thread->cpu_time += ran;
    thread->needs -= earlier(ran, thread->needs);
    /* Time on a CPU that nobody else wanted is soon forgotten. */
    thread->pass = earlier(later(thread->pass + weighted(thread, ran), pass_now() - 2 * TIME_SLICE),
                           pass_now() + weighted(thread, 2 * TIME_SLICE));
  }
  return thread->cpu_time;
}

static void set_event(struct sim_thread *thread, uint64_t time) {
  rota__heap_remove(&events, &thread->event);
  thread->event.time = time;
  if (time != NEVER)
    rota__heap_add(&events, &thread->event);
}

static void run_on(struct sim_thread *thread) {
  set_event(thread, earlier(thread->counted_until + thread->needs, thread->slice_ends));
}

static void give_cpu(struct sim_thread *thread, uint64_t delay) {
  busy_cpus++;
  list_append(&on_cpu, &thread->link);
  thread->state = ON_CPU;
  thread->counted_until = kernel.now + delay;
  thread->slice_ends = thread->counted_until + TIME_SLICE;
  thread->needs += SWITCH_COST;
  run_on(thread);
}

static void take_cpu(struct sim_thread *thread) {
  (void)kernel_cpu_time(thread);
  busy_cpus--;
  list_remove(&thread->link);
  set_event(thread, NEVER);
}

static void enqueue(struct sim_thread *thread) {
  thread->state = QUEUED;
  thread->queued.time = thread->pass;
  rota__heap_add(&run_queue, &thread->queued);
}

static void fill_free_cpu(void) {
  if (!run_queue.soonest)
    return;
  struct sim_thread *next = container_of(run_queue.soonest, struct sim_thread, queued);
  rota__heap_remove(&run_queue, &next->queued);
  give_cpu(next, 0);
}

static void end_slice(struct sim_thread *thread) {
  if (heap_soonest_time(&run_queue) <= thread->pass) {
    take_cpu(thread);
    fill_free_cpu();
    enqueue(thread);
    return;
  }
  thread->slice_ends = kernel.now + TIME_SLICE;
  run_on(thread);
}

static struct sim_thread *most_served(void) {
  struct sim_thread *most = NULL;
  LIST_FOR_EACH(link, &on_cpu) {
    struct sim_thread *thread = container_of(link, struct sim_thread, link);
    (void)kernel_cpu_time(thread);
    if (!most || thread->pass > most->pass)
      most = thread;
  }
  return most;
}

static void make_runnable(struct sim_thread *thread) {
  kernel.runnable++;
  runnable_weight += thread->weight;
  thread->wakeups++;
  if (thread->unbroken_since)
    thread->slept_at = kernel.now;
  list_remove(&thread->link);
  set_event(thread, NEVER);
  thread->pass = pass_now() - WAKERS_CREDIT;
  if (busy_cpus < kernel.cpus) {
    give_cpu(thread, IDLE_CPU_DELAY / 2 + random_below(IDLE_CPU_DELAY));
    return;
  }
  struct sim_thread *victim = most_served();
  if (victim->pass > thread->pass + weighted(thread, WAKERS_CREDIT / 2)) {
    take_cpu(victim);
    enqueue(victim);
    give_cpu(thread, 0);
  } else {
    enqueue(thread);
  }
}

/* Switching. */

/* Lets time pass until some thread has had all the CPU time that it asked for. */
static struct sim_thread *next_to_run(void) {
  for (;;) {
    if (!events.soonest)
      fail_run("every thread sleeps for ever");
    struct sim_thread *thread = container_of(events.soonest, struct sim_thread, event);
    advance_to(thread->event.time);
    (void)kernel_cpu_time(thread);
    if (thread->state == ASLEEP) {
      make_runnable(thread);
    } else if (kernel.now >= thread->slice_ends) {
      end_slice(thread);
    } else {
      set_event(thread, NEVER);
      return thread;
    }
  }
}

static void thread_main(void);

/* A switch of contexts would make a system call, so that is only for a thread's start. */
static _Noreturn void jump_to(struct sim_thread *thread) {
  kernel.current = thread;
  rota__here = thread->here;
  if (thread->has_run)
    _longjmp(thread->registers, 1);
  static ucontext_t start;
  thread->has_run = true;
  (void)getcontext(&start);
  start.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = SIM_STACK_SIZE};
  makecontext(&start, thread_main, 0);
  (void)setcontext(&start);
  abort();
}

static void let_others_run(void) {
  struct sim_thread *next = next_to_run();
  if (next == kernel.current)
    return;
  kernel.current->here = rota__here;
  if (!_setjmp(kernel.current->registers))
    jump_to(next);
}

void kernel_compute(uint64_t ns) {
  struct sim_thread *self = kernel.current;
  self->needs = ns + owed;
  owed = 0;
  if (self->state == ON_CPU)
    run_on(self);
  let_others_run();
}

void kernel_charge(uint64_t ns) {
  owed += ns;
  if (owed >= MOST_OWED)
    kernel_compute(random_below(MOST_OWED / 8));
}

void kernel_yield(void) {
  struct sim_thread *self = kernel.current;
  if (heap_soonest_time(&run_queue) < self->pass + TIME_SLICE) {
    take_cpu(self);
    fill_free_cpu();
    enqueue(self);
  }
  kernel_compute(MICROSECOND);
}

/* Sleeping. */

static struct list *sleepers_for(const void *key) {
  return &asleep[(uintptr_t)key % KEY_BUCKETS];
}

static void stop_running(struct sim_thread *self) {
  self->needs = owed;
  owed = 0;
  take_cpu(self);
  kernel.runnable--;
  runnable_weight -= self->weight;
  fill_free_cpu();
}

bool kernel_sleep(const void *key, uint64_t deadline) {
  struct sim_thread *self = kernel.current;
  stop_running(self);
  self->state = ASLEEP;
  self->key = key;
  self->was_woken = false;
  if (key)
    list_append(sleepers_for(key), &self->link);
  set_event(self, deadline);
  let_others_run();
  return self->was_woken;
}

bool kernel_block(const void *key, uint64_t deadline) {
  struct sim_thread *self = kernel.current;
  self->unbroken_since = kernel.now;
  bool was_woken = kernel_sleep(key, deadline);
  end_unbroken_time(self);
  return was_woken;
}

static bool wake_one(const void *key) {
  LIST_FOR_EACH(link, sleepers_for(key)) {
    struct sim_thread *thread = container_of(link, struct sim_thread, link);
    if (thread->key == key) {
      thread->was_woken = true;
      make_runnable(thread);
      return true;
    }
  }
  return false;
}

void kernel_wake(const void *key) {
  if (wake_one(key))
    kernel_compute(WAKE_COST);
}

/* Starting and ending. */

static void thread_main(void) {
  struct sim_thread *self = kernel.current;
  self->main(self->arg);
  for (void (*at_exit)(void *arg); (at_exit = self->at_exit);) {
    self->at_exit = NULL;
    at_exit(self->at_exit_arg);
  }
  stop_running(self);
  self->state = GONE;
  kernel.living--;
  (void)wake_one(self);
  jump_to(next_to_run());
}

static struct sim_thread *make_thread(void) {
  struct sim_thread *thread = malloc(sizeof *thread);
  if (!thread || kernel.thread_count == MOST_THREADS)
    fail_run("thread %u is one too many", kernel.thread_count);
  *thread = (struct sim_thread){
      .id = (int)++kernel.thread_count, .here.fork_floor = UINTPTR_MAX, .weight = NORMAL_WEIGHT};
  list_init(&thread->link);
  kernel.threads[thread->id] = thread;
  kernel.living++;
  return thread;
}

struct sim_thread *kernel_start(void (*main)(void *arg), void *arg) {
  struct sim_thread *thread = make_thread();
  char *mapping = mmap(NULL, GUARD_SIZE + SIM_STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping, GUARD_SIZE, PROT_NONE) != 0)
    fail_run("there is no memory for a stack");
  thread->stack = mapping + GUARD_SIZE;
  thread->main = main;
  thread->arg = arg;
  thread->weight = kernel.current->weight;
  thread->placement = kernel.current->placement;
  make_runnable(thread);
  kernel_compute(10 * WAKE_COST);
  return thread;
}

void kernel_join(struct sim_thread *thread) {
  while (thread->state != GONE)
    (void)kernel_block(thread, NEVER);
}

void kernel_boot(unsigned cpus, uint64_t seed) {
  static struct sim_thread *threads[MOST_THREADS + 1];
  random_state = (seed + 1) * UINT64_C(0x9E3779B97F4A7C15);
  kernel = (struct kernel){.now = BOOT_TIME, .cpus = cpus, .threads = threads};
  fair_pass = SECOND;
  list_init(&on_cpu);
  for (size_t i = 0; i < KEY_BUCKETS; i++)
    list_init(&asleep[i]);
  struct sim_thread *first = kernel.current = make_thread();
  first->has_run = true;
  first->stack = (char *)__builtin_frame_address(0) - SIM_STACK_SIZE;
  for (unsigned cpu = 0; cpu < cpus; cpu++)
    first->placement.affinity[cpu / 64] |= UINT64_C(1) << cpu % 64;
  make_runnable(first);
  let_others_run();
}
