/* A task that waits on a fiber, and its thread, against wakers, timeouts, dispatch and the end of
 * the scheduler. */
#include "runtime/pool/resident.h"
#include "runtime/context/wait_list.h"
#include "runtime/pool/slots.h"
#include "tests/model/scenarios/stage.h"

static void open_fibers(rota_policy policy) {
  stage_kind = ROTA_FIBERS;
  stage_open_with(policy);
}

/* The least that a wait can be, so that runs are spent on the hand-over. */
static struct gate {
  struct wait_list list;
  struct item *item; /* under the list's lock; NULL until it opens */
  struct latch listeners;
  bool has_timeouts, secures_slot;
  unsigned opener;
} gates[3];

static bool is_shut(struct wait_node *node) {
  struct gate *gate = node->object;
  model_signal(&gate->listeners);
  return !gate->item;
}

static int wait_at(struct gate *gate, uint64_t deadline) {
  struct waiter waiter;
  struct wait_node node = {&gate->list, is_shut, gate, .outcome = 0};
  const struct thread *thread = this_thread();
  waiter_init(&waiter, deadline);
  int outcome = rota__wait_on(&waiter, &node, 1, (struct wait_reason){"gate", gate});
  CHECK(this_thread() == thread && rota__here.strand == waiter.strand);
  CHECK(state_holds_slot(seat_state(rota__here.slot)));
  CHECK(outcome == 0 || uv_hrtime() >= deadline);
  return outcome;
}

static void pass(void *arg) {
  struct gate *gate = arg;
  if (!gate->has_timeouts || wait_at(gate, uv_hrtime() + model_choose(900) * MICROSECOND) != 0)
    CHECK(wait_at(gate, NEVER) == 0);
  item_use(gate->item);
}

static void open_gate(void *arg) {
  struct gate *gate = arg;
  struct waiter *claimed;
  wait_list_lock(&gate->list);
  gate->item = item_make();
  (void)rota__wait_list_claim_all(&gate->list, &claimed);
  if (claimed && gate->secures_slot)
    (void)rota__waiter_secure_slot(claimed);
  wait_list_unlock(&gate->list);
  rota__waiter_wake(claimed);
}

static bool no_slot_is_held(void) {
  return load_relaxed(&scheduler_pool(scheduler)->shown.held) == 0;
}

/* As the task parks, on its thread's way to rest, or once that rests. */
static void open_gate_at_some_point(void *arg) {
  struct gate *gate = arg;
  model_await(&gate->listeners, 1);
  for (unsigned yields = model_choose(3) ? model_choose(60) : 0; yields > 0 && !no_slot_is_held();
       yields--)
    model_yield();
  if (gate->has_timeouts)
    stage_dawdle();
  open_gate(gate);
}

static void start_waiters(unsigned count, bool has_timeouts, bool secures_slot) {
  for (struct gate *gate = gates; gate < gates + count; gate++) {
    gate->has_timeouts = has_timeouts;
    gate->secures_slot = secures_slot && model_choose(4);
    gate->opener = model_spawn(open_gate_at_some_point, gate);
    stage_schedule(pass, gate);
  }
}

static void finish(unsigned waiters, unsigned items) {
  model_await(&items_used, items);
  for (unsigned i = 0; i < waiters; i++)
    model_join(gates[i].opener);
  stage_close();
}

SCENARIO(resident_is_woken_as_it_parks_or_as_its_thread_goes_to_rest, 400) {
  open_fibers((rota_policy){.max_concurrency = 1});
  start_waiters(1, false, false);
  finish(1, 1);
}

SCENARIO(resident_threads_are_woken_once_by_several_wakers, 300) {
  open_fibers((rota_policy){.max_concurrency = 1 + model_choose(2)});
  start_waiters(3, false, model_choose(2));
  finish(3, 3);
}

SCENARIO(resident_thread_goes_to_its_waker_or_to_dispatch, 400) {
  open_fibers((rota_policy){.max_concurrency = 1, .max_threads = 1 + model_choose(2)});
  start_waiters(1, false, model_choose(2));
  model_await(&gates[0].listeners, 1);
  while (!no_slot_is_held())
    model_yield();
  stage_schedule(item_use, item_make());
  finish(1, 2);
}

