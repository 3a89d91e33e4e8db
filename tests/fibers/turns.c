/* The ways in which a task can wait, and how the main thread ends each. */
#include "tests/fibers/turns.h"

#include "tests/fibers/stage.h"

static struct props {
  void (*act)(enum turn);
  const struct way *way;
  rota_token *tokens[2], *never_canceled;
  struct gate second_has_run, is_released;
  rota_event *released, *first_has_ended;
  rota_context *first;
  rota_mutex mutex;
  rota_channel *empty, *full;
  rota_promise *promise;
  rota_task *promised;
} props;

static void wait_for_release(void) {
  CHECK_OK(rota_event_wait(props.released, ROTA_FOREVER));
}

static void time_out(void) {
  while (!gate_is_open(&props.is_released))
    CHECK_EQUAL(rota_event_wait(scene.event, 1), ROTA_ETIMEDOUT);
}

static void nap(void) {
  while (!gate_is_open(&props.is_released))
    rota_sleep(1);
}

static void yield(void) {
  while (!gate_is_open(&props.is_released))
    rota_yield();
}

static void block(void) {
  CHECK_OK(rota_context_block());
}

static void unblock(void) {
  unblock_context(props.first);
}

static void lock_mutex(void) {
  CHECK_OK(rota_mutex_lock(&props.mutex));
  CHECK_OK(rota_mutex_unlock(&props.mutex));
}

static void receive(void) {
  CHECK_EQUAL(rota_channel_receive(props.empty, &(char){0}, patience_ms(), NULL), ROTA_ECLOSED);
}

static void send_message(void) {
  CHECK_EQUAL(rota_channel_send(props.full, "", patience_ms(), NULL), ROTA_ECLOSED);
}

static void wait_for_task(void) {
  CHECK_OK(rota_task_wait(props.promised, ROTA_FOREVER, NULL));
}

static int hold_range(size_t begin UNUSED, size_t end UNUSED, void *unused UNUSED) {
  gate_wait(&props.is_released);
  return 0;
}

static void join_an_algorithm(void) {
  rota_parallel_options options = {.executor = rota_scheduler_executor(scene.other),
                                   .token = props.never_canceled};
  CHECK_OK(rota_parallel_for(0, 1, hold_range, NULL, &options));
}

static const struct way {
  const char *name;
  void (*wait)(void);
  void (*release)(void); /* if release_all() is not enough */
} ways[] = {
    {"event", wait_for_release, NULL},
    {"timeout", time_out, NULL},
    {"sleep", nap, NULL},
    {"yield", yield, NULL},
    {"permit", block, unblock},
    {"mutex", lock_mutex, NULL},
    {"receive", receive, NULL},
    {"send", send_message, NULL},
    {"task", wait_for_task, NULL},
    {"join", join_an_algorithm, NULL},
};

static void set_up(void) {
  props.released = new_event();
  props.first_has_ended = new_event();
  assert_int_equal(rota_token_create(&props.tokens[FIRST], NULL), 0);
  assert_int_equal(rota_token_create(&props.tokens[SECOND], NULL), 0);
  assert_int_equal(rota_token_create(&props.never_canceled, NULL), 0);
  assert_int_equal(rota_channel_create(&props.empty, 1, 1), 0);
  assert_int_equal(rota_channel_create(&props.full, 1, 1), 0);
  assert_int_equal(rota_channel_send(props.full, "", 0, NULL), 0);
  assert_int_equal(rota_promise_create(&props.promise, &props.promised), 0);
  assert_int_equal(rota_mutex_lock(&props.mutex), 0);
}

static void release_all(void) {
  gate_open(&props.is_released);
  rota_event_set(props.released);
  CHECK_OK(rota_mutex_unlock(&props.mutex));
  rota_channel_close(props.empty);
  rota_channel_close(props.full);
  rota_promise_release(props.promise);
}

static void clear_up(void) {
  rota_event_release(props.released);
  rota_event_release(props.first_has_ended);
  rota_token_release(props.tokens[FIRST]);
  rota_token_release(props.tokens[SECOND]);
  rota_token_release(props.never_canceled);
  rota_channel_release(props.empty);
  rota_channel_release(props.full);
  rota_task_release(props.promised);
}

void let_other_run(enum turn own) {
  if (own == FIRST) {
    props.first = rota_context_current();
    props.way->wait();
  } else {
    gate_open(&props.second_has_run);
    await_event(props.first_has_ended);
  }
}

rota_token *token_of(enum turn turn) {
  return props.tokens[turn];
}

static int act_as(void *turn) {
  props.act((enum turn)as_number(turn));
  return 0;
}

static rota_task *start(enum turn turn) {
  rota_task *task = NULL;
  rota_task_options options = {.executor = rota_scheduler_executor(scene.scheduler),
                               .token = props.tokens[turn]};
  CHECK_OK(rota_task_start(&task, act_as, as_arg(turn), &options));
  return task;
}

static void await_end(rota_task *task) {
  CHECK_OK(rota_task_wait(task, patience_ms(), NULL));
  rota_task_release(task);
}

void take_turns(void (*act)(enum turn)) {
  scene.other = new_scheduler(NULL);
  for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
    props = (struct props){.act = act, .way = way};
    set_up();
    rota_task *first = start(FIRST), *second = start(SECOND);
    gate_wait(&props.second_has_run);
    release_all();
    if (way->release)
      way->release();
    await_end(first);
    rota_event_set(props.first_has_ended);
    await_end(second);
    clear_up();
    if (take_failed_checks() > 0)
      fail_msg("the first task's way to wait: %s", way->name);
  }
}
