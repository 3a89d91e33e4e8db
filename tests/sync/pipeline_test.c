/* Pipelines. Most tests run one instrumented pipeline, which checks order, overlap, the bound and
 * that each item is cleaned up once, in different shapes and places. */
#include "tests/executors/test_loop.h"
#include "tests/sync/common.h"

#include <stdlib.h>

enum { FAILURE = 42, MOST_STAGES = 5, MOST_ITEMS = 300 };

struct item {
  size_t number, stages_passed;
  void *owned; /* for the leak checker */
};

struct trial {
  rota_pipeline pipeline;
  rota_stage stages[MOST_STAGES];
  size_t length;
  int at_end;                          /* what the source then returns */
  int (*at_item)(struct trial *trial); /* called for one item at one stage; may be NULL */
  size_t chosen_item, chosen_stage;
  const uv_thread_t *thread; /* the only one that may call back; may be NULL */

  /* Plain, so that ThreadSanitizer checks the ordering of serial stages. */
  size_t made, next_at[MOST_STAGES];
  atomic_size_t started, cleaned, finished;
  struct meter calls;
};

static void check_thread(const struct trial *trial) {
  uv_thread_t self = uv_thread_self();
  CHECK(!trial->thread || uv_thread_equal(trial->thread, &self));
}

static int make_item(void *data, void *arg) {
  struct trial *trial = arg;
  check_thread(trial);
  CHECK_EQUAL((uintptr_t)data % _Alignof(max_align_t), 0);
  CHECK(trial->made - trial->cleaned < trial->pipeline.max_items);
  if (trial->made == trial->length)
    return trial->at_end;
  *(struct item *)data = (struct item){.number = trial->made++, .owned = malloc(1)};
  return 0;
}

static int pass_stage(void *data, void *arg) {
  struct trial *trial = arg;
  struct item *item = data;
  size_t stage = item->stages_passed++;
  check_thread(trial);
  meter_enter(&trial->calls);
  if ((item->number * 7 + stage) % 23 == 0)
    rota_yield(); /* lets later items overtake it */
  meter_leave(&trial->calls);
  trial->started += stage == 0;
  if (!trial->stages[stage].parallel)
    CHECK_EQUAL(item->number, trial->next_at[stage]++);
  if (trial->at_item && item->number == trial->chosen_item && stage == trial->chosen_stage)
    return trial->at_item(trial);
  return 0;
}

static void free_item(void *data, void *arg) {
  struct trial *trial = arg;
  struct item *item = data;
  check_thread(trial);
  CHECK(item->owned != NULL);
  free(item->owned);
  item->owned = NULL;
  trial->finished += item->stages_passed == trial->pipeline.stage_count;
  trial->cleaned++;
}

/* `shape` has a letter for each stage: p for parallel, s for serial. */
static void prepare(struct trial *trial, const char *shape, size_t length, size_t max_items) {
  *trial = (struct trial){.length = length,
                          .at_end = ROTA_ECLOSED,
                          .pipeline = {.item_size = sizeof(struct item),
                                       .source = make_item,
                                       .stages = trial->stages,
                                       .cleanup = free_item,
                                       .arg = trial,
                                       .max_items = max_items}};
  for (; *shape; shape++)
    trial->stages[trial->pipeline.stage_count++] = (rota_stage){pass_stage, *shape == 'p'};
}

static void prepare_at_random(struct trial *trial, struct rng *rng, size_t length) {
  char shape[MOST_STAGES + 1] = "";
  for (size_t i = 1 + rng_below(rng, MOST_STAGES); i > 0; i--)
    shape[i - 1] = "sp"[rng_below(rng, 2)];
  prepare(trial, shape, length, 1 + rng_below(rng, 12));
  trial->chosen_item = rng_below(rng, MOST_ITEMS);
  trial->chosen_stage = rng_below(rng, trial->pipeline.stage_count);
}

/* Any thread. */
static int run_trial(void *arg) {
  struct trial *trial = arg;
  int result = rota_pipeline_run(&trial->pipeline);
  CHECK_EQUAL(trial->cleaned, trial->made);
  if (result == 0)
    CHECK_EQUAL(trial->finished, trial->length);
  return result;
}

