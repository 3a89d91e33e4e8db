/* Random schedulers with random work, which comes and goes. This is for the rules that always hold
 * (rules.c), and for the end: every task runs once, and the shutdown completes. */
#include "tests/simulator/scenario.h"

static rota_mutex shared_mutex;

static unsigned pick(unsigned limit) {
  return (unsigned)random_below(limit);
}

static rota_policy random_policy(void) {
  rota_policy policy = {.priority = ROTA_PRIORITY_IDLE + (int)pick(4),
                        .protocol = pick(2),
                        .spin = pick(3),
                        .retire_after_ms = pick(2) ? 0 : 1 + pick(30)};
  if (pick(3) == 0)
    policy.max_concurrency = 1 + pick(kernel.cpus + 1);
  if (pick(4) == 0)
    policy.min_concurrency = 1 + pick(policy.max_concurrency == 1 ? 1 : 2);
  return policy;
}

static void do_anything(struct errand *errand) {
  struct team *team = errand->team;
  for (unsigned left = pick(6); left > 0 && !team->is_stopping; left--) {
    uint64_t length = 1 + random_below(MICROSECOND << pick(13));
    struct errand *child;
    rota_task *task;
    switch (pick(8)) {
    case 0:
      rota_sleep(pick(3));
      break;
    case 1:
      block(team, length << pick(7));
      rota_yield(); /* so that two short blocks do not make it stuck */
      break;
    case 2:
      if (rota_mutex_lock_for(&shared_mutex, pick(20)) == 0) {
        compute(team, length / 4);
        rota_sleep(pick(2));
        OK(rota_mutex_unlock(&shared_mutex));
      }
      break;
    case 3:
      child = new_errand(team, do_anything, NULL);
      OK(rota_task_start(&task, run_errand_task, child, &(rota_task_options){.delay_ms = pick(2)}));
      OK(rota_task_wait(task, ROTA_FOREVER, NULL));
      rota_task_release(task);
      break;
    case 4:
      (void)submit(&teams[pick(team_count)], do_anything, NULL);
      break;
    default:
      compute(team, length);
    }
  }
}

static void change_something(void) {
  struct team *team = &teams[pick(team_count)];
  unsigned cpus = 1 + pick(1 + 2 * kernel.cpus / team_count);
  switch (pick(8)) {
  case 0:
    stop_team(team);
    break;
  case 1:
    OK(rota_scheduler_set_concurrency(team->scheduler, 0, pick(kernel.cpus + 1)));
    break;
  case 2:
    submit_many(team, cpus, pick(4) ? block_until_stop : spin_until_stop, NULL);
    break;
  case 3:
  case 4:
    start_load(team, pick(KINDS), cpus);
    break;
  default:
    submit_many(team, 4 * cpus, do_anything, NULL);
  }
}

static void mix(unsigned schedulers) {
  kernel.is_privileged = pick(2);
  for (unsigned i = 0; i < schedulers; i++)
    (void)new_team(random_policy());
  unsigned changes = 10 + 2 * schedulers;
  for (unsigned i = 0; i < changes; i++) {
    change_something();
    let_pass(random_below(400 * MILLISECOND / changes));
  }
}

static void a_few_schedulers(enum kind unused) {
  (void)unused;
  mix(1 + pick(4));
}

static void up_to_a_hundred_schedulers(enum kind unused) {
  (void)unused;
  mix(pick(2) ? 100 : 5 + pick(95));
}

const struct scenario mix_scenarios[] = {
    SCENARIO(a_few_schedulers, .lineups = ALL_LINEUPS, .seeds = 4),
    SCENARIO(up_to_a_hundred_schedulers, .lineups = ALL_LINEUPS, .seeds = 2),
    {0},
};
