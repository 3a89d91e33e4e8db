/* Tours of the reader-writer lock, the semaphore, the condition variable, select and the current
 * token. */
#include "tests/soak/tour.h"

enum { MEMBERS = 4, MOST_ROUNDS = 200, PERMITS = 3 };
enum { NESTED_READS = 14 }; /* enough for the list of a caller's read locks to grow twice */

struct club {
  size_t rounds;
  rota_token *leave; /* canceled while the members are at work */
  atomic_size_t joined;

  rota_rwlock rwlock;
  size_t writes; /* under `rwlock`; odd only while a writer is inside */

  rota_semaphore semaphore;
  atomic_size_t permits_out;

  rota_mutex mutex;
  rota_condition changed;
  size_t coins; /* under `mutex` */
};

/* Each wait is first tried with a timeout of 0 or 1 ms and the club's token. */
static bool gave_up(int result) {
  return result == ROTA_ETIMEDOUT || result == ROTA_ECANCELED || !CHECK_OK(result);
}

static int lock_either_way(struct club *club, bool writes, uint64_t timeout_ms, rota_token *token) {
  return writes ? rota_rwlock_write(&club->rwlock, timeout_ms, token)
                : rota_rwlock_read(&club->rwlock, timeout_ms, token);
}

static void read_or_write(struct club *club, size_t turn) {
  bool writes = turn % 3 == 0;
  if (gave_up(lock_either_way(club, writes, turn % 2, club->leave)))
    CHECK_OK(lock_either_way(club, writes, ROTA_FOREVER, NULL));
  size_t before = writes ? club->writes++ : club->writes;
  if (turn % 8 < 2)
    rota_yield();
  CHECK_EQUAL(before % 2, 0);
  CHECK_EQUAL(writes ? club->writes++ : club->writes, before + writes);
  CHECK_EQUAL(rota_rwlock_write(&club->rwlock, ROTA_FOREVER, NULL), ROTA_EDEADLOCK);
  CHECK_OK(rota_rwlock_unlock(&club->rwlock));
}

static void borrow_permits(struct club *club, size_t turn) {
  size_t permits = 1 + turn % PERMITS;
  if (gave_up(rota_semaphore_acquire(&club->semaphore, permits, turn % 2, club->leave)))
    CHECK_OK(rota_semaphore_acquire(&club->semaphore, permits, ROTA_FOREVER, NULL));
  CHECK(atomic_fetch_add(&club->permits_out, permits) + permits <= PERMITS);
  if (turn % 8 == 2)
    rota_yield();
  club->permits_out -= permits;
  CHECK_OK(rota_semaphore_release(&club->semaphore, permits));
}

static void take_a_coin(struct club *club, size_t turn) {
  CHECK_OK(rota_mutex_lock(&club->mutex));
  while (club->coins == 0)
    if (gave_up(rota_condition_wait(&club->changed, &club->mutex, turn % 2, club->leave)) &&
        club->coins == 0)
      CHECK_OK(rota_condition_wait(&club->changed, &club->mutex, ROTA_FOREVER, NULL));
  club->coins--;
  CHECK_OK(rota_mutex_unlock(&club->mutex));
}

static void give_a_coin(struct club *club, bool tells_all) {
  CHECK_OK(rota_mutex_lock(&club->mutex));
  club->coins++;
  CHECK_OK(rota_mutex_unlock(&club->mutex));
  if (tells_all)
    rota_condition_broadcast(&club->changed);
  else
    rota_condition_signal(&club->changed);
}

static int be_a_member(void *arg) {
  struct club *club = arg;
  size_t first = club->joined++ * club->rounds;
  for (size_t turn = first; turn < first + club->rounds; turn++) {
    take_a_coin(club, turn);
    read_or_write(club, turn);
    borrow_permits(club, turn);
  }
  return 0;
}

static void run_club(struct tour *tour, struct club *club) {
  rota_task *members[MEMBERS];
  size_t started = 0;
  CHECK_OK(rota_semaphore_release(&club->semaphore, PERMITS));
  for (size_t i = 0; i < MEMBERS; i++)
    started += OK(rota_task_start(&members[started], be_a_member, club, NULL));
  size_t turns = started * club->rounds;
  for (size_t i = 0, cancel_at = pick(tour, turns + 1); i < turns; i++) {
    give_a_coin(club, pick(tour, 8) == 0);
    if (i == cancel_at)
      rota_token_cancel(club->leave);
    if (pick(tour, 8) == 0)
      rota_yield();
  }
  for (size_t i = 0; i < started; i++)
    CHECK_OK(outcome_of(members[i]));
  CHECK_EQUAL(club->coins, 0);
  CHECK_EQUAL(club->writes / 2, (turns + 2) / 3);
  CHECK_OK(rota_semaphore_acquire(&club->semaphore, PERMITS, 0, NULL));
  CHECK_EQUAL(rota_semaphore_acquire(&club->semaphore, 1, 0, NULL), ROTA_ETIMEDOUT);
  tour->steps += turns;
}