static struct trial trial;

static void any_shape_keeps_order_and_its_bound(void **state) {
  (void)state;
  struct rng rng = rng_for(0);
  for (size_t round = 0; round < 14 + scaled(100); round++) {
    prepare_at_random(&trial, &rng, round < 14 ? round : rng_below(&rng, MOST_ITEMS));
    assert_ok(round % 2 ? run_trial(&trial) : end_task(begin_task(run_trial, &trial)));
  }
}

static int fail_here(struct trial *failing) {
  (void)failing;
  return FAILURE;
}

static int cancel_here(struct trial *canceled) {
  CHECK(!rota_is_canceled());
  rota_token_cancel(canceled->pipeline.token);
  CHECK(rota_is_canceled());
  return 0;
}

static void an_error_or_a_cancel_stops_an_endless_input_and_leaks_no_item(void **state) {
  (void)state;
  struct rng rng = rng_for(0);
  for (size_t round = scaled(100); round > 0; round--) {
    prepare_at_random(&trial, &rng, SIZE_MAX);
    trial.pipeline.token = make_token(NULL);
    trial.at_item = round % 2 ? fail_here : cancel_here;
    assert_int_equal(run_trial(&trial), round % 2 ? FAILURE : ROTA_ECANCELED);
    assert_true(trial.made <= trial.chosen_item + trial.pipeline.max_items);
    rota_token_release(trial.pipeline.token);
  }
}

static void items_made_before_an_error_of_the_source_are_finished(void **state) {
  (void)state;
  prepare(&trial, "pps", 100, 8);
  trial.at_end = FAILURE;
  assert_int_equal(run_trial(&trial), FAILURE);
  assert_int_equal(trial.finished, 100);
}

static int run_in_canceled_task(void *token) {
  rota_token_cancel(token);
  prepare(&trial, "ps", 10, 4);
  CHECK_EQUAL(run_trial(&trial), ROTA_ECANCELED);
  CHECK_EQUAL(trial.made, 0);
  CHECK_OK(rota_token_create(&trial.pipeline.token, NULL));
  int result = run_trial(&trial);
  rota_token_release(trial.pipeline.token);
  return result;
}

static void it_inherits_cancellation_unless_it_has_a_token(void **state) {
  (void)state;
  rota_token *token = make_token(NULL);
  rota_task *task = NULL;
  assert_ok(
      rota_task_start(&task, run_in_canceled_task, token, &(rota_task_options){.token = token}));
  assert_ok(end_task(task));
  rota_token_release(token);
}

static struct latch arrivals;

static int meet_the_others(void *data, void *arg) {
  (void)data;
  latch_arrive(&arrivals);
  return latch_wait(&arrivals, ((struct trial *)arg)->length) ? 0 : FAILURE;
}

static void a_parallel_stage_uses_every_slot(void **state) {
  struct fixture *fixture = *state;
  arrivals = (struct latch){0};
  prepare(&trial, "p", fixture->workers, fixture->workers);
  trial.stages[0].fn = meet_the_others;
  assert_ok(rota_pipeline_run(&trial.pipeline));
}

static rota_event *first_may_go;

static int hold_first_item(struct trial *held) {
  (void)held;
  return rota_event_wait(first_may_go, patience_ms());
}

static void items_that_wait_for_their_turn_hold_no_thread(void **state) {
  struct fixture *fixture = *state;
  first_may_go = new_event();
  prepare(&trial, "ps", 1000, 200);
  trial.at_item = hold_first_item;
  rota_task *task = begin_task(run_trial, &trial);
  eventually(trial.started == 200);
  eventually(stats_of(fixture->scheduler).running == 0);
  eventually(stats_of(fixture->scheduler).blocked <= 2); /* the first item and the caller */
  assert_int_equal(trial.cleaned, 0);
  rota_event_set(first_may_go);
  assert_ok(end_task(task));
  rota_event_release(first_may_go);
}

static int receive_item(void *item, void *channels) {
  return rota_channel_receive(((rota_channel **)channels)[0], item, HOUR_MS, NULL);
}

static int square(void *item, void *arg) {
  (void)arg;
  *(size_t *)item *= *(size_t *)item;
  return 0;
}

