/* Rows in which one task selects over two channels. Each channel carries `size` numbers, which must
 * come in order. A figure is nanoseconds for each message. Go has its own copy of this file. */
#include "tests/bench/rota/common.h"

#ifdef ROTA_SELECT_H /* `--library` may name a Rota that lacks it. */

/* Set before the tasks that read them start. */
static rota_channel *channels[2];
static size_t messages_each;

static void open_channels(size_t capacity) {
  for (size_t side = 0; side < 2; side++) {
    if (channels[side])
      rota_channel_release(channels[side]);
    ok(rota_channel_create(&channels[side], sizeof(size_t), capacity));
  }
}

static void send_numbers(size_t side, size_t count) {
  for (size_t number = 0; number < count; number++)
    send_id(channels[side], number);
}

static void select_numbers(size_t count, uint64_t timeout_ms) {
  size_t number;
  size_t expected[2] = {0};
  rota_choice choices[] = {{.receive = channels[0], .message = &number},
                           {.receive = channels[1], .message = &number}};
  for (size_t i = 0; i < count; i++) {
    int side = rota_select(choices, 2, timeout_ms, NULL);
    ok(side);
    ok(choices[side].result);
    bench_require(number == expected[side]++, "each channel's numbers come in order");
  }
}

static int produce_or_consume(void *index) {
  if (bench_id(index) < 2)
    send_numbers(bench_id(index), messages_each);
  else
    select_numbers(2 * messages_each, ROTA_FOREVER);
  return 0;
}

/* Each channel has its own producer, and holds `capacity` messages. */
static double select_produced(size_t count) {
  open_channels(bench_positive_param("capacity", 1));
  messages_each = count;
  uint64_t start = bench_now_ns();
  run_tasks(3, produce_or_consume);
  return bench_ns_since(start, 2 * count);
}

static int poll_numbers(void *count) {
  select_numbers(bench_id(count), 0);
  return 0;
}

/* The channels are filled first. Only half is taken, so both are ready at every poll. */
static double select_ready(size_t count) {
  open_channels(count);
  for (size_t side = 0; side < 2; side++)
    send_numbers(side, count);
  uint64_t start = bench_now_ns();
  run_task(poll_numbers, bench_arg(count), NULL);
  return bench_ns_since(start, count);
}

const bench_row peer_select_rows[] = {
    {"select", NEEDS(select_produced), NULL, select_produced},
    {"select-ready", NEEDS(select_ready), NULL, select_ready},
    {0},
};

#endif
