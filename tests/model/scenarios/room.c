/* A bounded queue's count with no scheduler. A free place reaches a submitter that waits for one,
 * whether in the list or on the room event, and the bound is never passed. */
#include "runtime/scheduler/room.h"
#include "tests/model/scenarios/stage.h"

enum { SUBMITTERS = 3 };

static struct group queue;
static struct room *room;
static struct latch admitted;
static unsigned submitters[SUBMITTERS];

/* The steps of rota_executor_schedule. */
static bool submit_until(uint64_t deadline) {
  uint64_t since = uv_hrtime();
  int error = rota__room_admit(room, false);
  if (!error)
    return true;
  do
    rota__room_await(room, since, deadline);
  while ((error = rota__room_admit(room, false)) && uv_hrtime() < deadline);
  rota__room_pass_on(room);
  return !error;
}

static void note_admission(void) {
  CHECK(atomic_load(&queue.queued) <= queue.max_queued);
  model_signal(&admitted);
}

static void submit(void *arg) {
  (void)arg;
  if (model_choose(4) || !submit_until(uv_hrtime() + model_choose(600) * MICROSECOND))
    CHECK(submit_until(NEVER));
  note_admission();
}

static void submit_by_event(void *arg) {
  (void)arg;
  while (rota__room_admit(room, false))
    CHECK(rota_event_wait(room->has_room, ROTA_FOREVER) == 0);
  note_admission();
}

/* Frees a place only when the last ones have been taken, so no later wake-up hides a lost one. */
static void serve_submitters(void (*submitter)(void *arg), uint64_t idle) {
  queue.max_queued = 1 + model_choose(3);
  store_relaxed(&queue.queued, queue.max_queued);
  CHECK(room = rota__room_make(&queue));
  for (unsigned i = 0; i < SUBMITTERS; i++)
    submitters[i] = model_spawn(submitter, NULL);
  if (model_choose(4) == 0)
    stage_let_others_sleep();
  model_allow_idle(idle);
  for (unsigned freed = 1; freed <= SUBMITTERS; freed++) {
    rota__room_count_out(room);
    if (queue.max_queued == 1 || freed > 1 || model_choose(2))
      model_await(&admitted, freed);
  }
  for (unsigned i = 0; i < SUBMITTERS; i++)
    model_join(submitters[i]);
  rota__room_free(room);
}

SCENARIO(room_that_comes_free_reaches_a_submitter, 1500) {
  serve_submitters(submit, SUBMITTERS * FEW_WAKEUPS);
}

SCENARIO(room_event_is_set_while_there_is_room, 800) {
  serve_submitters(submit_by_event, 0);
}
