/* Agents: channels with a handler on an executor. */
#include "tests/executors/test_loop.h"
#include "tests/sync/common.h"

#include <fenv.h>

enum { FAILURE = 42 };

/* Plain, so that ThreadSanitizer checks that one message's handling comes before the next one's. */
static struct tally {
  size_t next;
  size_t fail_at; /* 0: never */
  struct latch handled;
} tally;

static int expect_in_order(void *message, void *arg) {
  struct tally *own = arg;
  size_t number = *(size_t *)message;
  CHECK_EQUAL((uintptr_t)message % _Alignof(max_align_t), 0);
  CHECK_EQUAL(number, own->next);
  if (number % 1000 == 999)
    rota_yield(); /* a second slice would show now */
  own->next++;
  latch_arrive(&own->handled);
  return own->fail_at && number == own->fail_at ? FAILURE : 0;
}

static rota_task *start_agent(rota_channel *channel, rota_agent_fn fn, rota_agent_options options) {
  rota_task *agent = NULL;
  tally = (struct tally){0};
  assert_ok(rota_agent_start(&agent, channel, fn, &tally, &options));
  return agent;
}

static void send_series(rota_channel *channel, size_t count) {
  for (size_t i = 0; i < count; i++)
    send_number(channel, i);
}

static void assert_closed(rota_channel *channel) {
  size_t number = 0;
  assert_int_equal(rota_channel_send(channel, &number, 0, NULL), ROTA_ECLOSED);
}

static void messages_are_handled_one_at_a_time_in_order(void **state) {
  (void)state;
  for (size_t capacity = 0; capacity <= 4; capacity += 4) {
    rota_channel *channel = number_channel(capacity);
    rota_task *agent = start_agent(channel, expect_in_order, (rota_agent_options){0});
    send_series(channel, scaled(20000));
    rota_channel_release(channel); /* which closes it */
    assert_ok(end_task(agent));
    assert_int_equal(tally.next, scaled(20000));
  }
}

static void idle_agents_hold_no_thread(void **state) {
  struct fixture *fixture = *state;
  enum { AGENTS = 2000 };
  static struct tally tallies[AGENTS];
  static rota_channel *channels[AGENTS];
  for (size_t i = 0; i < AGENTS; i++) {
    tallies[i] = (struct tally){0};
    channels[i] = number_channel(0);
    assert_ok(rota_agent_start(NULL, channels[i], expect_in_order, &tallies[i], NULL));
    send_number(channels[i], 0);
  }
  for (size_t i = 0; i < AGENTS; i++)
    assert_true(latch_wait(&tallies[i].handled, 1));
  eventually(stats_of(fixture->scheduler).running == 0);
  assert_int_equal(stats_of(fixture->scheduler).blocked, 0);
  assert_int_equal(stats_of(fixture->scheduler).queued, 0);
  for (size_t i = 0; i < AGENTS; i++)
    rota_channel_release(channels[i]);
}

static void an_idle_agent_keeps_its_scheduler_running(void **state) {
  (void)state;
  rota_scheduler *scheduler = new_scheduler_with_slots(1);
  rota_group *group = new_group(scheduler, &(rota_group_options){.max_queued = 1});
  rota_agent_options options = {.executor = rota_group_executor(group)};
  rota_event *ended = new_event();
  rota_channel *channel = number_channel(0);
  assert_ok(rota_scheduler_register_shutdown_event(scheduler, ended));
  rota_task *agent = start_agent(channel, expect_in_order, options);
  assert_ok(rota_scheduler_release(scheduler));
  assert_int_equal(rota_event_wait(ended, 20), ROTA_ETIMEDOUT);
  send_series(channel, 3);
  rota_channel_close(channel);
  assert_ok(rota_event_wait(ended, patience_ms()));
  assert_int_equal(tally.next, 3);
  assert_ok(end_task(agent));
  assert_int_equal(rota_agent_start(NULL, channel, expect_in_order, NULL, &options), ROTA_ECLOSED);
  rota_group_release(group);
  rota_event_release(ended);
  rota_channel_release(channel);
}