static int send_item(void *item, void *channels) {
  return rota_channel_send(((rota_channel **)channels)[1], item, HOUR_MS, NULL);
}

static int square_between_channels(void *channels) {
  static const rota_stage stages[] = {{square, true}, {send_item, false}};
  return rota_pipeline_run(&(rota_pipeline){.item_size = sizeof(size_t),
                                            .source = receive_item,
                                            .stages = stages,
                                            .stage_count = COUNT_OF(stages),
                                            .arg = channels});
}

static void output_does_not_wait_for_more_input(void **state) {
  (void)state;
  static rota_channel *channels[2];
  for (size_t i = 0; i < 2; i++)
    channels[i] = number_channel(1);
  rota_task *task = begin_task(square_between_channels, channels);
  for (size_t i = 0; i < 100; i++) {
    send_number(channels[0], i);
    assert_int_equal(receive_number(channels[1]), i * i);
  }
  rota_channel_close(channels[0]);
  assert_ok(end_task(task));
  for (size_t i = 0; i < 2; i++)
    rota_channel_release(channels[i]);
}

static int run_inner_pipeline(struct trial *outer) {
  struct trial inner;
  prepare(&inner, "ps", 100, 8);
  inner.pipeline.executor = outer->pipeline.executor;
  return run_trial(&inner);
}

static void it_nests_within_the_limit_of_a_group(void **state) {
  struct fixture *fixture = *state;
  for (unsigned limit = 0; limit <= 2; limit++) {
    rota_group *group = new_group(fixture->scheduler,
                                  &(rota_group_options){.max_concurrency = limit, .max_queued = 1});
    prepare(&trial, "pps", 200, 8);
    trial.pipeline.executor = rota_group_executor(group);
    trial.at_item = run_inner_pipeline;
    trial.chosen_item = 50;
    assert_ok(end_task(begin_task(run_trial, &trial)));
    assert_true(limit == 0 || trial.calls.peak <= limit);
    rota_group_release(group);
  }
}

enum { LIMIT = 3 };

struct occupants {
  rota_executor *executor;
  atomic_size_t inside;
  rota_event *all_inside;
};

static int run_pipeline_with_no_place_free(void *arg) {
  struct occupants *occupants = arg;
  if (++occupants->inside == LIMIT)
    rota_event_set(occupants->all_inside);
  CHECK_OK(rota_event_wait(occupants->all_inside, patience_ms()));
  struct trial own;
  prepare(&own, "ps", 100, 8);
  own.pipeline.executor = occupants->executor;
  return run_trial(&own);
}

static void tasks_that_fill_their_group_run_its_pipelines_themselves(void **state) {
  struct fixture *fixture = *state;
  rota_group *group =
      new_group(fixture->scheduler, &(rota_group_options){.max_concurrency = LIMIT});
  static struct occupants occupants;
  occupants = (struct occupants){rota_group_executor(group), 0, new_event()};
  rota_task *tasks[LIMIT];
  for (size_t i = 0; i < LIMIT; i++)
    assert_ok(rota_task_start(&tasks[i], run_pipeline_with_no_place_free, &occupants,
                              &(rota_task_options){.executor = occupants.executor}));
  for (size_t i = 0; i < LIMIT; i++)
    assert_ok(end_task(tasks[i]));
  rota_event_release(occupants.all_inside);
  rota_group_release(group);
}

static int pass_without_yielding(void *data, void *arg) {
  (void)data;
  (void)arg;
  latch_arrive(&arrivals);
  return 0;
}

static void an_endless_pipeline_lets_other_tasks_have_its_slot(void **state) {
  (void)state;
  for (size_t max_items = 1; max_items <= 2; max_items++) {
    arrivals = (struct latch){0};
    prepare(&trial, "p", SIZE_MAX, max_items);
    trial.stages[0].fn = pass_without_yielding;
    trial.pipeline.token = make_token(NULL);
    rota_task *endless = begin_task(run_trial, &trial);
    assert_true(latch_wait(&arrivals, 1));
    assert_ok(end_task(begin_task(cancel_token, trial.pipeline.token)));
    assert_int_equal(end_task(endless), ROTA_ECANCELED);
    rota_token_release(trial.pipeline.token);
  }
}

