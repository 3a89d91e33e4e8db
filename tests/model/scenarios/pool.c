/* Sleep and wake, and the hand-over of slots. Unless a scenario allows idle time, each step must
 * follow from a wake-up, and none from the monitor's tick. */
#include "runtime/scheduler/scheduler.h"
#include "tests/model/scenarios/stage.h"

static struct latch arrived;
static rota_event *event;

static void submit_one(void *arg) {
  (void)arg;
  stage_schedule(item_use, item_make());
}

SCENARIO_ON_BOTH_KINDS(pool_job_wakes_a_worker_that_is_going_to_sleep, 500) {
  stage_open(1 + model_choose(2));
  for (unsigned round = 1; round <= 3; round++) {
    submit_one(NULL);
    model_await(&items_used, round);
  }
  stage_close();
}

SCENARIO_ON_BOTH_KINDS(pool_racing_submitters_are_all_served, 500) {
  stage_open(1 + model_choose(2));
  unsigned threads[] = {model_spawn(submit_one, NULL), model_spawn(submit_one, NULL)};
  submit_one(NULL);
  model_await(&items_used, 3);
  model_join(threads[0]);
  model_join(threads[1]);
  stage_close();
}

/* Holds its slot until another task has one too. */
static void meet(void *arg) {
  (void)arg;
  unsigned count = model_signal(&arrived);
  model_await(&arrived, count + count % 2);
}

SCENARIO_ON_BOTH_KINDS(pool_two_jobs_get_two_workers, 500) {
  stage_open(2);
  for (unsigned round = 1; round <= 2; round++) {
    stage_schedule(meet, NULL);
    stage_schedule(meet, NULL);
    model_await(&arrived, 2 * round);
  }
  stage_close();
}

static _Atomic unsigned children_run;

static int run_child(void *item) {
  atomic_fetch_add(&children_run, 1);
  return item_task(item);
}

/* Waits for each child with the slot in hand, so a thief must come. */
static void push_onto_an_empty_queue(void *arg) {
  (void)arg;
  for (unsigned round = 1; round <= 3; round++) {
    CHECK(rota_task_start(NULL, run_child, item_make(), NULL) == 0);
    model_await(&items_used, round);
    CHECK(atomic_load(&children_run) == round); /* and so it knows that the queue is empty */
  }
}

SCENARIO_ON_BOTH_KINDS(pool_first_local_job_wakes_a_thief_at_once, 500) {
  stage_open(2);
  stage_run(push_onto_an_empty_queue);
  stage_close();
}

static void push_onto_a_queue_being_robbed(void *arg) {
  (void)arg;
  for (unsigned round = 1; round <= 2; round++) {
    model_allow_idle(SECOND_LOOK_ALLOWANCE);
    for (unsigned i = 0; i < 2; i++)
      CHECK(rota_task_start(NULL, item_task, item_make(), NULL) == 0);
    model_await(&items_used, 2 * round);
  }
}

SCENARIO_ON_BOTH_KINDS(pool_later_local_job_is_found_by_the_second_look, 500) {
  stage_open(2);
  stage_run(push_onto_a_queue_being_robbed);
  stage_close();
}

/* This thread has a seat but no slot, so no holder is left when the thief goes to sleep. */
SCENARIO_ON_BOTH_KINDS(pool_later_job_of_a_guest_is_found_by_the_second_look, 500) {
  stage_open(1);
  CHECK(rota_scheduler_attach(scheduler) == 0);
  rota_scope scope;
  rota_scope_init(&scope, NULL);
  for (unsigned round = 1; round <= 2; round++) {
    model_allow_idle(SECOND_LOOK_ALLOWANCE);
    for (unsigned i = 0; i < 2; i++)
      rota_scope_spawn(&scope, item_task, item_make());
    model_await(&items_used, 2 * round);
  }
  CHECK(rota_scope_wait(&scope) == 0);
  CHECK(rota_current_detach() == 0);
  stage_close();
}

static void look_at_the_victims(void *arg) {
  struct pool *pool = arg;
  struct victims victims = seats_victims(&pool->seats);
  for (unsigned i = 0; i < victims.count; i++)
    CHECK(victim_at(victims, i)->pool == pool);
}

/* The count that the thief has read may be older than the seat. */
SCENARIO(pool_new_seat_in_an_old_place_is_seen_whole, 200) {
  static struct pool pool;
  struct seat *seats[3];
  list_init(&pool.seats.orphans);
  unsigned thief = model_spawn(look_at_the_victims, &pool);
  for (unsigned i = 0; i < 3; i++) {
    seats[i] = rota__seats_make(&pool.seats, &pool);
    seats[i]->is_worker = true;
    rota__seats_list(&pool.seats, seats[i], LISTED_FRESH);
    if (i > 0)
      rota__seats_withdraw(&pool.seats, seats[i - 1]);
  }
  model_join(thief);
  rota__seats_free(&pool.seats);
}

static void scan_often(void *arg) {
  (void)arg;
  for (unsigned scans = 1 + model_choose(4); scans > 0; scans--) {
    lock(&scheduler->pool.lock);
    (void)rota__seats_scan(&scheduler->pool.seats);
    rota__pool_dispatch_and_unlock(&scheduler->pool);
  }
}

static void push_under_scans(void *arg) {
  (void)arg;
  for (unsigned round = 0; round < 4; round++) {
    struct job job = lightweight_job(item_use, item_make());
    unsigned scanner = model_spawn(scan_often, NULL);
    CHECK(rota__group_submit(rota_scheduler_executor(scheduler), &job, ADMIT_NESTED) == 0);
    model_join(scanner);
    lock(&scheduler->pool.lock);
    CHECK(rota__here.slot->victim_index != NOT_A_VICTIM);
    rota__pool_dispatch_and_unlock(&scheduler->pool);
    CHECK(rota__deque_pop(&rota__here.slot->deque, &job));
    item_use(job.arg);
  }
}

