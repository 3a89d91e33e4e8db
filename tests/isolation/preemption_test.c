/* No lock that a background thread can hold lies on another scheduler's path, or the monitor's.
 *
 * The kernel may preempt a background thread anywhere, for seconds. These tests do the same with a
 * signal, whose handler keeps the thread until a HIGH task has used the library from end to end.
 * The background scheduler is LOW, since on a loaded machine an IDLE thread would take seconds to
 * reach the handler. */
#include "tests/isolation/load.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

enum {
  FREEZES = 100,
  ENOUGH_MS = 1500, /* a loaded machine has time for fewer */
  /* Enough to meet any lock that the background's objects have from a shared table. */
  TOKENS = 256,
  CHANNELS = 1024,
};

/* Where the thread may be frozen. The allocator has locks too, which are not Rota's to avoid, so
 * only in Rota's own code. */

static uintptr_t code_start, code_size;

static int find_rotas_code(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED) {
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    code_start = object->dlpi_addr + segment->p_vaddr;
    code_size = segment->p_memsz;
    if (segment->p_type == PT_LOAD && (uintptr_t)rota_token_create - code_start < code_size)
      return 1;
  }
  return 0;
}

static bool may_freeze_at(const ucontext_t *interrupted UNUSED) {
#if UNDER_TSAN
  return true; /* it puts a handler off until the thread is out of the allocator */
#elif defined(__x86_64__)
  return (uintptr_t)interrupted->uc_mcontext.gregs[REG_RIP] - code_start < code_size;
#elif defined(__aarch64__)
  return interrupted->uc_mcontext.pc - code_start < code_size;
#else
  return true;
#endif
}

/* The background thread. */

static void (*activity)(void);
static pthread_t background;
static struct latch signals_handled, freezes, thaws;

static void freeze(int signal UNUSED, siginfo_t *info UNUSED, void *interrupted) {
  int saved_errno = errno;
  if (may_freeze_at(interrupted))
    latch_arrive(&freezes);
  unsigned count = latch_count(&freezes);
  latch_arrive(&signals_handled);
  latch_wait(&thaws, count);
  errno = saved_errno;
}

static atomic_uint rounds;

static void repeat_activity(void *unused UNUSED) {
  sigset_t signals, usual;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  CHECK_OK(pthread_sigmask(SIG_UNBLOCK, &signals, &usual));
  background = pthread_self();
  latch_arrive(&scene.started);
  while (!gate_is_open(&scene.go)) {
    activity();
    atomic_fetch_add_explicit(&rounds, 1, memory_order_relaxed);
  }
  CHECK_OK(pthread_sigmask(SIG_SETMASK, &usual, NULL));
}

/* Returns false if the signal found the thread where it may not be frozen. */
static bool try_to_freeze(struct rng *rng) {
  unsigned before = rounds;
  eventually(rounds != before); /* so it has left the place where it was */
  usleep((useconds_t)rng_below(rng, 100));
  unsigned handled = latch_count(&signals_handled);
  assert_int_equal(pthread_kill(background, SIGUSR1), 0);
  assert_true(latch_wait(&signals_handled, handled + 1));
  return latch_count(&freezes) > latch_count(&thaws);
}

/* What either scheduler does, on objects of its own. */

static void use_tokens(void) {
  rota_token *parent = NULL, *child = NULL;
  rota_token_callback *callback = NULL;
  CHECK_OK(rota_token_create(&parent, NULL));
  CHECK_OK(rota_token_create(&child, parent));
  CHECK_OK(rota_token_register(child, &callback, do_nothing, NULL));
  rota_token_cancel(parent);
  CHECK(rota_token_is_canceled(child));
  rota_token_unregister(callback);
  rota_token_release(child);
  rota_token_release(parent);
}

static rota_channel *new_channel(void) {
  rota_channel *channel = NULL;
  CHECK_OK(rota_channel_create(&channel, 1, 1));
  return channel;
}

static void pass_a_message(rota_channel *channel) {
  char message = 0;
  CHECK_OK(rota_channel_send(channel, &message, 0, NULL));
  CHECK_OK(rota_channel_receive(channel, &message, 0, NULL));
}

/* The HIGH task. */

static rota_channel *high_channels[CHANNELS];

static void use_everything(void *unused) {
  for (size_t i = 0; i < TOKENS; i++)
    use_tokens();
  for (size_t i = 0; i < CHANNELS && high_channels[i]; i++)
    pass_a_message(high_channels[i]);

  rota_event *rang = NULL;
  rota_task *delayed = NULL;
  CHECK_OK(rota_event_create(&rang));
  struct alarm alarm = set_alarm(1, set_event, rang);
  CHECK_OK(rota_task_start(&delayed, succeed, NULL, &(rota_task_options){.delay_ms = 1}));
  CHECK_OK(rota_event_wait(rang, 2 * patience_ms()));
  CHECK_OK(rota_task_wait(delayed, 2 * patience_ms(), NULL));
  rota_task_release(delayed);
  drop_alarm(alarm);
  rota_event_release(rang);

  rota_group *group = NULL;
  CHECK_OK(rota_current_create_group(&group, NULL));
  CHECK_OK(rota_group_schedule(group, finish, unused));
  rota_group_release(group);
}

static void assert_high_task_completes(void) {
  unsigned before = latch_count(&scene.finished);
  schedule_on(scene.scheduler, use_everything, NULL);
  assert_true(latch_wait(&scene.finished, before + 1));
  assert_int_equal(take_failed_checks(), 0); /* the handler did not give up waiting */
}

