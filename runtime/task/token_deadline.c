/* Tokens' deadlines. A deadline does not keep its token alive, and its timer may be firing just as
 * the token is freed. So it is an object apart with two owners, the token and the timer, and it
 * reaches the token only under the tree's lock. The timer's share keeps the runtime running. */
#include "runtime/scheduler/monitor.h"
#include "runtime/os/generation.h"
#include "runtime/scheduler/process.h"
#include "runtime/task/token_tree.h"
#include "runtime/scheduler/timer.h"

#include <stdlib.h>

struct token_deadline {
  struct timer timer;
  struct token_watch unwanted; /* told when the token gives up its share */
  atomic_uint owners;

  /* Fixed. */
  uint64_t time;
  unsigned forks;
  uv_mutex_t *lock;

  rota_token *token; /* under the lock; NULL once they are parted */

  /* The monitor's, after the timer has fired. */
  rota_token_callback *due;
  struct chore chore;
};

static void release_deadline(struct token_deadline *deadline, unsigned shares) {
  if (atomic_fetch_sub(&deadline->owners, shares) == shares)
    free(deadline);
}

static void drop_deadline(struct token_watch *unwanted) {
  struct token_deadline *deadline = container_of(unwanted, struct token_deadline, unwanted);
  if (deadline->forks != rota__generation) {
    free(deadline); /* its timer stayed in the parent process */
    return;
  }
  bool is_disarmed = rota__timer_disarm(&deadline->timer);
  release_deadline(deadline, is_disarmed ? 2 : 1);
  if (is_disarmed)
    rota__runtime_leave();
}

struct token_watch *rota__token_take_deadline(rota_token *token) {
  struct token_deadline *deadline = token->deadline;
  if (!deadline)
    return NULL;
  token->deadline = NULL;
  deadline->token = NULL;
  return &deadline->unwanted;
}

static void send_callbacks(struct chore *chore) {
  struct token_deadline *deadline = container_of(chore, struct token_deadline, chore);
  if (deadline->due && rota__default_schedule(rota__token_run_callbacks, deadline->due) != 0) {
    rota__monitor_retry(chore);
    return;
  }
  release_deadline(deadline, 1);
  rota__runtime_leave();
}

static void expire(struct timer *timer) {
  struct token_deadline *deadline = container_of(timer, struct token_deadline, timer);
  /* The lock's holder may be preempted, or be marking a large tree, and other timers are due. */
  if (uv_mutex_trylock(deadline->lock) != 0) {
    rota__timer_arm(timer, uv_hrtime() + MONITOR_RETRY);
    return;
  }
  deadline->due = rota__token_cancel_and_unlock(deadline->lock, deadline->token);
  send_callbacks(&deadline->chore);
}

/* Gives the token the earlier of `deadline` and the one that it has, and drops the other. */
static void keep_earlier(rota_token *token, struct token_deadline *deadline) {
  struct token_watch *unwanted = &deadline->unwanted;
  uv_mutex_lock(token->lock);
  const struct token_deadline *old = token->deadline;
  if (load_relaxed(&token->is_canceled) ||
      (old && old->forks == rota__generation && old->time <= deadline->time)) {
    deadline->token = NULL;
  } else {
    unwanted = rota__token_take_deadline(token);
    token->deadline = deadline;
  }
  uv_mutex_unlock(token->lock);
  if (unwanted)
    drop_deadline(unwanted);
}

int rota_token_cancel_after(rota_token *token, uint64_t ms) {
  if (!token)
    return ROTA_EINVAL;
  uint64_t time = deadline_after(ms);
  if (time == NEVER || rota_token_is_canceled(token))
    return 0;
  struct token_deadline *deadline = malloc(sizeof *deadline);
  if (!deadline)
    return ROTA_ENOMEM;
  int error = rota__runtime_enter();
  if (error) {
    free(deadline);
    return error;
  }
  *deadline = (struct token_deadline){.timer.fire = expire,
                                      .unwanted.canceled = drop_deadline,
                                      .owners = 2,
                                      .time = time,
                                      .forks = rota__generation,
                                      .lock = token->lock,
                                      .token = token,
                                      .chore.retry = send_callbacks};
  /* Armed before the token has it, so that whoever takes it from the token can disarm it. */
  rota__timer_arm(&deadline->timer, time);
  keep_earlier(token, deadline);
  return 0;
}
