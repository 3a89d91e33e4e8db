/* The monitor's loop: chores, timers, each scheduler's threads and watch, then a sweep. */
#include "runtime/monitor.h"

#include "runtime/market.h"
#include "runtime/os/forks.h"
#include "runtime/process.h"
#include "runtime/timer.h"

#include <sched.h>

#define CHORE_RETRY (2 * MILLISECOND)
#define MONITOR_STACK_SIZE ((size_t)512 * 1024) /* the report handler may run on it */

static struct monitor {
  uv_thread_t thread; /* under the runtime's lock */
  uv_sem_t wakeup;    /* never destroyed, since a kick may come at any time */
  bool has_wakeup;    /* under the runtime's lock */
  _Atomic bool kicked, stopping;
  struct inbox chores;
  uint64_t chores_due; /* the monitor's alone */
} monitor;

static _Thread_local bool is_monitor;

static void reset_in_child(void) {
  monitor = (struct monitor){.has_wakeup = false};
  is_monitor = false;
}

AT_FORK(NULL, NULL, reset_in_child)

bool rota__monitor_is_caller(void) {
  return is_monitor;
}

void rota__monitor_kick(void) {
  /* Both sides exchange, so the monitor sees whatever came before a kick that it absorbs. */
  if (!atomic_exchange(&monitor.kicked, true))
    uv_sem_post(&monitor.wakeup);
}

void rota__monitor_retry(struct chore *chore) {
  inbox_push(&monitor.chores, &chore->link);
  if (!is_monitor)
    rota__monitor_kick();
}

static void retry_chores(uint64_t now) {
  if (now < monitor.chores_due)
    return;
  for (struct inbox_link *link = inbox_take_all(&monitor.chores); link;) {
    struct chore *chore = container_of(link, struct chore, link);
    link = link->next;
    chore->retry(chore);
    monitor.chores_due = now + CHORE_RETRY;
  }
}

/* With its last thread gone, an idle scheduler keeps no memory that it needed only for them. */
static bool is_idle(rota_scheduler *scheduler) {
  struct pool *pool = &scheduler->pool;
  if (!relay_try_lock(&pool->lock))
    return false;
  bool idle = pool->active == 0 && !pool->watched;
  if (idle && pool->seats.count > 0 && pool->seats.occupied == 0 && !pool_has_work(pool)) {
    rota__seats_free(&pool->seats);
    rota__block_depot_clear();
  }
  rota__pool_unlock(pool);
  return idle;
}

static bool is_closed(const rota_scheduler *scheduler) {
  return atomic_load(&scheduler->pool.state) & POOL_CLOSED;
}

static bool has_ended(const rota_scheduler *scheduler) {
  return is_closed(scheduler) && atomic_load(&scheduler->threads.unjoined) == 0;
}

/* Whoever needs the monitor says so and then reads `enlisted`; this does the reverse. */
static void forget(rota_scheduler *scheduler) {
  atomic_store(&scheduler->enlisted, false);
  rota__pool_poke(&scheduler->pool);
  if (threads_await_monitor(&scheduler->threads) || is_closed(scheduler)) {
    market_enlist(scheduler);
    rota__monitor_kick();
  }
}

/* Takes idle and ended schedulers out of the list, and divides the CPUs among the rest. */
static bool sweep(void) {
  if (!rota__market_try_lock())
    return false;
  rota_scheduler *ended = NULL;
  rota_scheduler *previous = NULL;
  for (rota_scheduler *scheduler = rota__market_first(), *next; scheduler; scheduler = next) {
    next = atomic_load(&scheduler->next_enlisted);
    if (has_ended(scheduler)) {
      rota__market_remove(scheduler, previous);
      atomic_store(&scheduler->next_enlisted, ended);
      ended = scheduler;
    } else if (!is_closed(scheduler) && !scheduler->watch.is_on &&
               !scheduler->watch.owes_second_look && !scheduler->threads.joining &&
               !threads_await_monitor(&scheduler->threads) && is_idle(scheduler)) {
      rota__market_remove(scheduler, previous);
      forget(scheduler);
    } else {
      previous = scheduler;
    }
  }
  rota__market_unlock();
  for (rota_scheduler *next; ended; ended = next) {
    next = atomic_load(&ended->next_enlisted);
    rota__scheduler_finish(ended);
  }
  return true;
}

/* Returns when to come back. */
static uint64_t look_at_everything(void) {
  uint64_t now = uv_hrtime();
  retry_chores(now);
  uint64_t due = rota__timers_fire(now);
  bool contended = rota__market_is_contended();
  for (rota_scheduler *scheduler = rota__market_first(); scheduler;
       scheduler = atomic_load(&scheduler->next_enlisted)) {
    now = uv_hrtime();
    due = earlier(due, rota__threads_tend(scheduler, now));
    if (!is_closed(scheduler))
      due = earlier(due, rota__watch_tick(scheduler, now, contended));
  }
  if (!sweep())
    due = earlier(due, now + MONITOR_RETRY);
  return atomic_load(&monitor.chores.newest) ? earlier(due, monitor.chores_due) : due;
}

static void monitor_main(void *arg) {
  (void)arg;
  is_monitor = true;
  rota__os_thread_set_name("rota-monitor");
  (void)rota__os_placement_apply(&rota__machine.placement);
  for (;;) {
    (void)atomic_exchange(&monitor.kicked, false);
    if (atomic_load(&monitor.stopping))
      return;
    uint64_t due = look_at_everything();
    if (due > uv_hrtime())
      (void)rota__os_sem_wait_until(&monitor.wakeup, due);
    else if (uv_sem_trywait(&monitor.wakeup) != 0)
      sched_yield(); /* it is polling for a thread to exit, which may need this CPU */
  }
}

int rota__monitor_start(void) {
  if (!monitor.has_wakeup && uv_sem_init(&monitor.wakeup, 0) != 0)
    return ROTA_ETHREAD;
  monitor.has_wakeup = true;
  atomic_store(&monitor.stopping, false);
  return rota__os_thread_start(&monitor.thread, MONITOR_STACK_SIZE, monitor_main, NULL);
}

void rota__monitor_stop(void) {
  atomic_store(&monitor.stopping, true);
  rota__monitor_kick();
  (void)uv_thread_join(&monitor.thread);
}
