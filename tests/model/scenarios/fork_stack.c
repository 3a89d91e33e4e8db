/* A fork stack with no pool. Its owner waits for a thief to get halfway and then makes its moves,
 * so that runs are spent on the few steps that can race. */
#include "groups/fork_stack.h"
#include "runtime/os/lock.h"
#include "tests/model/scenarios/items.h"

static struct fork records[FORK_STACK_DEPTH], other_records[FORK_STACK_DEPTH];
static struct fork_stack stack = {.records = records};
static struct deque deque;
static struct fork shown_fork;
static const struct job_owner *thieves_join; /* NULL unless they are joiners */
static unsigned thieves[2];
static struct latch thieves_called, thieves_gone;

/* Whether it is of a second task on the owner's thread. That is also its floating-point mode. */
static bool is_others(const struct fork *fork) {
  return (uintptr_t)fork - (uintptr_t)other_records < sizeof other_records;
}

static void steal_when_called(void *call) {
  model_await(&thieves_called, *(const unsigned *)call);
  struct job job;
  if (fork_stack_serves(&stack, thieves_join) && rota__fork_stack_ask(&stack) &&
      rota__fork_stack_steal(&stack, thieves_join, &rota__system, &job)) {
    CHECK(!thieves_join || job.origin == (uintptr_t)thieves_join);
    struct fork *fork = container_of(job.owner, struct fork, join.owner);
    CHECK(fork_job_float_mode(&job) == is_others(fork));
    item_use(fork->arg);
    atomic_store(&fork->join.state, 1);
  }
  model_signal(&thieves_gone);
}

static void reopen(void) {
  rota__fork_stack_close(&stack, &deque);
  CHECK(rota__fork_stack_open(&stack, &shown_fork));
}

/* This and `pop` take the steps of <rota/inline.h>. */
static struct fork *push(void) {
  struct fork *fork = load_relaxed(&stack.next);
  fork->arg = item_make();
  fork->origin = shown_fork.origin;
  atomic_store_explicit(&stack.next, fork + 1, memory_order_release);
  if ((uintptr_t)fork >= load_relaxed(&stack.limit))
    rota__fork_stack_close(&stack, &deque);
  return fork;
}

/* Recalls whether it was hidden; if not, `finish_join` must follow. */
static bool pop(struct fork *fork) {
  atomic_store_explicit(&stack.next, fork, memory_order_release);
  bool is_hidden =
      (uintptr_t)fork >= load_relaxed(&stack.oldest) || rota__fork_stack_reclaim(&stack, fork);
  if (is_hidden)
    item_use(fork->arg);
  return is_hidden;
}

static void finish_join(struct fork *fork) {
  struct job job;
  if (deque_pop_for(&deque, &fork->join.owner, &job))
    item_use(fork->arg);
  else
    while (!atomic_load(&fork->join.state))
      model_yield();
  rota__fork_stack_release(&stack, fork);
}

static void join(struct fork *fork) {
  if (!pop(fork))
    finish_join(fork);
}

static bool is_closing(void) {
  return load_relaxed(&stack.limit) == FORKS_CLOSING;
}

/* Unlike the above, it leaves the owner free to see an old `limit`. */
static bool is_claimed(void) {
  return load_relaxed(&stack.oldest) % 2;
}

static void call_thief(bool (*is_halfway)(void)) {
  unsigned called = model_signal(&thieves_called);
  while (!is_halfway() && thieves_gone.count < called)
    model_yield();
}

static void begin(void) {
  static unsigned calls[] = {1, 2};
  rota__deque_init(&deque, &rota__system);
  CHECK(rota__fork_stack_open(&stack, &shown_fork));
  for (unsigned i = 0; i < 2; i++)
    thieves[i] = model_spawn(steal_when_called, &calls[i]);
}

static void end(void) {
  while (model_signal(&thieves_called) < 2) {
  }
  for (unsigned i = 0; i < 2; i++)
    model_join(thieves[i]);
  CHECK(fork_stack_may_have_jobs(&stack) || rota__fork_stack_size(&stack) == 0);
  for (struct fork *next; (next = load_relaxed(&stack.next)) > records;)
    join(next - 1);
  items_check_all_used();
  rota__deque_destroy(&deque);
}

SCENARIO(stack_that_is_opened_again_is_not_closed_by_a_slow_thief, 1500) {
  begin();
  call_thief(is_closing);
  reopen();
  for (unsigned i = 0; i < 3; i++)
    push();
  end();
}

SCENARIO(stack_record_is_released_and_reused_under_a_thief, 1500) {
  begin();
  struct fork *shown = push();
  reopen();
  CHECK(!pop(shown));
  call_thief(model_choose(2) ? is_closing : is_claimed);
  finish_join(shown);
  for (unsigned forks = model_choose(4); forks > 0; forks--)
    push();
  end();
}

/* A joiner forks as it helps with what the thief has forked. */
SCENARIO(stack_record_is_not_reused_until_it_is_joined, 400) {
  begin();
  struct fork *fork = push();
  call_thief(is_claimed);
  if (!pop(fork)) {
    reopen();
    join(push());
    finish_join(fork);
  }
  end();
}

SCENARIO(stack_gives_a_joiner_only_its_own_forks, 1500) {
  shown_fork.origin = thieves_join = &item_owner;
  begin();
  call_thief(is_closing);
  for (unsigned i = 0; i < 2; i++) {
    shown_fork.origin = i ? &item_owner : NULL;
    reopen();
    push();
    if (model_choose(2))
      model_yield();
  }
  end();
}

static void run_another_task(void) {
  struct forks_aside aside = rota__fork_stack_put_aside(&stack);
  stack.records = other_records;
  store_relaxed(&stack.float_mode, 1);
  if (model_choose(2)) {
    CHECK(rota__fork_stack_open(&stack, &shown_fork));
    struct fork *fork = push();
    model_yield();
    join(fork);
    rota__fork_stack_close(&stack, &deque);
    (void)rota__fork_stack_put_aside(&stack);
  }
  stack.records = records;
  rota__fork_stack_take_back(&stack, &aside);
}

/* With no closing first, it is as if the deque had no memory for the forks. */
SCENARIO(stack_is_put_aside_and_taken_back_under_a_thief, 1500) {
  begin();
  for (unsigned forks = model_choose(3); forks > 0; forks--)
    push();
  call_thief(model_choose(2) ? is_closing : is_claimed);
  for (unsigned yields = model_choose(4); yields > 0; yields--)
    model_yield();
  if (model_choose(2))
    rota__fork_stack_close(&stack, &deque);
  model_signal(&thieves_called);
  run_another_task();
  end();
}
