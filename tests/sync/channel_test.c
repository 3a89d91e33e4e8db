/* Channels: the queue on one thread, then waits, then races. */
#include "tests/sync/common.h"

#include <string.h>

static rota_channel *channels[10];
static rota_token *token;

static void open_channels(size_t count, size_t capacity) {
  for (size_t i = 0; i < count; i++)
    channels[i] = number_channel(capacity);
}

static void for_channels(size_t count, void (*act)(rota_channel *channel)) {
  for (size_t i = 0; i < count; i++)
    act(channels[i]);
}

/* One thread. */

static void compare_with_model(size_t size, size_t capacity, struct rng *rng) {
  static unsigned char message[ROTA_MAX_MESSAGE_SIZE], expected[ROTA_MAX_MESSAGE_SIZE];
  rota_channel *channel = NULL;
  assert_ok(rota_channel_create(&channel, size, capacity));
  size_t sent = 0, received = 0;
  for (int burst = 0; burst < 20; burst++) {
    for (size_t i = rng_below(rng, 8 + 20000 / size); i > 0; i--) {
      bool is_full = capacity && sent - received == capacity;
      memset(message, (int)(sent % 251), size);
      assert_int_equal(rota_channel_send(channel, message, 0, NULL), is_full ? ROTA_ETIMEDOUT : 0);
      sent += !is_full;
    }
    for (size_t i = rng_below(rng, 8 + 20000 / size); i > 0 && received < sent; i--) {
      memset(expected, (int)(received++ % 251), size);
      assert_ok(rota_channel_receive(channel, message, 0, NULL));
      assert_int_equal(memcmp(message, expected, size), 0);
    }
    if (received == sent)
      assert_int_equal(rota_channel_receive(channel, message, 0, NULL), ROTA_ETIMEDOUT);
  }
  rota_channel_release(channel);
}

static void it_is_a_queue_at_any_size_and_capacity(void **state) {
  (void)state;
  static const size_t sizes[] = {1, 7, 8, 511, 512, 513, 16384, 16385, ROTA_MAX_MESSAGE_SIZE};
  static const size_t capacities[] = {0, 1, 2, 3, 100};
  struct rng rng = rng_for(0);
  ptrdiff_t before = heap_bytes();
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    for (size_t j = 0; j < COUNT_OF(capacities); j++)
      compare_with_model(sizes[i], capacities[j], &rng);
  assert_int_equal(heap_bytes(), before);
  assert_int_equal(rota_current_id(), -1);
}

static void a_closed_channel_refuses_messages_and_drains(void **state) {
  (void)state;
  size_t number = 0;
  rota_channel *channel = number_channel(2);
  send_number(channel, 1);
  send_number(channel, 2);
  rota_channel_close(channel);
  rota_channel_close(channel);
  assert_int_equal(rota_channel_send(channel, &number, patience_ms(), NULL), ROTA_ECLOSED);
  assert_int_equal(receive_number(channel), 1);
  assert_int_equal(rota_channel_send(channel, &number, patience_ms(), NULL), ROTA_ECLOSED);
  assert_int_equal(receive_number(channel), 2);
  assert_int_equal(rota_channel_receive(channel, &number, patience_ms(), NULL), ROTA_ECLOSED);
  rota_channel_release(channel);
}

static void an_unbounded_channel_gives_memory_back(void **state) {
  (void)state;
  size_t count = scaled(1000000);
  ptrdiff_t before = heap_bytes();
  rota_channel *channel = number_channel(0);
  assert_true(heap_bytes() - before < 1024);
  for (size_t i = 0; i < count; i++)
    send_number(channel, i);
  assert_in_range(heap_bytes() - before, count * sizeof count, count * (sizeof count + 1));
  for (size_t i = 0; i < count; i++)
    assert_int_equal(receive_number(channel), i);
  assert_true(heap_bytes() - before < 20000);
  rota_channel_release(channel);
}

