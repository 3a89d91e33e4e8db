/* Starting a scheduler's threads, running their hooks, and joining them. */
#include "runtime/thread.h"

#include "policy/settings.h"
#include "runtime/guest.h"
#include "runtime/market.h"
#include "runtime/monitor.h"
#include "runtime/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A thread is usually gone this soon after it says so; a destructor can keep it much longer. */
#define QUICK_EXIT (100 * MICROSECOND)
#define SLOWEST_JOIN_POLL (20 * MILLISECOND)
#define START_RETRY (10 * MILLISECOND)

struct thread {
  struct inbox_link link;
  rota_scheduler *scheduler;
  uv_thread_t handle; /* written by the thread itself */
  struct job job;     /* a worker has none */
};

static void call_monitor(rota_scheduler *scheduler) {
  market_enlist(scheduler);
  rota__monitor_kick();
}

static void settle_in(struct context *context, rota_scheduler *scheduler) {
  context->employer = scheduler;
  store_relaxed(&context->entry.employer_id, scheduler->id);
  atomic_fetch_add(&scheduler->threads.started, 1);
  context->is_background = scheduler->claim.rank < ROTA_PRIORITY_NORMAL;
  if (!rota__os_placement_apply(&scheduler->placement))
    atomic_store(&scheduler->priority_applied, false);
  char name[sizeof scheduler->policy.name + 1];
  if (scheduler->policy.name[0])
    (void)snprintf(name, sizeof name, "%.*s", (int)sizeof name - 1, scheduler->policy.name);
  else
    (void)snprintf(name, sizeof name, "rota-%" PRId64, scheduler->id);
  rota__os_thread_set_name(name);
}

/* A hook sees its scheduler as current, but is not one of its tasks. */
static void run_hook(struct context *context, rota_fn hook) {
  if (!hook)
    return;
  context->activation->lent = true;
  hook(context->employer->policy.thread_arg);
  context->activation->lent = false;
  rota__activation_tidy(context);
}

static void thread_main(void *arg) {
  struct thread *thread = arg;
  rota_scheduler *scheduler = thread->scheduler;
  struct context *context = this_context();
  struct rota_context activation;
  settle_in(context, scheduler);
  activation_begin(context, &activation, scheduler);

  if (scheduler->policy.on_thread_start && !thread->job.owner)
    rota__worker_enters_hook(&scheduler->pool);
  run_hook(context, scheduler->policy.on_thread_start);
  if (thread->job.owner) {
    thread->job.owner->run(context, &thread->job);
    rota__guest_leave(context);
    atomic_fetch_add(&scheduler->threads.retired, 1);
    atomic_fetch_sub(&scheduler->threads.dedicated, 1);
    rota__scheduler_unhold(scheduler);
  } else {
    rota__worker_run(context, scheduler);
  }
  run_hook(context, scheduler->policy.on_thread_stop);

  activation_end(context, &activation);
  thread->handle = uv_thread_self();
  inbox_push(&scheduler->threads.exiting, &thread->link);
  call_monitor(scheduler);
}

static bool caller_may_start(const rota_scheduler *scheduler) {
  struct os_placement caller;
  rota__os_placement_of_caller(&caller);
  return rota__os_placement_equal(&caller, &rota__machine.placement) ||
         rota__os_placement_equal(&caller, &scheduler->placement);
}

static int start_here(struct thread *thread) {
  uv_thread_t handle;
  return rota__os_thread_start(&handle, rota__policy_stack_size(&thread->scheduler->policy),
                               thread_main, thread);
}

static void leave_to_monitor(struct thread *thread) {
  rota_scheduler *scheduler = thread->scheduler;
  scheduler_retain(scheduler);
  inbox_push(&scheduler->threads.unstarted, &thread->link);
  call_monitor(scheduler);
  rota__scheduler_unretain(scheduler);
}

/* Frees a thread that never ran. */
static void discard(rota_scheduler *scheduler, struct thread *thread) {
  free(thread);
  atomic_fetch_sub(&scheduler->threads.unjoined, 1);
  call_monitor(scheduler);
}

void rota__thread_start_worker(rota_scheduler *scheduler) {
  struct thread *thread = malloc(sizeof *thread);
  if (thread)
    *thread = (struct thread){.scheduler = scheduler};
  if (thread && !caller_may_start(scheduler) && !rota__monitor_is_caller()) {
    leave_to_monitor(thread);
  } else if (!thread || start_here(thread) != 0) {
    rota__worker_failed(&scheduler->pool);
    discard(scheduler, thread);
  }
}

int rota__thread_start_dedicated(rota_scheduler *scheduler, const struct job *job,
                                 unsigned admission) {
  struct thread *thread = malloc(sizeof *thread);
  int error = thread ? rota__scheduler_hold(scheduler) : ROTA_ENOMEM;
  if (error) {
    free(thread);
    return error;
  }
  *thread = (struct thread){.scheduler = scheduler, .job = *job};
  atomic_fetch_add(&scheduler->threads.unjoined, 1);
  atomic_fetch_add(&scheduler->threads.dedicated, 1);
  bool may_start = caller_may_start(scheduler);
  if (may_start && start_here(thread) == 0)
    return 0;
  if (!may_start || admission & ADMIT_HELD) {
    leave_to_monitor(thread);
    return 0;
  }
  atomic_fetch_sub(&scheduler->threads.dedicated, 1);
  discard(scheduler, thread);
  rota__scheduler_unhold(scheduler);
  return ROTA_ETHREAD;
}

static uint64_t start_waiting(rota_scheduler *scheduler, uint64_t now) {
  struct threads *threads = &scheduler->threads;
  bool refused = false;
  for (struct inbox_link *link = inbox_take_all(&threads->unstarted); link;) {
    struct thread *thread = container_of(link, struct thread, link);
    link = link->next;
    if (start_here(thread) == 0)
      continue;
    if (thread->job.owner) {
      inbox_push(&threads->unstarted, &thread->link);
      refused = true;
    } else {
      rota__worker_failed(&scheduler->pool);
      discard(scheduler, thread);
    }
  }
  rota__stall_track(&threads->stall, refused, now, scheduler,
                    "the system refuses a thread for a long-running task");
  return refused ? now + START_RETRY : NEVER;
}

static uint64_t join_exited(struct threads *threads, uint64_t now) {
  for (struct inbox_link *link = inbox_take_all(&threads->exiting), *next; link; link = next) {
    next = link->next;
    link->next = threads->joining;
    threads->joining = link;
    threads->last_exit = now;
  }
  for (struct inbox_link **place = &threads->joining; *place;) {
    struct thread *thread = container_of(*place, struct thread, link);
    if (rota__os_thread_try_join(thread->handle)) {
      *place = thread->link.next;
      free(thread);
      atomic_fetch_sub(&threads->unjoined, 1);
    } else {
      place = &thread->link.next;
    }
  }
  if (!threads->joining)
    return NEVER;
  uint64_t waited = now - threads->last_exit;
  return waited < QUICK_EXIT ? now : now + earlier(waited / 2, SLOWEST_JOIN_POLL);
}

uint64_t rota__threads_tend(rota_scheduler *scheduler, uint64_t now) {
  uint64_t retry = start_waiting(scheduler, now);
  return earlier(retry, join_exited(&scheduler->threads, now));
}
