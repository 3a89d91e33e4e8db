/* Usage: watched SCENE
 *
 * Programs on fibers that tools_test.py runs under a debugger, valgrind or a sanitizer. Some have a
 * fault planted in them, which the tool must find. */
#include "tests/support/support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_APART __attribute__((noinline))

static rota_event *event;
static struct latch started;

static void start(const char *name, rota_task_fn fn, void *arg) {
  CHECK_OK(rota_task_start(NULL, fn, arg, &(rota_task_options){.name = name}));
}

static void finish(void) {
  CHECK_OK(rota_current_detach());
  CHECK_OK(rota_shutdown(patience_ms()));
  rota_event_release(event);
}

static void await_waiters(unsigned count) {
  CHECK_EVENTUALLY(stats_of(rota_current_get()).blocked == count);
}

KEPT_APART static int wait_with_ticket(size_t number) {
  volatile size_t ticket = number;
  return rota_event_wait(event, ROTA_FOREVER) + (int)(ticket - number);
}

static int queue_up(void *number) {
  return !CHECK_OK(wait_with_ticket(as_number(number)));
}

KEPT_APART static int crash(void *unused) {
  (void)unused;
  return !CHECK_OK(raise(SIGTRAP));
}

static void stopped(void) {
  start("first", queue_up, as_arg(1001));
  start("second", queue_up, as_arg(1002));
  await_waiters(2);
  start("culprit", crash, NULL);
  CHECK_OK(rota_event_wait(event, patience_ms()));
}

static int fill_sleep_and_jump(void *unused) {
  (void)unused;
  jmp_buf back;
  char text[2000];
  memset(text, 'x', sizeof text);
  if (!setjmp(back)) {
    rota_sleep(1);
    longjmp(back, 1);
  }
  latch_arrive(&started);
  CHECK_OK(rota_event_wait(event, patience_ms()));
  return !CHECK(!memchr(text, 0, sizeof text));
}

/* The second burst is on stacks that have been used, and the third on some that were cleared. */
static void correct(void) {
  enum { BURST = 100 };
  for (size_t burst = 1; burst <= 3; burst++) {
    rota_event_reset(event);
    for (size_t i = 0; i < BURST; i++)
      start(NULL, fill_sleep_and_jump, NULL);
    latch_wait(&started, burst * BURST);
    rota_event_set(event);
    await_waiters(0);
    if (burst == 2)
      uv_sleep(2200);
  }
  finish();
}

static void *volatile *_Atomic parcel;

/* Its memory is known only to its frame, where some is put while it waits. */
static int hold_memory(void *unused) {
  (void)unused;
  void *volatile own = malloc(111);
  void *volatile given = NULL;
  parcel = &given;
  int error = rota_event_wait(event, ROTA_FOREVER);
  free(own);
  free(given);
  return error;
}

static void give_memory(void *unused) {
  (void)unused;
  *atomic_exchange(&parcel, NULL) = malloc(222);
}

static void exit_while_waiting(void) {
  start(NULL, hold_memory, NULL);
  await_waiters(1);
  run_on_thread(give_memory, NULL);
}

static int lose_memory(void *unused) {
  (void)unused;
  void *volatile lost = malloc(333);
  rota_sleep(1);
  return !lost; /* NOLINT(clang-analyzer-unix.Malloc) */
}

static void leak(void) {
  start(NULL, lose_memory, NULL);
  finish();
}

static int write_past_array(void *index) {
  char array[8] = {0};
  char *volatile unknown = array; /* or UBSan would find it first */
  rota_sleep(1);
  unknown[as_number(index)] = 1;
  return array[0];
}

static void overrun(void) {
  start(NULL, write_past_array, as_arg(8));
  finish();
}

KEPT_APART static void leave_address(_Atomic uintptr_t *address) {
  int local = 0;
  *address = (uintptr_t)&local;
  rota_sleep(1); /* NOLINT(clang-analyzer-core.StackAddressEscape) */
}

static int read_ended_frame(void *unused) {
  (void)unused;
  static _Atomic uintptr_t address;
  leave_address(&address);
  rota_sleep(1);
  return *(int *)address;
}

static void use_after_return(void) {
  start(NULL, read_ended_frame, NULL);
  finish();
}

static volatile int contested;

/* It keeps its thread until the other task has come too, and orders no memory. */
static void meet(unsigned meeting) {
  static atomic_uint arrivals;
  atomic_fetch_add_explicit(&arrivals, 1, memory_order_relaxed);
  while (atomic_load_explicit(&arrivals, memory_order_relaxed) < 2 * meeting) {
  }
}

/* They take turns, since ThreadSanitizer can miss two writes at the very same moment. */
static int write_unordered(void *turn) {
  meet(1);
  rota_sleep(1);
  for (unsigned meeting = 2; meeting <= 4; meeting++) {
    meet(meeting);
    if (meeting == as_number(turn))
      contested = 1;
  }
  return 0;
}

static void race(void) {
  start(NULL, write_unordered, as_arg(2));
  start(NULL, write_unordered, as_arg(3));
  finish();
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*play)(void);
  } scenes[] = {
      {"stopped", stopped}, {"correct", correct}, {"exit_while_waiting", exit_while_waiting},
      {"leak", leak},       {"overrun", overrun}, {"use_after_return", use_after_return},
      {"race", race}};
  for (size_t i = 0; argc > 1 && i < COUNT_OF(scenes); i++) {
    if (strcmp(argv[1], scenes[i].name) == 0) {
      CHECK_OK(rota_event_create(&event));
      CHECK_OK(rota_current_create(
          &(rota_policy){.kind = ROTA_FIBERS, .min_concurrency = 2, .max_concurrency = 2}));
      scenes[i].play();
      return take_failed_checks() > 0;
    }
  }
  return 2;
}