SCENARIO_ON_BOTH_KINDS(pool_seat_with_a_job_is_not_aged_out_of_the_victims, 200) {
  stage_open(1);
  stage_run(push_under_scans);
  stage_close();
}

static void post_urgent(void *job) {
  struct urgent_job *urgent = job;
  urgent->job = lightweight_job(item_use, item_make());
  CHECK(rota__pool_hold(&scheduler->pool) == 0);
  rota__pool_post_urgent(&scheduler->pool, urgent);
}

static void await_urgent_job(void *job) {
  unsigned poster = model_spawn(post_urgent, job);
  model_await(&items_used, 1);
  model_join(poster);
}

SCENARIO_ON_BOTH_KINDS(pool_urgent_job_starts_though_every_slot_is_held, 150) {
  static struct urgent_job jobs[2];
  stage_open(1);
  stage_schedule(await_urgent_job, &jobs[0]);
  model_await(&items_used, 1);
  post_urgent(&jobs[1]);
  stage_close();
}

SCENARIO_ON_BOTH_KINDS(pool_job_is_served_while_its_worker_retires, 300) {
  stage_open_with((rota_policy){.max_concurrency = 1, .retire_after_ms = 1});
  for (unsigned round = 1; round <= 3; round++) {
    submit_one(NULL);
    model_await(&items_used, round);
    model_allow_idle(2 * MILLISECOND);
    model_sleep(MILLISECOND + model_choose(400) * MICROSECOND);
    model_allow_idle(0);
  }
  stage_close();
}

static unsigned slot_steps; /* plain: with one slot, its holders must be ordered */

static void wait_for_event(void *item) {
  slot_steps++;
  CHECK(rota_event_wait(event, ROTA_FOREVER) == 0);
  slot_steps++;
  item_use(item);
}

static void set_event(void *item) {
  slot_steps++;
  rota_event_set(event);
  slot_steps++;
  item_use(item);
}

SCENARIO_ON_BOTH_KINDS(slot_of_a_waiter_goes_to_the_next_task_and_comes_back, 400) {
  stage_open(1);
  CHECK(rota_event_create(&event) == 0);
  stage_schedule(wait_for_event, item_make());
  stage_schedule(wait_for_event, item_make());
  if (model_choose(2)) {
    stage_schedule(set_event, item_make());
  } else {
    submit_one(NULL);
    rota_event_set(event);
  }
  model_await(&items_used, 3);
  stage_close();
  rota_event_release(event);
}

static void yield_twice(void *item) {
  for (unsigned i = 0; i < 2; i++) {
    slot_steps++;
    rota_yield();
  }
  item_use(item);
}

SCENARIO_ON_BOTH_KINDS(slot_comes_back_after_a_yield, 200) {
  stage_open(1);
  stage_schedule(yield_twice, item_make());
  stage_schedule(yield_twice, item_make());
  model_await(&items_used, 2);
  stage_close();
}

static int unblock(void *context) {
  slot_steps++;
  CHECK(rota_context_unblock(context) == 0);
  return 0;
}

static void block_on_a_child(void *arg) {
  (void)arg;
  for (unsigned round = 1; round <= 2; round++) {
    CHECK(rota_task_start(NULL, unblock, rota_context_current(), NULL) == 0);
    CHECK(rota_context_block() == 0);
    CHECK(slot_steps == round);
  }
}

SCENARIO_ON_BOTH_KINDS(slot_handed_over_serves_the_blocked_tasks_queue, 400) {
  stage_open(1 + model_choose(2));
  stage_run(block_on_a_child);
  stage_close();
}

SCENARIO_ON_BOTH_KINDS(slot_of_a_serial_group_passes_from_task_to_task, 200) {
  stage_open(2);
  rota_group *group;
  rota_group_options options = {.max_concurrency = 1, .max_queued = 1};
  CHECK(rota_scheduler_create_group(scheduler, &group, &options) == 0);
  for (unsigned i = 0; i < 3; i++)
    CHECK(rota_executor_schedule(rota_group_executor(group), yield_twice, item_make(),
                                 ROTA_FOREVER) == 0);
  CHECK(rota_group_release(group) == 0);
  model_await(&items_used, 3);
  stage_close();
}

static void submit_with_patience(void *group) {
  for (unsigned i = 0; i < 3; i++)
    CHECK(rota_executor_schedule(rota_group_executor(group), item_use, item_make(), ROTA_FOREVER) ==
          0);
  CHECK(rota_group_release(group) >= 0);
}

static void hold_until_arrival(void *arg) {
  (void)arg;
  model_await(&arrived, 1);
}

/* Each may clear the events that the other is about to wait for. */
SCENARIO_ON_BOTH_KINDS(slot_frees_room_for_every_waiting_submitter, 150) {
  stage_open(1);
  rota_group *group;
  rota_group_options options = {.max_queued = 3};
  CHECK(rota_scheduler_create_group(scheduler, &group, &options) == 0);
  CHECK(rota_group_reference(group) == 2);
  stage_schedule(hold_until_arrival, NULL);
  model_allow_idle(3 * MILLISECOND); /* for waits that give the queue time to half empty */
  unsigned threads[] = {model_spawn(submit_with_patience, group),
                        model_spawn(submit_with_patience, group)};
  model_sleep(model_choose(1500) * MICROSECOND);
  model_signal(&arrived);
  model_join(threads[0]);
  model_join(threads[1]);
  stage_close();
}