SCENARIO(resident_timeout_racing_a_waker_has_one_outcome, 400) {
  open_fibers((rota_policy){.max_concurrency = 1});
  start_waiters(2, true, false);
  finish(2, 2);
}

SCENARIO(resident_timeout_racing_a_secured_slot_has_one_outcome, 400) {
  open_fibers((rota_policy){.max_concurrency = 1});
  start_waiters(2, true, true);
  finish(2, 2);
}

static void time_out(void *item) {
  CHECK(wait_at(&gates[2], uv_hrtime() + model_choose(900) * MICROSECOND) == ROTA_ETIMEDOUT);
  item_use(item);
}

SCENARIO(resident_timeout_wakes_its_own_thread, 200) {
  open_fibers((rota_policy){.max_concurrency = 1});
  model_allow_idle(MILLISECOND);
  stage_schedule(time_out, item_make());
  start_waiters(1, false, true);
  finish(1, 2);
}

SCENARIO(resident_is_woken_by_another_of_its_thread, 200) {
  open_fibers((rota_policy){.max_concurrency = 1});
  gates[1].has_timeouts = model_choose(2);
  gates[1].secures_slot = model_choose(2);
  stage_schedule(pass, &gates[1]);
  start_waiters(1, false, false);
  stage_schedule(open_gate, &gates[1]);
  finish(1, 2);
}

/* The waker has no reference, so the scheduler may end, and be freed, before it returns. */
SCENARIO(resident_keeps_its_scheduler_and_its_thread_until_it_ends, 400) {
  rota_event *ended;
  open_fibers((rota_policy){.max_concurrency = 1 + model_choose(2), .retire_after_ms = 1});
  CHECK(rota_event_create(&ended) == 0);
  CHECK(rota_scheduler_register_shutdown_event(scheduler, ended) == 0);
  model_allow_idle(SHUTDOWN_ALLOWANCE);
  gates[0].secures_slot = model_choose(2);
  stage_schedule(pass, &gates[0]);
  CHECK(rota_scheduler_release(scheduler) >= 0);
  model_await(&gates[0].listeners, 1);
  model_sleep(model_choose(3) * MILLISECOND);
  unsigned opener = model_spawn(open_gate, &gates[0]);
  CHECK(rota_event_wait(ended, ROTA_FOREVER) == 0);
  CHECK(items_used.count == 1);
  model_join(opener);
  stage_shut_down();
  rota_event_release(ended);
}

/* The monitor's own last tick would seldom come within these few steps. */
static void set_watch(void *is_on) {
  struct pool *pool = scheduler_pool(scheduler);
  lock(&pool->lock);
  rota__slots_watch(pool, is_on);
  rota__pool_dispatch_and_unlock(pool);
}

static void move_in_as_the_watch_ends(void *arg) {
  struct pool *pool = scheduler_pool(scheduler);
  set_watch(pool);
  unsigned ender = model_spawn(set_watch, arg);
  rota__fiber_yield(own_carrier(), 0);
  model_join(ender);
  lock(&pool->lock);
  CHECK(pool_is_watched(pool));
  rota__pool_dispatch_and_unlock(pool);
}

SCENARIO(resident_of_a_running_thread_is_watched, 400) {
  open_fibers((rota_policy){.max_concurrency = 1});
  stage_run(move_in_as_the_watch_ends);
  stage_close();
}

/* A worker that has been refused a fiber is not told when another gives one back. */
SCENARIO(resident_at_max_fibers_loses_no_task, 100) {
  open_fibers((rota_policy){.max_concurrency = 2, .max_fibers = 1 + model_choose(2)});
  model_allow_idle(3 * SECOND_LOOK_ALLOWANCE);
  start_waiters(3, model_choose(2), model_choose(2));
  finish(3, 3);
}

static void pass_and_yield(void *gate) {
  rota_yield();
  pass(gate);
  rota_yield();
}