static void an_error_stops_the_agent_and_leaves_the_other_messages(void **state) {
  (void)state;
  rota_channel *channel = number_channel(0);
  rota_task *agent = NULL;
  send_series(channel, 5);
  tally = (struct tally){.fail_at = 2};
  assert_ok(rota_agent_start(&agent, channel, expect_in_order, &tally, NULL));
  assert_int_equal(end_task(agent), FAILURE);
  assert_closed(channel);
  assert_int_equal(receive_number(channel), 3);
  assert_int_equal(receive_number(channel), 4);
  rota_channel_release(channel);
}

static void a_deadline_stops_an_idle_agent(void **state) {
  (void)state;
  rota_token *token = make_token(NULL);
  rota_channel *channel = number_channel(1);
  rota_task *agent = start_agent(channel, expect_in_order, (rota_agent_options){.token = token});
  assert_ok(rota_token_cancel_after(token, 1));
  rota_token_release(token); /* the agent keeps it */
  assert_int_equal(end_task(agent), ROTA_ECANCELED);
  assert_closed(channel);
  rota_channel_release(channel);
}

static int run_until_canceled(void *message, void *arg) {
  CHECK(!rota_is_canceled());
  expect_in_order(message, arg);
  CHECK_EVENTUALLY(rota_is_canceled());
  return 0;
}

static void a_busy_agent_sees_its_cancellation_and_takes_no_more(void **state) {
  (void)state;
  rota_token *token = make_token(NULL);
  rota_channel *channel = number_channel(0);
  rota_task *agent = start_agent(channel, run_until_canceled, (rota_agent_options){.token = token});
  send_series(channel, 2);
  assert_true(latch_wait(&tally.handled, 1));
  rota_token_cancel(token);
  assert_int_equal(end_task(agent), ROTA_ECANCELED);
  assert_int_equal(receive_number(channel), 1);
  rota_token_release(token);
  rota_channel_release(channel);
}

static void a_racing_cancel_loses_no_message(void **state) {
  (void)state;
  for (size_t round = scaled(1000); round > 0; round--) {
    rota_token *token = make_token(NULL);
    rota_channel *channel = number_channel(2);
    rota_task *agent = start_agent(channel, expect_in_order, (rota_agent_options){.token = token});
    size_t sent = 0, left;
    assert_ok(rota_token_cancel_after(token, 0));
    while (rota_channel_send(channel, &sent, patience_ms(), NULL) == 0)
      sent++;
    assert_int_equal(end_task(agent), ROTA_ECANCELED);
    while (rota_channel_receive(channel, &left, 0, NULL) == 0)
      assert_int_equal(left, tally.next++);
    assert_int_equal(tally.next, sent);
    rota_token_release(token);
    rota_channel_release(channel);
  }
}

static atomic_size_t sum;

static int add_to_sum(void *message, void *arg) {
  (void)arg;
  sum += *(size_t *)message;
  return 0;
}

static void several_agents_share_a_channel(void **state) {
  (void)state;
  size_t count = scaled(10000);
  rota_task *agents[4];
  rota_channel *channel = number_channel(8);
  sum = 0;
  for (size_t i = 0; i < COUNT_OF(agents); i++)
    agents[i] = start_agent(channel, add_to_sum, (rota_agent_options){0});
  send_series(channel, count);
  rota_channel_release(channel);
  for (size_t i = 0; i < COUNT_OF(agents); i++)
    assert_ok(end_task(agents[i]));
  assert_int_equal(sum, count * (count - 1) / 2);
}

/* Its channel is never empty until something else closes it. */
static rota_channel *endless;

static int send_again(void *message, void *arg) {
  (void)arg;
  (void)rota_channel_send(endless, message, 0, NULL);
  return 0;
}

static void close_endless(void *arg) {
  (void)arg;
  rota_channel_close(endless);
}

