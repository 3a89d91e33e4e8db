/* The process's one heap of timers. */
#include "runtime/timer.h"

#include "runtime/monitor.h"
#include "runtime/os/forks.h"

static uv_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct timer *soonest; /* the root; under `lock` */

static void reset_in_child(void) {
  lock = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  soonest = NULL;
}

AT_FORK(NULL, NULL, reset_in_child)

/* Joins two heaps. A first child's `prev` is its parent. */
static struct timer *meld(struct timer *a, struct timer *b) {
  if (!a || !b)
    return a ? a : b;
  struct timer *parent = b->deadline < a->deadline ? b : a;
  struct timer *child = parent == a ? b : a;
  child->prev = parent;
  child->sibling = parent->child;
  if (child->sibling)
    child->sibling->prev = child;
  parent->child = child;
  return parent;
}

/* In pairs from the left, then the pairs from the right, which is what bounds the cost. */
static struct timer *meld_siblings(struct timer *next) {
  struct timer *pairs = NULL;
  while (next) {
    struct timer *left = next;
    struct timer *right = left->sibling;
    next = right ? right->sibling : NULL;
    struct timer *pair = right ? meld(left, right) : left;
    pair->sibling = pairs;
    pairs = pair;
  }
  struct timer *root = NULL;
  while (pairs) {
    struct timer *pair = pairs;
    pairs = pair->sibling;
    root = meld(root, pair);
  }
  return root;
}

static void take_out(struct timer *timer) {
  struct timer *below = meld_siblings(timer->child);
  if (timer == soonest) {
    soonest = below;
  } else {
    *(timer->prev->child == timer ? &timer->prev->child : &timer->prev->sibling) = timer->sibling;
    if (timer->sibling)
      timer->sibling->prev = timer->prev;
    soonest = meld(soonest, below);
  }
  timer->armed_in = 0;
}

void rota__timer_arm(struct timer *timer, uint64_t deadline) {
  uv_mutex_lock(&lock);
  timer->deadline = deadline;
  timer->child = NULL;
  timer->armed_in = 1 + rota__forks;
  soonest = meld(soonest, timer);
  bool is_soonest = soonest == timer;
  uv_mutex_unlock(&lock);
  if (is_soonest)
    rota__monitor_kick();
}

bool rota__timer_disarm(struct timer *timer) {
  uv_mutex_lock(&lock);
  bool armed = timer->armed_in == 1 + rota__forks;
  bool was_last = armed && timer == soonest && !timer->child;
  if (armed)
    take_out(timer);
  uv_mutex_unlock(&lock);
  /* So that an idle process is not woken later for nothing. */
  if (was_last)
    rota__monitor_kick();
  return armed;
}

uint64_t rota__timers_fire(uint64_t now) {
  while (uv_mutex_trylock(&lock) == 0) {
    struct timer *timer = soonest;
    uint64_t deadline = timer ? timer->deadline : NEVER;
    bool is_due = timer && deadline <= now;
    if (is_due)
      take_out(timer);
    uv_mutex_unlock(&lock);
    if (!is_due)
      return deadline;
    timer->fire(timer);
  }
  return now + MONITOR_RETRY;
}
