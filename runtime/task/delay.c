/* Delayed and periodic tasks. Whoever takes the timer out of the heap delivers the task: the
 * monitor when it is due, or a cancel before that. */
#include "runtime/scheduler/process.h"
#include "runtime/task/task.h"
#include "runtime/task/token.h"
#include "runtime/scheduler/timer.h"

#include <stdlib.h>

/* `timer` and `watch` have their own locks. The rest is fixed, except that `due` belongs to whoever
 * has the task's next step. */
struct task_delay {
  struct timer timer;
  struct token_watch watch; /* while it is watching, it has a reference on the task */
  rota_task *task;
  uint64_t delay_ms, period_ms;
  uint64_t due; /* 0 until it is first armed */
  bool is_watching, entered_runtime;
};

static void on_due(struct timer *timer) {
  rota__task_deliver(container_of(timer, struct task_delay, timer)->task, 0);
}

void rota__delay_cut_short(rota_task *task) {
  if (rota__timer_disarm(&task->delay->timer))
    rota__task_deliver(task, 0);
}

static void on_token_canceled(struct token_watch *watch) {
  rota_task *task = container_of(watch, struct task_delay, watch)->task;
  rota__delay_cut_short(task);
  rota_task_release(task);
}

int rota__delay_create(rota_task *task, uint64_t delay_ms, uint64_t period_ms) {
  struct task_delay *delay = malloc(sizeof *delay);
  if (!delay)
    return ROTA_ENOMEM;
  /* A hold on a scheduler already keeps the monitor running. */
  bool enters = !task->frame.executor->scheduler;
  int error = enters ? rota__runtime_enter() : 0;
  if (error) {
    free(delay);
    return error;
  }
  *delay = (struct task_delay){.timer.fire = on_due,
                               .watch.canceled = on_token_canceled,
                               .task = task,
                               .delay_ms = delay_ms ? delay_ms : period_ms,
                               .period_ms = period_ms,
                               .entered_runtime = enters};
  task->delay = delay;
  if (task->frame.token) {
    rota_task_reference(task);
    delay->is_watching = rota__token_watch(task->frame.token, &delay->watch);
    if (!delay->is_watching)
      rota_task_release(task);
  }
  return 0;
}

static uint64_t next_due(const struct task_delay *delay) {
  uint64_t now = uv_hrtime();
  if (!delay->due)
    return time_plus_ms(now, delay->delay_ms);
  uint64_t missed = now > delay->due ? (now - delay->due) / MILLISECOND / delay->period_ms : 0;
  return time_plus_ms(delay->due, (missed + 1) * delay->period_ms);
}

void rota__delay_arm(rota_task *task) {
  struct task_delay *delay = task->delay;
  rota_task_reference(task);
  delay->due = next_due(delay);
  rota__timer_arm(&delay->timer, delay->due);
  /* A cancel that came before the timer was armed found nothing to cut short. */
  if (atomic_load(&task->stage) == TASK_CANCELED || rota_token_is_canceled(task->frame.token))
    rota__delay_cut_short(task);
  rota_task_release(task);
}

void rota__delay_end(rota_task *task) {
  struct task_delay *delay = task->delay;
  if (delay->entered_runtime)
    rota__runtime_leave();
  if (delay->is_watching && rota__token_unwatch(task->frame.token, &delay->watch))
    rota_task_release(task);
}
