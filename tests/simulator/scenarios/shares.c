/* "Shares hold whatever tasks do", and "no lock that a background thread can hold lies on another
 * scheduler's path". The process has no privilege, so the kernel does not favour a high priority.
 */
#include "tests/simulator/scenario.h"

#define SETTLING (50 * MILLISECOND)
#define WATCHING (120 * MILLISECOND)

static struct team *loaded_team(rota_priority priority, enum kind kind) {
  struct team *team = new_team((rota_policy){.priority = priority});
  start_load(team, kind, kernel.cpus);
  return team;
}

/* On one CPU two schedulers have a slot each, and the rest is up to the kernel. That is fair to
 * threads, so a slot that passes among nine of them may leave the other a tenth of the CPU. */
static double at_least(double part) {
  return kernel.cpus == 1 ? 0.2 : part;
}

/* CPUs are shared out whole, and if there are too few the kernel divides them. */
static double equal_part(unsigned schedulers) {
  unsigned each = kernel.cpus / schedulers;
  return each ? (double)each / kernel.cpus : 1.0 / schedulers;
}

static void equals_share_alike(enum kind kind) {
  const struct team *first = loaded_team(ROTA_PRIORITY_NORMAL, kind);
  let_pass(SETTLING);
  const struct team *second = loaded_team(ROTA_PRIORITY_NORMAL, ENDS);
  let_pass(SETTLING);
  uint64_t before = first->work;
  expect_at_least(part_of_machine(second, WATCHING) / equal_part(2), at_least(0.9),
                  "the newcomer's part of its share");
  if (KIND(kind) & COMPUTING_KINDS)
    expect_at_least((double)(first->work - before) / WATCHING / kernel.cpus / equal_part(2), 0.75,
                    "the other's part of its share");
}

static void a_hundred_equals_share_alike(enum kind unused) {
  (void)unused;
  enum { EQUALS = 100 };
  uint64_t before[EQUALS];
  uint64_t watching = WATCHING + 3 * SECOND / kernel.cpus;
  for (unsigned i = 0; i < EQUALS; i++)
    start_load(new_team((rota_policy){0}), i % 2 ? ENDS : YIELDS, 1 + kernel.cpus / 50);
  let_pass(watching / 2);
  for (unsigned i = 0; i < EQUALS; i++)
    before[i] = teams[i].work;
  let_pass(watching);
  uint64_t least_work = NEVER;
  for (unsigned i = 0; i < EQUALS; i++)
    least_work = earlier(least_work, teams[i].work - before[i]);
  expect_at_least((double)least_work / (double)watching / kernel.cpus / equal_part(EQUALS), 0.6,
                  "the least part of its share that one got");
}

static void what_one_leaves_goes_to_the_other(enum kind kind) {
  struct team *leaver = loaded_team(ROTA_PRIORITY_NORMAL, kind);
  const struct team *stayer = loaded_team(ROTA_PRIORITY_NORMAL, ENDS);
  let_pass(SETTLING);
  stop_team(leaver);
  let_pass(SETTLING);
  expect_at_least(part_of_machine(stayer, SETTLING), 0.9, "its part of the machine");
}

static void sleepers_leave_their_cpus_to_others(enum kind unused) {
  (void)unused;
  submit_many(new_team((rota_policy){.priority = ROTA_PRIORITY_HIGH}), kernel.cpus,
              block_until_stop, NULL);
  let_pass(SETTLING);
  const struct team *lower = loaded_team(ROTA_PRIORITY_NORMAL, ENDS);
  let_pass(SETTLING);
  expect_at_least(part_of_machine(lower, SETTLING), 0.9, "its part of the machine");
}

static void expect_prompt_starts(struct team *team, void (*fn)(struct errand *errand),
                                 unsigned trials) {
  uint64_t worst = 0;
  for (unsigned i = 0; i < trials; i++) {
    const struct errand *errand = submit(team, fn, team->scheduler);
    await(&errand->ended_at, 1, "an urgent task");
    worst = later(worst, errand->ended_at - errand->due_at);
    let_pass(random_below(4 * MILLISECOND));
  }
  expect_at_most(in_ms(worst), PROMPT_MS, "ms until an urgent task was done");
}