static void lack_of_memory_loses_no_message(void **state) {
  (void)state;
  rota_channel *channel = number_channel(0), *refused;
  size_t sent = 0;
  int error;
  heap_refuse(true);
  CHECK_EQUAL(rota_channel_create(&refused, 1, 1), ROTA_ENOMEM);
  while ((error = rota_channel_send(channel, &sent, 0, NULL)) == 0)
    sent++;
  heap_refuse(false);
  assert_int_equal(error, ROTA_ENOMEM);
  send_number(channel, sent);
  for (size_t i = 0; i <= sent; i++)
    assert_int_equal(receive_number(channel), i);
  rota_channel_release(channel);
}

static void timeouts_and_tokens_end_a_call_and_change_nothing(void **state) {
  (void)state;
  size_t number = 7;
  rota_channel *full = number_channel(1), *empty = number_channel(1);
  send_number(full, 1);
  uint64_t start = now_ms();
  assert_int_equal(rota_channel_send(full, &number, 10, NULL), ROTA_ETIMEDOUT);
  assert_int_equal(rota_channel_receive(empty, &number, 10, NULL), ROTA_ETIMEDOUT);
  assert_true(now_ms() - start >= 20);

  token = make_token(NULL);
  assert_ok(rota_token_cancel_after(token, 10));
  assert_int_equal(rota_channel_receive(empty, &number, patience_ms(), token), ROTA_ECANCELED);
  assert_int_equal(rota_channel_receive(full, &number, 0, token), ROTA_ECANCELED);
  assert_int_equal(rota_channel_send(empty, &number, 0, token), ROTA_ECANCELED);
  assert_int_equal(rota_channel_receive(empty, &number, 0, NULL), ROTA_ETIMEDOUT);
  assert_int_equal(number, 7);
  assert_int_equal(receive_number(full), 1);
  rota_token_release(token);
  rota_channel_release(full);
  rota_channel_release(empty);
}

static void receive_any_takes_the_lowest_and_passes_over_closed_channels(void **state) {
  (void)state;
  size_t number = 0;
  open_channels(4, 0);
  send_number(channels[3], 30);
  send_number(channels[1], 10);
  rota_channel_close(channels[0]);
  rota_channel_close(channels[3]);
  assert_int_equal(rota_channel_receive_any(channels, 4, &number, 0, NULL), 1);
  assert_int_equal(number, 10);
  assert_int_equal(rota_channel_receive_any(channels, 4, &number, 0, NULL), 3);
  assert_int_equal(number, 30);
  assert_int_equal(rota_channel_receive_any(channels, 4, &number, 1, NULL), ROTA_ETIMEDOUT);
  for_channels(4, rota_channel_close);
  assert_int_equal(rota_channel_receive_any(channels, 4, &number, 1, NULL), ROTA_ECLOSED);
  for_channels(4, rota_channel_release);
}

static void bad_arguments_are_refused(void **state) {
  (void)state;
  size_t number = 0;
  rota_channel *channel = number_channel(1), *refused;
  rota_channel *with_null[] = {channel, NULL};
  assert_int_equal(rota_channel_create(NULL, 1, 1), ROTA_EINVAL);
  assert_int_equal(rota_channel_create(&refused, 0, 1), ROTA_EINVAL);
  assert_int_equal(rota_channel_create(&refused, ROTA_MAX_MESSAGE_SIZE + 1, 1), ROTA_EINVAL);
  assert_int_equal(rota_channel_create(&refused, 2, SIZE_MAX / 2 + 1), ROTA_EINVAL);
  assert_int_equal(rota_channel_send(NULL, &number, 0, NULL), ROTA_EINVAL);
  assert_int_equal(rota_channel_send(channel, NULL, 0, NULL), ROTA_EINVAL);
  assert_int_equal(rota_channel_receive(NULL, &number, 0, NULL), ROTA_EINVAL);
  assert_int_equal(rota_channel_receive(channel, NULL, 0, NULL), ROTA_EINVAL);
  assert_int_equal(rota_channel_receive_any(NULL, 1, &number, 0, NULL), ROTA_EINVAL);
  assert_int_equal(rota_channel_receive_any(with_null, 0, &number, 0, NULL), ROTA_EINVAL);
  assert_int_equal(rota_channel_receive_any(with_null, 2, &number, 0, NULL), ROTA_EINVAL);
  assert_int_equal(rota_channel_receive_any(with_null, SIZE_MAX, &number, 0, NULL), ROTA_EINVAL);
  rota_channel_close(NULL);
  rota_channel_reference(NULL);
  rota_channel_release(NULL);
  rota_channel_release(channel);
}

