/* Delayed and periodic tasks, and cutting a task's wait short when it is canceled. */
#include "runtime/scheduler/default.h"
#include "runtime/scheduler/timer.h"
#include "runtime/task/task.h"

#include <stdlib.h>

/* `timer` and `listener` have their own locks. The rest is fixed, except that `due` and `urgent`
 * belong to whoever has the task's next step. */
struct delay {
  struct timer timer;
  struct token_listener listener; /* while it is listening, it has a reference on the task */
  struct chore chore;             /* the listener's */
  rota_task *task;
  uint64_t delay_ms, period_ms;
  uint64_t due; /* 0 until it is first armed */
  struct urgent_job urgent;
  bool is_listening, entered_runtime;
};

static void on_due(struct timer *timer) {
  rota__task_deliver(container_of(timer, struct delay, timer)->task, 0);
}

bool rota__task_cut_short(rota_task *task) {
  int was_following = rota__task_stop_following(task);
  if (was_following > 0)
    task->step = STEP_BODY;
  if (was_following > 0 || (task->delay && rota__timer_cut_short(&task->delay->timer)))
    rota__task_deliver(task, 0);
  return was_following >= 0;
}

static void cut_short_and_release(struct chore *chore) {
  rota_task *task = container_of(chore, struct delay, chore)->task;
  if (rota__task_cut_short(task))
    rota_task_release(task);
  else
    rota__retry_later(chore, cut_short_and_release);
}

static void on_token_canceled(struct token_listener *listener) {
  struct delay *delay = container_of(listener, struct delay, listener);
  /* Whoever is about to make it wait looks for this. The token's own flag is not ordered enough. */
  uint8_t stage = TASK_PENDING;
  (void)atomic_compare_exchange_strong(&delay->task->stage, &stage, TASK_CANCELED);
  cut_short_and_release(&delay->chore);
}

int rota__delay_create(rota_task *task, uint64_t delay_ms, uint64_t period_ms) {
  struct delay *delay = malloc(sizeof *delay);
  if (!delay)
    return ROTA_ENOMEM;
  const rota_scheduler *scheduler = task->frame.executor->scheduler;
  /* A hold on a scheduler already keeps the monitor running. */
  bool enters = !scheduler && (delay_ms || period_ms);
  int error = enters ? rota__runtime_enter() : 0;
  if (error) {
    free(delay);
    return error;
  }
  *delay = (struct delay){.listener.canceled = on_token_canceled,
                          .task = task,
                          .delay_ms = delay_ms ? delay_ms : period_ms,
                          .period_ms = period_ms,
                          .entered_runtime = enters};
  rota__timer_init(&delay->timer, on_due,
                   (scheduler ? scheduler->pool.rank : this_thread()->rank) < ROTA_PRIORITY_NORMAL);
  task->delay = delay;
  if (task->frame.token) {
    rota_task_reference(task);
    delay->is_listening = rota__token_listen(task->frame.token, &delay->listener);
    if (!delay->is_listening)
      rota_task_release(task);
  }
  return 0;
}

static uint64_t next_due(const struct delay *delay) {
  uint64_t now = uv_hrtime();
  if (!delay->due)
    return time_plus_ms(now, delay->delay_ms);
  uint64_t missed = now > delay->due ? (now - delay->due) / MILLISECOND / delay->period_ms : 0;
  return time_plus_ms(delay->due, (missed + 1) * delay->period_ms);
}

bool rota__delay_arm(rota_task *task) {
  struct delay *delay = task->delay;
  if (!delay->delay_ms)
    return false;
  rota_task_reference(task);
  delay->due = next_due(delay);
  rota__timer_arm(&delay->timer, delay->due);
  /* A cancel that came before the timer was armed found nothing to cut short. */
  if (task_is_canceled(task))
    (void)rota__task_cut_short(task);
  rota_task_release(task);
  return true;
}

bool rota__task_is_due(rota_task *task) {
  if (task->source && !rota__task_follow(task))
    return false;
  task->step = STEP_BODY;
  return !task->delay || !rota__delay_arm(task);
}

void rota__delay_end(rota_task *task) {
  struct delay *delay = task->delay;
  if (delay->entered_runtime)
    rota__runtime_leave();
  if (delay->is_listening && rota__token_unlisten(task->frame.token, &delay->listener))
    rota_task_release(task);
}

bool rota__delay_pass_to_worker(rota_task *task) {
  return rota__default_post_urgent(&task->delay->urgent, rota__task_deliver_now, task) == 0;
}