SCENARIO(resident_threads_share_one_slot, 150) {
  open_fibers((rota_policy){.max_concurrency = 2});
  for (unsigned i = 0; i < 3; i++)
    stage_schedule(pass_and_yield, &gates[i]);
  model_await(&gates[2].listeners, 1);
  CHECK(rota_scheduler_set_concurrency(scheduler, 1, 1) == 0);
  for (unsigned i = 0; i < 3; i++)
    gates[i].opener = model_spawn(open_gate, &gates[i]);
  finish(3, 3);
}

static rota_mutex mutex;
static unsigned visits; /* under it */

static void visit_twice(void *item) {
  for (unsigned i = 0; i < 2; i++) {
    if (model_choose(3) || rota_mutex_lock_for(&mutex, 1) != 0)
      CHECK(rota_mutex_lock(&mutex) == 0);
    visits++;
    if (model_choose(2))
      rota_yield();
    CHECK(rota_mutex_unlock(&mutex) == 0);
  }
  item_use(item);
}

/* A fiber that was woken in vain tries again by itself, a millisecond later. */
SCENARIO(resident_mutex_waiters_on_two_threads_are_all_served, 150) {
  open_fibers((rota_policy){.max_concurrency = 2});
  model_allow_idle(4 * OVERTAKEN_AFTER);
  for (unsigned i = 0; i < 4; i++)
    stage_schedule(visit_twice, item_make());
  visit_twice(item_make());
  model_await(&items_used, 5);
  stage_close();
  CHECK(visits == 10);
}

static rota_scheduler *neighbor;
static struct latch neighbors_served;

static void visit(void *served) {
  CHECK(rota_mutex_lock(&mutex) == 0);
  CHECK(rota_mutex_unlock(&mutex) == 0);
  if (served)
    model_signal(served);
}

static void unlock_and_keep_the_thread(void *arg) {
  (void)arg;
  CHECK(rota_mutex_lock(&mutex) == 0);
  stage_schedule(visit, NULL);
  for (unsigned i = 0; i < 2; i++)
    CHECK(rota_scheduler_schedule(neighbor, visit, &neighbors_served) == 0);
  for (unsigned wakeups_in_vain = model_choose(3);; wakeups_in_vain--) {
    rota_yield();
    rota__os_doze(model_choose(600) * MICROSECOND);
    CHECK(rota_mutex_unlock(&mutex) == 0);
    if (wakeups_in_vain == 0)
      break;
    CHECK(rota_mutex_lock(&mutex) == 0);
  }
  model_await(&neighbors_served, 2);
}

/* The holder's sibling is woken but cannot run, and the other thread's waiters may not be woken. */
SCENARIO(resident_mutex_that_is_left_to_a_sibling_strands_no_other_thread, 150) {
  open_fibers((rota_policy){.max_concurrency = 1});
  CHECK(rota_scheduler_create(&neighbor,
                              &(rota_policy){.kind = ROTA_FIBERS, .max_concurrency = 1}) == 0);
  model_allow_idle(4 * OVERTAKEN_AFTER);
  stage_run(unlock_and_keep_the_thread);
  CHECK(rota_scheduler_release(neighbor) >= 0);
  stage_close();
}

static rota_channel *channel;

static void send_two(void *arg) {
  (void)arg;
  for (unsigned i = 0; i < 2; i++)
    CHECK(rota_channel_send(channel, &(struct item *){item_make()}, ROTA_FOREVER, NULL) == 0);
}

static void receive_two(void *arg) {
  (void)arg;
  for (unsigned i = 0; i < 2; i++) {
    struct item *item;
    CHECK(rota_channel_receive(channel, &item, ROTA_FOREVER, NULL) == 0);
    item_use(item);
  }
}

SCENARIO(resident_senders_and_receivers_are_all_served, 150) {
  open_fibers((rota_policy){.max_concurrency = 2});
  CHECK(rota_channel_create(&channel, sizeof(struct item *), 1) == 0);
  model_allow_idle(2 * OVERTAKEN_AFTER);
  for (unsigned i = 0; i < 5; i++)
    stage_schedule(i < 3 ? receive_two : send_two, NULL);
  send_two(NULL);
  model_await(&items_used, 6);
  stage_close();
  rota_channel_release(channel);
}
