/* "A wake-up goes to someone who can run." */
#include "tests/simulator/scenario.h"

static rota_mutex mutex;
static rota_channel *channel;

/* One unit comes free. The oldest waiters are in a scheduler that has no slot for them. */

static void take_mutex(struct errand *errand) {
  (void)errand;
  OK(rota_mutex_lock_for(&mutex, 5000));
  OK(rota_mutex_unlock(&mutex));
}

static void take_message(struct errand *errand) {
  (void)errand;
  char message;
  OK(rota_channel_receive(channel, &message, 5000, NULL));
}

static void take_room(struct errand *errand) {
  (void)errand;
  OK(rota_channel_send(channel, "", 5000, NULL));
}

static void give_mutex(struct errand *unused) {
  (void)unused;
  OK(rota_mutex_unlock(&mutex));
}

enum { SLOTLESS = 3 };

static void expect_the_able_one_served(void (*take)(struct errand *errand),
                                       void (*give)(struct errand *errand)) {
  struct team *full = new_team((rota_policy){.max_concurrency = 1});
  submit_many(full, SLOTLESS, take, NULL);
  (void)await_start(submit(full, spin_until_stop, NULL));
  const struct errand *able = submit(new_team((rota_policy){0}), take, NULL);
  let_pass(10 * MILLISECOND);
  uint64_t given_at = kernel.now;
  give(NULL);
  await(&able->ended_at, 1, "the waiter that can run");
  expect_at_most(in_ms(able->ended_at - given_at), PROMPT_MS, "ms until it was served");
  stop_team(full);
  for (unsigned i = 0; i < SLOTLESS && channel; i++)
    give(NULL);
}

static void nobody_sleeps_on_a_free_mutex(enum kind unused) {
  (void)unused;
  OK(rota_mutex_lock(&mutex));
  expect_the_able_one_served(take_mutex, give_mutex);
}

static void nobody_sleeps_on_a_message(enum kind unused) {
  (void)unused;
  OK(rota_channel_create(&channel, 1, 1));
  expect_the_able_one_served(take_message, take_room);
}

static void nobody_sleeps_on_free_room(enum kind unused) {
  (void)unused;
  OK(rota_channel_create(&channel, 1, 1));
  take_room(NULL);
  expect_the_able_one_served(take_room, take_message);
}

static void one_free_place_wakes_one_waiter(enum kind unused) {
  (void)unused;
  enum { WAITERS = 40 };
  OK(rota_channel_create(&channel, 1, 1));
  take_room(NULL);
  submit_many(new_team((rota_policy){0}), WAITERS, take_room, NULL);
  let_pass(100 * MILLISECOND);
  unsigned before = wakeups_of_others();
  take_message(NULL);
  let_pass(5 * MILLISECOND);
  /* The monitor watches for as long as a thread that has waiting fibers may be running. */
  expect_at_most(wakeups_of_others() - before, lineup == FIBERS ? 6 : 2,
                 "wake-ups, with the monitor's");
  for (unsigned i = 0; i < WAITERS; i++)
    take_message(NULL);
}

static void keep_taking_mutex(struct errand *errand) {
  while (!errand->team->is_stopping) {
    OK(rota_mutex_lock(&mutex));
    compute(errand->team, 100 * MICROSECOND);
    OK(rota_mutex_unlock(&mutex));
  }
}

static void expect_no_long_overtaking(void) {
  struct team *team = new_team((rota_policy){0});
  for (unsigned i = 0; i < 5; i++) {
    const struct errand *waiter = submit(team, take_mutex, NULL);
    await(&waiter->ended_at, 1, "the mutex");
    expect_at_most(in_ms(waiter->ended_at - waiter->started_at), PROMPT_MS, "ms overtaken");
  }
}

static void a_waiter_is_not_overtaken_for_long(enum kind unused) {
  (void)unused;
  (void)await_start(submit(new_team((rota_policy){0}), keep_taking_mutex, NULL));
  expect_no_long_overtaking();
}

static void keep_passing_mutex(struct errand *errand) {
  while (!errand->team->is_stopping) {
    OK(rota_mutex_lock(&mutex));
    rota_yield();
    compute(errand->team, 20 * MICROSECOND);
    OK(rota_mutex_unlock(&mutex));
  }
}

static void a_waiter_is_not_left_out_by_one_threads_fibers(enum kind unused) {
  (void)unused;
  submit_many(new_team((rota_policy){.max_concurrency = 1}), 4, keep_passing_mutex, NULL);
  let_pass(5 * MILLISECOND);
  expect_no_long_overtaking();
}

enum { PLAYERS = 6 };
static rota_channel *courts[PLAYERS];
static unsigned players;

/* The first two on one CPU hand a slot to and fro. A task on the other CPU waits for a message. */
static void play_or_wait(struct errand *errand) {
  char ball;
  if (rota__os_current_cpu() != 0) {
    take_message(errand);
    return;
  }
  for (unsigned side = players++;
       rota_channel_receive(courts[side], &ball, ROTA_FOREVER, NULL) == 0;) {
    compute(errand->team, 20 * MICROSECOND);
    (void)rota_channel_send(courts[!side], &ball, 0, NULL);
  }
}

static void a_woken_task_is_not_left_out_by_those_of_another_cpu(enum kind unused) {
  (void)unused;
  const struct errand *tasks[PLAYERS];
  struct team *team = new_team((rota_policy){0});
  OK(rota_channel_create(&channel, 1, 0));
  for (unsigned i = 0; i < PLAYERS; i++)
    OK(rota_channel_create(&courts[i], 1, 1));
  for (unsigned i = 0; i < PLAYERS; i++)
    (void)await_start(tasks[i] = submit(team, play_or_wait, NULL));
  (void)await_start(submit(team, spin_until_stop, NULL));
  OK(rota_channel_send(courts[0], "", 0, NULL));
  let_pass(MILLISECOND);
  for (unsigned i = players; i < PLAYERS; i++)
    take_room(NULL);
  let_pass((uint64_t)PROMPT_MS * MILLISECOND);
  unsigned ended = 0;
  for (unsigned i = 0; i < PLAYERS; i++) {
    ended += tasks[i]->ended_at != 0;
    rota_channel_close(courts[i]);
  }
  expect_exactly(ended, PLAYERS - players, "woken tasks that have ended");
}

const struct scenario wakeup_scenarios[] = {
    SCENARIO(nobody_sleeps_on_a_free_mutex, .lineups = ALL_LINEUPS),
    SCENARIO(nobody_sleeps_on_a_message, .lineups = ALL_LINEUPS),
    SCENARIO(nobody_sleeps_on_free_room, .lineups = ALL_LINEUPS),
    SCENARIO(one_free_place_wakes_one_waiter),
    SCENARIO(a_waiter_is_not_overtaken_for_long, .lineups = ALL_LINEUPS),
    SCENARIO(a_waiter_is_not_left_out_by_one_threads_fibers,
             .lineups = LINEUP(FIBERS) | LINEUP(FIBERS_FIRST)),
    SCENARIO(a_woken_task_is_not_left_out_by_those_of_another_cpu, .lineups = LINEUP(THREADS),
             .fewest_cpus = 2, .most_cpus = 2),
    {0},
};