/* Waits. Their timeouts outlast the main thread's, so that a lost wake-up fails the test. */

static int send_one(void *channel) {
  size_t number = 0;
  return rota_channel_send(channel, &number, HOUR_MS, token);
}

static int receive_one(void *channel) {
  size_t number;
  return rota_channel_receive(channel, &number, HOUR_MS, token);
}

static int receive_from_any(void *count) {
  size_t number;
  return rota_channel_receive_any(channels, as_number(count), &number, HOUR_MS, token);
}

enum { WAITERS = 10 };

static void check_waiters_end_with(int expected, void (*wake)(void)) {
  rota_task *senders[WAITERS], *receivers[WAITERS];
  token = make_token(NULL);
  open_channels(2, 1);
  send_number(channels[0], 0);
  for (size_t i = 0; i < WAITERS; i++) {
    senders[i] = begin_task(send_one, channels[0]);
    receivers[i] = begin_task(receive_one, channels[1]);
  }
  await_blocked(2 * WAITERS);
  wake();
  for (size_t i = 0; i < WAITERS; i++) {
    assert_int_equal(end_task(senders[i]), expected);
    assert_int_equal(end_task(receivers[i]), expected);
  }
  for_channels(2, rota_channel_release);
  rota_token_release(token);
}

static void move_messages_across(void) {
  for (size_t i = 0; i < WAITERS; i++)
    send_number(channels[1], receive_number(channels[0]));
}

static void close_both(void) {
  for_channels(2, rota_channel_close);
}

static void cancel_the_token(void) {
  rota_token_cancel(token);
}

static void waiters_hand_their_slots_on_until_served_closed_or_canceled(void **state) {
  (void)state;
  check_waiters_end_with(0, move_messages_across);
  check_waiters_end_with(ROTA_ECLOSED, close_both);
  check_waiters_end_with(ROTA_ECANCELED, cancel_the_token);
}

static void receive_any_waits_on_many_channels(void **state) {
  (void)state;
  token = NULL;
  for (size_t count = 7; count <= 10; count++) { /* around what fits on the stack */
    open_channels(count, 1);
    rota_task *task = begin_task(receive_from_any, as_arg(count));
    await_blocked(1);
    rota_channel_close(channels[0]);
    send_number(channels[count - 1], 0);
    assert_int_equal(end_task(task), count - 1);

    task = begin_task(receive_from_any, as_arg(count));
    await_blocked(1);
    for_channels(count, rota_channel_close);
    assert_int_equal(end_task(task), ROTA_ECLOSED);
    for_channels(count, rota_channel_release);
  }
}

/* With the only slot held, the first waiter finds both messages there when it resumes. */
static void receive_any_does_not_swallow_the_wake_up_of_another_receiver(void **state) {
  struct fixture *fixture = *state;
  static struct gate slot_taken, sent;
  token = NULL;
  open_channels(2, 1);
  rota_task *any = begin_task(receive_from_any, as_arg(2));
  await_blocked(1);
  rota_task *second_only = begin_task(receive_one, channels[1]);
  await_blocked(2);
  assert_ok(rota_scheduler_schedule(fixture->scheduler, open_gate, &slot_taken));
  assert_ok(rota_scheduler_schedule(fixture->scheduler, wait_at_gate, &sent));
  assert_true(gate_wait(&slot_taken));
  eventually(stats_of(fixture->scheduler).queued == 0);
  send_number(channels[1], 1);
  send_number(channels[0], 0);
  gate_open(&sent);
  assert_int_equal(end_task(any), 1);
  send_number(channels[1], 1);
  assert_ok(end_task(second_only));
  for_channels(2, rota_channel_release);
}