static bool wants_another_freeze(uint64_t elapsed_ms) {
  unsigned done = latch_count(&thaws);
  return done < FREEZES && elapsed_ms < (done > 0 ? ENOUGH_MS : patience_ms());
}

static void assert_holds_nobody_up(void (*chosen)(void)) {
  assert_int_equal(dl_iterate_phdr(find_rotas_code, NULL), 1);
  struct sigaction action = {.sa_sigaction = freeze, .sa_flags = SA_SIGINFO | SA_RESTART};
  assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
  scene.scheduler = new_scheduler(&(rota_policy){.priority = ROTA_PRIORITY_HIGH});
  scene.group = new_group(scene.scheduler, NULL);
  scene.other = new_scheduler(&(rota_policy){.priority = ROTA_PRIORITY_LOW, .max_concurrency = 1});
  assert_high_task_completes();
  activity = chosen;
  schedule_on(scene.other, repeat_activity, NULL);
  assert_true(latch_wait(&scene.started, 1));

  struct rng rng = rng_for(0);
  uint64_t start = now_ms();
  while (wants_another_freeze(now_ms() - start)) {
    if (!try_to_freeze(&rng))
      continue;
    assert_high_task_completes();
    latch_arrive(&thaws);
  }
  gate_open(&scene.go);
  finish_scheduler(scene.other);
  scene.other = NULL;
}

static void a_thread_preempted_in_its_tokens_holds_nobody_up(void **state UNUSED) {
  assert_holds_nobody_up(use_tokens);
}

/* The first is due at once, so that the monitor has business with this thread's tokens. */
static void use_deadlines(void) {
  for (uint64_t i = 0; i < 64; i++) {
    rota_token *token = NULL;
    CHECK_OK(rota_token_create(&token, NULL));
    CHECK_OK(rota_token_cancel_after(token, i * HOUR_MS));
    rota_token_release(token);
  }
}

static void a_thread_preempted_in_its_deadlines_holds_nobody_up(void **state UNUSED) {
  assert_holds_nobody_up(use_deadlines);
}

static void use_delays(void) {
  rota_task *tasks[256] = {0};
  for (size_t i = 0; i < COUNT_OF(tasks); i++)
    CHECK_OK(rota_task_start(&tasks[i], succeed, NULL, &(rota_task_options){.delay_ms = HOUR_MS}));
  for (size_t i = 0; i < COUNT_OF(tasks); i++) {
    CHECK_OK(rota_task_cancel(tasks[i]));
    rota_task_release(tasks[i]);
  }
  rota_yield(); /* for them to end */
}

static void a_thread_preempted_in_its_delays_holds_nobody_up(void **state UNUSED) {
  assert_holds_nobody_up(use_delays);
}

static void read_the_high_schedulers_stats(void) {
  rota_group_counters counters;
  (void)stats_of(scene.scheduler);
  CHECK_OK(rota_group_stats(scene.group, &counters));
}

static void a_thread_preempted_in_stats_holds_nobody_up(void **state UNUSED) {
  assert_holds_nobody_up(read_the_high_schedulers_stats);
}

static FILE *nowhere;

static void dump(void) {
  CHECK_OK(rota_dump(nowhere));
}

static void a_thread_preempted_in_a_dump_holds_nobody_up(void **state UNUSED) {
  nowhere = fopen("/dev/null", "w");
  assert_non_null(nowhere);
  assert_holds_nobody_up(dump);
  assert_int_equal(fclose(nowhere), 0);
}

static rota_channel *low_channel;

static void use_a_channel(void) {
  pass_a_message(low_channel);
}

static void a_thread_preempted_in_its_channel_holds_nobody_up(void **state UNUSED) {
  low_channel = new_channel();
  for (size_t i = 0; i < CHANNELS; i++)
    high_channels[i] = new_channel();
  assert_holds_nobody_up(use_a_channel);
  for (size_t i = 0; i < CHANNELS; i++)
    rota_channel_release(high_channels[i]);
  rota_channel_release(low_channel);
}

static void change_own_slots(void) {
  CHECK_OK(rota_oversubscribe_begin());
  CHECK_OK(rota_oversubscribe_end());
  CHECK_OK(rota_scheduler_set_concurrency(rota_current_get(), 1, 2));
  CHECK_OK(rota_scheduler_set_concurrency(rota_current_get(), 1, 1));
}

static void a_thread_preempted_as_it_changes_its_slots_holds_nobody_up(void **state UNUSED) {
  assert_holds_nobody_up(change_own_slots);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_CPUS(a_thread_preempted_in_its_tokens_holds_nobody_up, 2),
      ON_CPUS(a_thread_preempted_in_its_deadlines_holds_nobody_up, 2),
      ON_CPUS(a_thread_preempted_in_its_delays_holds_nobody_up, 2),
      ON_CPUS(a_thread_preempted_in_stats_holds_nobody_up, 2),
      ON_CPUS(a_thread_preempted_in_a_dump_holds_nobody_up, 2),
      ON_CPUS(a_thread_preempted_in_its_channel_holds_nobody_up, 2),
      ON_CPUS(a_thread_preempted_as_it_changes_its_slots_holds_nobody_up, 2),
  };
  return RUN_TESTS(tests, argc, argv);
}
