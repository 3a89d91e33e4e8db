/* Two producers and a consumer. Each producer's jobs come out once and in order, across revoked
 * cells, new and reused segments, and trims. */
#include "groups/fifo.h"
#include "tests/model/scenarios/items.h"

enum { PRODUCERS = 2, BACKLOG = 13 /* reaches a segment that a trim frees */ };

static struct fifo fifo;
static const struct job_owner producers[PRODUCERS + 1];
static unsigned next_number[PRODUCERS + 1];

static void push(const struct job_owner *producer) {
  struct job job = item_job();
  job.owner = producer;
  struct fifo_ticket ticket;
  do
    CHECK(fifo_reserve(&fifo, &ticket));
  while (!fifo_publish(&ticket, &job));
}

static void produce(void *producer) {
  for (unsigned left = 1 + model_choose(4); left > 0; left--) {
    struct fifo_ticket ticket;
    if (model_choose(8) == 0 && fifo_reserve(&fifo, &ticket))
      rota__fifo_abandon(&ticket);
    push(producer);
  }
}

static bool take(void) {
  struct job job;
  if (!fifo_take(&fifo, &job))
    return false;
  unsigned *next = &next_number[job.owner - producers];
  item_use(job.arg);
  CHECK(item_number(job.arg) >= *next);
  *next = item_number(job.arg) + 1;
  return true;
}

static void drain(void) {
  while (take()) {
  }
}

static void consume_beside_producers(void) {
  unsigned threads[PRODUCERS];
  for (unsigned i = 0; i < PRODUCERS; i++)
    threads[i] = model_spawn(produce, (void *)&producers[i]);
  for (unsigned round = 0; round < 4; round++) {
    drain();
    rota__fifo_trim(&fifo);
    model_yield();
  }
  for (unsigned i = 0; i < PRODUCERS; i++)
    model_join(threads[i]);
  drain();
  items_check_all_used();
  CHECK(rota__fifo_is_empty(&fifo) && rota__fifo_length(&fifo) == 0);
  rota__fifo_destroy(&fifo);
}

SCENARIO(fifo_keeps_order_across_segments_and_revocations, 3000) {
  consume_beside_producers();
}

SCENARIO(fifo_trim_loses_no_job, 1500) {
  for (unsigned i = model_choose(4); i < BACKLOG; i++)
    push(&producers[PRODUCERS]);
  drain();
  consume_beside_producers();
}

static void cycle_segments(void *arg) {
  (void)arg;
  for (unsigned i = 0; i < 40; i++) {
    push(producers);
    CHECK(take());
    if (model_choose(4) == 0)
      model_yield();
  }
}

SCENARIO(fifo_with_a_job_never_looks_empty, 800) {
  push(producers);
  unsigned thread = model_spawn(cycle_segments, NULL);
  for (unsigned i = 0; i < 12; i++)
    CHECK(!rota__fifo_is_empty(&fifo));
  model_join(thread);
  rota__fifo_destroy(&fifo);
}