static int echo(void *arg) {
  (void)arg;
  size_t number;
  while (rota_channel_receive(channels[0], &number, HOUR_MS, NULL) == 0)
    CHECK_OK(rota_channel_send(channels[1], &number, HOUR_MS, NULL));
  return 0;
}

static int serve(void *arg) {
  (void)arg;
  for (size_t i = scaled(5000), reply = 0; i > 0; i--) {
    CHECK_OK(rota_channel_send(channels[0], &i, HOUR_MS, NULL));
    CHECK_OK(rota_channel_receive(channels[1], &reply, HOUR_MS, NULL));
    CHECK_EQUAL(reply, i);
  }
  rota_channel_close(channels[0]);
  return 0;
}

static void two_tasks_wake_each_other(void **state) {
  (void)state;
  open_channels(2, 1);
  rota_task *echoer = begin_task(echo, NULL);
  run_tasks(1, serve);
  assert_ok(end_task(echoer));
  for_channels(2, rota_channel_release);
}

/* Races. */

enum { SENDERS = 4, RECEIVERS = 4, LANES = 3, MOST_EACH = 3000 };

static atomic_uint senders_left;
static unsigned char deliveries[SENDERS * MOST_EACH]; /* plain: a duplicate is also a data race */

static int send_series(size_t sender) {
  for (size_t i = 0; i < scaled(MOST_EACH); i++) {
    size_t number = sender * MOST_EACH + i;
    CHECK_OK(rota_channel_send(channels[sender % LANES], &number, HOUR_MS, NULL));
  }
  if (--senders_left == 0)
    for_channels(LANES, rota_channel_close);
  return 0;
}

/* Receiver 0 serves all the lanes, the next all but the last, and so on. */
static int receive_series(size_t receiver) {
  size_t least[SENDERS] = {0}, number;
  int result;
  while ((result = rota_channel_receive_any(channels, LANES - receiver % LANES, &number, HOUR_MS,
                                            NULL)) >= 0) {
    CHECK_EQUAL(result, number / MOST_EACH % LANES);
    CHECK(number >= least[number / MOST_EACH]);
    least[number / MOST_EACH] = number + 1;
    deliveries[number]++;
  }
  return result == ROTA_ECLOSED ? 0 : result;
}

static int send_or_receive_series(void *arg) {
  size_t index = as_number(arg);
  return index % 2 ? send_series(index / 2) : receive_series(index / 2);
}

static void many_senders_and_receivers_pass_each_message_once_and_in_order(void **state) {
  (void)state;
  static const size_t capacities[] = {0, 1, 16};
  for (size_t i = 0; i < COUNT_OF(capacities); i++) {
    memset(deliveries, 0, sizeof deliveries);
    senders_left = SENDERS;
    open_channels(LANES, capacities[i]);
    run_tasks(SENDERS + RECEIVERS, send_or_receive_series);
    for (size_t number = 0; number < COUNT_OF(deliveries); number++)
      assert_int_equal(deliveries[number], number % MOST_EACH < scaled(MOST_EACH));
    for_channels(LANES, rota_channel_release);
  }
}

static int receive_in_a_hurry(void *channel) {
  size_t number;
  return rota_channel_receive(channel, &number, 1, token);
}