static int outlast_a_turn(void *data, void *arg) {
  (void)arg;
  ((struct item *)data)->stages_passed++;
  spin_for_us(600);
  return 0;
}

static void run_slow_trial(void *unused) {
  (void)unused;
  prepare(&trial, "p", 10, 4);
  trial.stages[0].fn = outlast_a_turn;
  CHECK_OK(run_trial(&trial));
}

static void it_needs_no_thread_but_the_callers(void **state) {
  (void)state;
  rota_scheduler *scheduler = new_scheduler(&(rota_policy){.max_threads = 1});
  run_as_task(scheduler, run_slow_trial, NULL);
  finish_scheduler(scheduler);
}

static void it_runs_on_a_loop_or_a_users_executor(void **state) {
  (void)state;
  static atomic_int refusal;
  uv_thread_t self = uv_thread_self();
  struct test_loop loop;
  loop_open(&loop, ROTA_KEEP_ALIVE_UNTIL_CLOSED);
  rota_executor *executors[] = {loop.executor, immediate_executor(&refusal)};
  for (size_t i = 0; i < COUNT_OF(executors); i++) {
    prepare(&trial, "ps", scaled(50000), ROTA_MAX_PIPELINE_ITEMS);
    trial.pipeline.executor = executors[i];
    trial.thread = &self;
    assert_ok(run_trial(&trial));
  }
  refusal = ROTA_EFULL;
  assert_int_equal(run_trial(&trial), ROTA_EFULL);
  rota_executor_release(executors[1]);
  loop_finish(&loop);
}

#define assert_invalid_with(change)                                                                \
  (prepare(&trial, "ps", 1, 1), (change), assert_int_equal(run_trial(&trial), ROTA_EINVAL))

static void bad_arguments_and_lack_of_memory_are_refused(void **state) {
  (void)state;
  rota_pipeline *pipeline = &trial.pipeline;
  assert_int_equal(rota_pipeline_run(NULL), ROTA_EINVAL);
  assert_invalid_with(pipeline->item_size = 0);
  assert_invalid_with(pipeline->item_size = (size_t)ROTA_MAX_PIPELINE_ITEM_SIZE + 1);
  assert_invalid_with(pipeline->source = NULL);
  assert_invalid_with(pipeline->stages = NULL);
  assert_invalid_with(pipeline->stage_count = 0);
  assert_invalid_with(pipeline->stage_count = ROTA_MAX_PIPELINE_STAGES + 1);
  assert_invalid_with(pipeline->max_items = ROTA_MAX_PIPELINE_ITEMS + 1);
  assert_invalid_with(pipeline->reserved[3] = 1);
  assert_invalid_with(trial.stages[1].fn = NULL);
  prepare(&trial, "ps", 1, 1);
  heap_refuse(true);
  CHECK_EQUAL(run_trial(&trial), ROTA_ENOMEM);
  heap_refuse(false);
  assert_int_equal(trial.made, 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_AT_EACH_SIZE(any_shape_keeps_order_and_its_bound),
      TEST_AT_EACH_SIZE(an_error_or_a_cancel_stops_an_endless_input_and_leaks_no_item),
      TEST_AT_EACH_SIZE(items_made_before_an_error_of_the_source_are_finished),
      TEST(it_inherits_cancellation_unless_it_has_a_token),
      TEST_AT_EACH_SIZE(a_parallel_stage_uses_every_slot),
      TEST_AT_EACH_SIZE(items_that_wait_for_their_turn_hold_no_thread),
      TEST_AT_EACH_SIZE(output_does_not_wait_for_more_input),
      TEST_AT_EACH_SIZE(it_nests_within_the_limit_of_a_group),
      TEST_AT_EACH_SIZE(tasks_that_fill_their_group_run_its_pipelines_themselves),
      TEST_WITH_WORKERS(an_endless_pipeline_lets_other_tasks_have_its_slot, 1),
      TEST(it_needs_no_thread_but_the_callers),
      TEST(it_runs_on_a_loop_or_a_users_executor),
      TEST_WITH_WORKERS(bad_arguments_and_lack_of_memory_are_refused, 1),
  };
  return RUN_TESTS(tests, argc, argv);
}