static void nest_reads(void) {
  rota_rwlock locks[NESTED_READS] = {0};
  bool is_held[NESTED_READS];
  for (size_t i = 0; i < NESTED_READS; i++)
    is_held[i] = OK(rota_rwlock_read(&locks[i], ROTA_FOREVER, NULL));
  for (size_t i = 0; i < NESTED_READS; i++) {
    CHECK_EQUAL(rota_rwlock_unlock(&locks[i]), is_held[i] ? 0 : ROTA_EUNBALANCED);
    if (CHECK_OK(rota_rwlock_write(&locks[i], 0, NULL)))
      CHECK_OK(rota_rwlock_unlock(&locks[i]));
  }
}

void tour_locks(struct tour *tour) {
  struct club club = {.rounds = 1 + tour->size * MOST_ROUNDS / MOST_TOUR_SIZE};
  if (OK(rota_token_create(&club.leave, NULL)))
    run_club(tour, &club);
  rota_token_release(club.leave);
  nest_reads();
}

enum { SEND, RECEIVE, ECHO_ENDED, FIRST_IDLE, CHOICES = 12 }; /* more than fit on the stack */

struct echo {
  rota_channel *there, *back;
  rota_event *never_set;
};

/* Returns how many messages it sent back. */
static int echo_messages(void *arg) {
  const struct echo *echo = arg;
  int count = 0;
  for (size_t message; rota_channel_receive(echo->there, &message, ROTA_FOREVER, NULL) == 0;
       count++)
    CHECK_OK(rota_channel_send(echo->back, &message, ROTA_FOREVER, NULL));
  return count;
}

static void talk_to_echo(struct tour *tour, struct echo *echo) {
  size_t count = tour->size / 64 + 1;
  size_t sent = 0;
  size_t received = 0;
  size_t message;
  rota_choice choices[CHOICES] = {[SEND] = {.send = echo->there, .message = &sent},
                                  [RECEIVE] = {.receive = echo->back, .message = &message}};
  for (size_t i = FIRST_IDLE; i < CHOICES; i++)
    choices[i].event = echo->never_set;
  int index = rota_select(&choices[RECEIVE], CHOICES - RECEIVE, 1, NULL);
  CHECK(index == ROTA_ETIMEDOUT || is_refusal(index));
  if (!OK(rota_task_start(&choices[ECHO_ENDED].task, echo_messages, echo, NULL)))
    return;
  /* A select that is refused has had no effect, so it is simply made again. */
  while ((index = rota_select(choices, CHOICES, ROTA_FOREVER, NULL)) != ECHO_ENDED) {
    if (!OK(index < 0 ? index : choices[index].result))
      continue;
    if (index == SEND && ++sent == count)
      choices[SEND].send = NULL;
    if (index != SEND && CHECK_EQUAL(index, RECEIVE) && CHECK_EQUAL(message, received++) &&
        received == count)
      rota_channel_close(echo->there);
  }
  CHECK_EQUAL(choices[ECHO_ENDED].result, count);
  rota_task_release(choices[ECHO_ENDED].task);
  tour->steps += count;
}

enum { SIBLINGS_ERROR = 7 };

static int fail_soon(void *sibling_waits) {
  /* Not for ever: without memory a task runs inside its spawn, and no sibling can start. */
  (void)rota_event_wait(sibling_waits, 1);
  return SIBLINGS_ERROR;
}

static int wait_to_be_canceled(void *waits) {
  rota_token *token = rota_current_token();
  rota_event_set(waits);
  CHECK_EQUAL(rota_select(NULL, 0, ROTA_FOREVER, token), ROTA_ECANCELED);
  CHECK(rota_is_canceled() && rota_token_is_canceled(token));
  return 0;
}

/* So that one call has to make the tokens of two scopes. */
static int wait_in_inner_scope(void *waits) {
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, wait_to_be_canceled, waits);
  return rota_scope_wait(&scope);
}

static void fail_beside_a_waiter(void) {
  rota_event *waits;
  if (!OK(rota_event_create(&waits)))
    return;
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  rota_scope_spawn(&scope, fail_soon, waits);
  rota_scope_spawn(&scope, wait_in_inner_scope, waits);
  CHECK_EQUAL(rota_scope_wait(&scope), SIBLINGS_ERROR);
  CHECK(!rota_token_is_canceled(rota_current_token()));
  rota_event_release(waits);
}

void tour_selects(struct tour *tour) {
  struct echo echo = {0};
  if (OK(rota_channel_create(&echo.there, sizeof(size_t), 1 + pick(tour, 4))) &&
      OK(rota_channel_create(&echo.back, sizeof(size_t), 1)) &&
      OK(rota_event_create(&echo.never_set)))
    talk_to_echo(tour, &echo);
  rota_channel_release(echo.there);
  rota_channel_release(echo.back);
  rota_event_release(echo.never_set);
  fail_beside_a_waiter();
}