static void a_higher_one_is_not_delayed(enum kind kind) {
  (void)loaded_team(ROTA_PRIORITY_NORMAL, kind);
  struct team *higher = new_team((rota_policy){.priority = ROTA_PRIORITY_HIGH});
  let_pass(SETTLING);
  expect_prompt_starts(higher, NULL, 5);
  start_load(higher, ENDS, kernel.cpus);
  let_pass(SETTLING / 2);
  /* The lower one keeps its minimum, which may cost the higher one a CPU. */
  double share = kernel.cpus == 1 ? 0.5 : (kernel.cpus - 1.0) / kernel.cpus;
  expect_at_least(part_of_machine(higher, WATCHING) / share, at_least(0.9),
                  "the higher one's part of its share");
}

/* Nothing here is shared with another task, except what Rota shares behind the scenes. It also
 * reads the stats of the scheduler that is its argument. */
static void use_own_objects(struct errand *errand) {
  rota_token *parent;
  rota_token *child;
  rota_stats stats;
  OK(rota_token_create(&parent, NULL));
  OK(rota_token_create(&child, parent));
  OK(rota_token_cancel_after(child, 1000));
  rota_token_cancel(parent);
  rota_token_release(child);
  rota_token_release(parent);
  OK(rota_scheduler_stats(errand->arg, &stats));
}

static void keep_using_own_objects(struct errand *errand) {
  while (!errand->team->is_stopping)
    use_own_objects(errand);
}

static void a_starved_thread_holds_up_nobody(enum kind unused) {
  (void)unused;
  struct team *higher = new_team((rota_policy){.priority = ROTA_PRIORITY_HIGHEST});
  /* Each is preempted at some point of its own, and then gets no CPU for a second. */
  for (unsigned i = 0; i < 12; i++)
    (void)submit(new_team((rota_policy){.priority = ROTA_PRIORITY_IDLE}), keep_using_own_objects,
                 higher->scheduler);
  let_pass(MILLISECOND);
  (void)loaded_team(ROTA_PRIORITY_NORMAL, ENDS);
  let_pass(2 * SETTLING);
  expect_prompt_starts(higher, use_own_objects, 20);
}

/* The rescue. rules.c checks that it comes no sooner, and for one task at a time. A fiber
 * cannot pass a holder on its own thread, so fibers.c has its own scenario. */

static uint64_t waiting, rescued;

static void wait_then_compute(struct errand *errand) {
  waiting++;
  OK(rota_event_wait(errand->arg, ROTA_FOREVER));
  compute(errand->team, 2 * MILLISECOND);
  rescued++;
}

static void expect_rescue(rota_policy policy, void (*hold)(struct errand *errand)) {
  enum { WOKEN = 6 };
  struct team *team = new_team(policy);
  rota_event *event;
  OK(rota_event_create(&event));
  submit_many(team, WOKEN, wait_then_compute, event);
  await(&waiting, WOKEN, "the tasks to wait");
  submit_many(team, kernel.cpus, hold, NULL);
  let_pass(20 * MILLISECOND);
  uint64_t woken_at = kernel.now;
  rota_event_set(event);
  await(&rescued, WOKEN, "the rescue");
  /* On one CPU a spinning holder needs twice as long to use up its 100 ms. */
  expect_at_most(in_ms(kernel.now - woken_at), 200, "ms until the woken tasks were done");
  rota_event_release(event);
}

static void woken_tasks_pass_spinning_holders(enum kind unused) {
  (void)unused;
  expect_rescue((rota_policy){0}, spin_until_stop);
}

static void woken_tasks_pass_sleeping_holders(enum kind unused) {
  (void)unused;
  expect_rescue((rota_policy){.max_concurrency = kernel.cpus}, block_until_stop);
}

const struct scenario share_scenarios[] = {
    SCENARIO(equals_share_alike, .lineups = ALL_LINEUPS, .kinds = ALL_KINDS),
    SCENARIO(a_hundred_equals_share_alike, .lineups = ALL_LINEUPS),
    SCENARIO(what_one_leaves_goes_to_the_other, .lineups = ALL_LINEUPS,
             .kinds = KIND(YIELDS) | KIND(FORKS)),
    SCENARIO(sleepers_leave_their_cpus_to_others, .lineups = ALL_LINEUPS),
    SCENARIO(a_higher_one_is_not_delayed, .lineups = ALL_LINEUPS, .kinds = ALL_KINDS),
    SCENARIO(a_starved_thread_holds_up_nobody, .lineups = ALL_LINEUPS),
    SCENARIO(woken_tasks_pass_spinning_holders, .lineups = LINEUP(THREADS)),
    SCENARIO(woken_tasks_pass_sleeping_holders, .lineups = LINEUP(THREADS)),
    {0},
};