static rota_task *start_endless(rota_executor *executor) {
  endless = number_channel(1);
  send_number(endless, 0);
  rota_task *agent = start_agent(endless, send_again, (rota_agent_options){.executor = executor});
  assert_ok(rota_executor_schedule(executor, close_endless, NULL, 0));
  return agent;
}

static void a_busy_agent_lets_other_work_have_its_slot_or_loop(void **state) {
  struct fixture *fixture = *state;
  assert_ok(end_task(start_endless(rota_scheduler_executor(fixture->scheduler))));
  rota_channel_release(endless);

  struct test_loop loop;
  loop_open(&loop, ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_task *agent = start_endless(loop.executor);
  loop_finish(&loop);
  assert_ok(end_task(agent));
  rota_channel_release(endless);
}

static int expect_same_depth(void *message, void *arg) {
  static void *first_depth;
  if (*(size_t *)message == 0)
    first_depth = __builtin_frame_address(0);
  CHECK(first_depth == __builtin_frame_address(0));
  spin_for_us(600); /* a whole slice */
  return expect_in_order(message, arg);
}

static void slices_do_not_nest_on_an_executor_that_runs_work_at_once(void **state) {
  (void)state;
  rota_executor *executor = immediate_executor(NULL);
  rota_channel *channel = number_channel(0);
  send_series(channel, 10);
  rota_channel_close(channel);
  assert_ok(end_task(
      start_agent(channel, expect_same_depth, (rota_agent_options){.executor = executor})));
  assert_int_equal(tally.next, 10);
  rota_executor_release(executor);
  rota_channel_release(channel);
}

static void a_refused_slice_ends_the_agent_and_keeps_the_message(void **state) {
  (void)state;
  static atomic_int refusal;
  rota_executor *executor = immediate_executor(&refusal);
  rota_channel *channel = number_channel(0);
  rota_task *agent =
      start_agent(channel, expect_in_order, (rota_agent_options){.executor = executor});
  rota_executor_release(executor);
  send_number(channel, 0);
  refusal = ROTA_EFULL;
  send_number(channel, 1);
  assert_int_equal(end_task(agent), ROTA_EFULL);
  assert_closed(channel);
  assert_int_equal(receive_number(channel), 1);
  rota_channel_release(channel);
}

static int pass_on_and_await_agent(rota_work *work, void *agent) {
  CHECK_OK(rota_work_hand_back(work, NULL));
  CHECK_OK(rota_task_wait(*(rota_task **)agent, patience_ms(), NULL));
  return 0;
}

static void a_canceled_agent_ends_while_its_executor_waits_in_submit(void **state) {
  (void)state;
  rota_task *agent = NULL;
  rota_executor *executor = NULL;
  assert_ok(rota_executor_create(
      &executor, &(rota_executor_options){.submit = pass_on_and_await_agent, .arg = &agent}));
  rota_token *token = make_token(NULL);
  rota_channel *channel = number_channel(1);
  agent = start_agent(channel, expect_in_order,
                      (rota_agent_options){.executor = executor, .token = token});
  rota_token_cancel(token);
  assert_int_equal(end_task(agent), ROTA_ECANCELED);
  rota_token_release(token);
  rota_executor_release(executor);
  rota_channel_release(channel);
}

static int run_after_another_deadline(rota_work *work, void *unused) {
  (void)unused;
  rota_token *token = NULL;
  CHECK_OK(rota_token_create(&token, NULL));
  CHECK_OK(rota_token_cancel_after(token, 1));
  CHECK_EVENTUALLY(rota_token_is_canceled(token));
  rota_token_release(token);
  return rota_work_run(work);
}

static void a_deadline_does_not_submit_an_agent_from_the_thread_of_the_timers(void **state) {
  (void)state;
  rota_executor *executor = NULL;
  assert_ok(rota_executor_create(&executor,
                                 &(rota_executor_options){.submit = run_after_another_deadline}));
  rota_token *token = make_token(NULL);
  rota_channel *channel = number_channel(1);
  rota_task *agent = start_agent(channel, expect_in_order,
                                 (rota_agent_options){.executor = executor, .token = token});
  assert_ok(rota_token_cancel_after(token, 1));
  assert_int_equal(end_task(agent), ROTA_ECANCELED);
  rota_token_release(token);
  rota_executor_release(executor);
  rota_channel_release(channel);
}

static int change_rounding(void *message, void *arg) {
  CHECK_EQUAL(fegetround(), FE_TONEAREST);
  CHECK_OK(fesetround(FE_UPWARD));
  return expect_in_order(message, arg);
}

static void each_message_starts_in_the_schedulers_floating_point_mode(void **state) {
  (void)state;
  rota_channel *channel = number_channel(0);
  send_series(channel, 10);
  rota_channel_close(channel);
  assert_ok(end_task(start_agent(channel, change_rounding, (rota_agent_options){0})));
  assert_int_equal(tally.next, 10);
  rota_channel_release(channel);
}

static void an_agent_that_is_canceled_before_its_start_handles_nothing(void **state) {
  (void)state;
  rota_token *token = make_token(NULL);
  rota_channel *channel = number_channel(1);
  send_number(channel, 0);
  rota_token_cancel(token);
  rota_task *agent = start_agent(channel, expect_in_order, (rota_agent_options){.token = token});
  rota_token_release(token);
  assert_int_equal(end_task(agent), ROTA_ECANCELED);
  assert_closed(channel);
  assert_int_equal(receive_number(channel), 0);
  rota_channel_release(channel);
}

static void a_failed_start_leaves_the_channel_open(void **state) {
  (void)state;
  rota_channel *channel = number_channel(1);
  assert_int_equal(rota_agent_start(NULL, NULL, add_to_sum, NULL, NULL), ROTA_EINVAL);
  assert_int_equal(rota_agent_start(NULL, channel, NULL, NULL, NULL), ROTA_EINVAL);
  assert_int_equal(
      rota_agent_start(NULL, channel, add_to_sum, NULL, &(rota_agent_options){.reserved[3] = 1}),
      ROTA_EINVAL);
  heap_refuse(true);
  CHECK_EQUAL(rota_agent_start(NULL, channel, add_to_sum, NULL, NULL), ROTA_ENOMEM);
  heap_refuse(false);
  send_number(channel, 1);
  rota_channel_release(channel);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_AT_EACH_SIZE(messages_are_handled_one_at_a_time_in_order),
      TEST_AT_EACH_SIZE(idle_agents_hold_no_thread),
      TEST(an_idle_agent_keeps_its_scheduler_running),
      TEST(an_error_stops_the_agent_and_leaves_the_other_messages),
      TEST_WITH_WORKERS(a_deadline_stops_an_idle_agent, 1),
      TEST(a_busy_agent_sees_its_cancellation_and_takes_no_more),
      TEST_AT_EACH_SIZE(a_racing_cancel_loses_no_message),
      TEST_AT_EACH_SIZE(several_agents_share_a_channel),
      TEST_WITH_WORKERS(a_busy_agent_lets_other_work_have_its_slot_or_loop, 1),
      TEST(slices_do_not_nest_on_an_executor_that_runs_work_at_once),
      TEST(a_refused_slice_ends_the_agent_and_keeps_the_message),
      TEST(a_canceled_agent_ends_while_its_executor_waits_in_submit),
      TEST(a_deadline_does_not_submit_an_agent_from_the_thread_of_the_timers),
      TEST_WITH_WORKERS(each_message_starts_in_the_schedulers_floating_point_mode, 1),
      TEST(an_agent_that_is_canceled_before_its_start_handles_nothing),
      TEST_WITH_WORKERS(a_failed_start_leaves_the_channel_open, 1),
  };
  return RUN_TESTS(tests, argc, argv);
}