static void a_receiver_that_gives_up_leaves_the_message_to_the_next(void **state) {
  (void)state;
  struct rng rng = rng_for(0);
  for (size_t round = scaled(300); round > 0; round--) {
    rota_token *hurry = token = make_token(NULL);
    open_channels(2, 1);
    rota_task *hurried = begin_task(receive_in_a_hurry, channels[0]);
    rota_task *patient = begin_task(echo, NULL);
    spin_for_us(rng_below(&rng, 1200));
    if (round % 2)
      assert_ok(rota_token_cancel_after(hurry, 0));
    send_number(channels[0], round);
    int result = end_task(hurried);
    if (result == 0)
      send_number(channels[0], round);
    else
      assert_true(result == ROTA_ETIMEDOUT || result == ROTA_ECANCELED);
    assert_int_equal(receive_number(channels[1]), round);
    rota_channel_close(channels[0]);
    assert_ok(end_task(patient));
    for_channels(2, rota_channel_release);
    rota_token_release(hurry);
  }
}

static void a_poll_takes_a_reserved_message_from_a_closed_channel(void **state) {
  const struct fixture *fixture = *state;
  static struct gate drained;
  size_t number = 0;
  token = NULL;
  rota_channel *channel = number_channel(1);
  rota_task *heir = begin_task(receive_one, channel);
  await_blocked(1);
  assert_ok(rota_scheduler_schedule(fixture->scheduler, wait_at_gate, &drained));
  eventually(stats_of(fixture->scheduler).running == 1);
  uv_sleep(2); /* long enough to get a reservation */
  send_number(channel, 7);
  rota_channel_close(channel);
  int result = rota_channel_receive(channel, &number, 0, NULL);
  assert_int_equal(rota_channel_receive_any(&channel, 1, &number, 0, NULL), ROTA_ECLOSED);
  gate_open(&drained);
  /* A waiter may pass a slot's holder that has slept for long. */
  assert_int_equal(end_task(heir), result == 0 ? ROTA_ECLOSED : 0);
  assert_true(result == 0 || result == ROTA_ECLOSED);
  rota_channel_release(channel);
}

static int close_it(void *channel) {
  rota_channel_close(channel);
  return 0;
}

static void a_channel_can_be_freed_before_the_other_side_returns(void **state) {
  (void)state;
  token = NULL;
  for (size_t round = scaled(3000); round > 0; round--) {
    rota_channel *channel = number_channel(1);
    rota_task *task = begin_task(round % 2 ? send_one : close_it, channel);
    assert_int_equal(receive_one(channel), round % 2 ? 0 : ROTA_ECLOSED);
    rota_channel_release(channel);
    assert_ok(end_task(task));
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST(it_is_a_queue_at_any_size_and_capacity),
      TEST(a_closed_channel_refuses_messages_and_drains),
      TEST(an_unbounded_channel_gives_memory_back),
      TEST(lack_of_memory_loses_no_message),
      TEST(timeouts_and_tokens_end_a_call_and_change_nothing),
      TEST(receive_any_takes_the_lowest_and_passes_over_closed_channels),
      TEST(bad_arguments_are_refused),
      TEST_AT_EACH_SIZE(waiters_hand_their_slots_on_until_served_closed_or_canceled),
      TEST_AT_EACH_SIZE(receive_any_waits_on_many_channels),
      TEST_WITH_WORKERS(receive_any_does_not_swallow_the_wake_up_of_another_receiver, 1),
      TEST_AT_EACH_SIZE(two_tasks_wake_each_other),
      TEST_AT_EACH_SIZE(many_senders_and_receivers_pass_each_message_once_and_in_order),
      TEST_AT_EACH_SIZE(a_receiver_that_gives_up_leaves_the_message_to_the_next),
      TEST_WITH_WORKERS(a_poll_takes_a_reserved_message_from_a_closed_channel, 1),
      TEST_AT_EACH_SIZE(a_channel_can_be_freed_before_the_other_side_returns),
  };
  return RUN_TESTS(tests, argc, argv);
}
