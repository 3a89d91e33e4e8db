/* Rota's channels, between tasks of the default scheduler. */
#include "tests/bench/rota/common.h"

/* Set before the tasks that read them start. */
static rota_channel *channels[2];
static size_t turns;
static size_t senders;
static size_t items_each;

static int take_turns(void *first_id) {
  size_t side = bench_id(first_id);
  for (size_t id = side; id < turns; id += 2) {
    bench_ordered(receive_id(channels[side]));
    send_id(channels[1 - side], id + 1);
  }
  return 0;
}

void peer_hand_off_channel(size_t count) {
  turns = count;
  for (size_t side = 0; side < 2; side++)
    ok(rota_channel_create(&channels[side], sizeof(size_t), 1));
  send_id(channels[0], 0);
  run_tasks(2, take_turns);
  for (size_t side = 0; side < 2; side++)
    rota_channel_release(channels[side]);
}

static int send_or_receive(void *arg) {
  size_t index = bench_id(arg);
  for (size_t i = 0; i < items_each; i++)
    if (index < senders)
      send_id(channels[0], index * items_each + i);
    else
      bench_tiny(receive_id(channels[0]));
  return 0;
}

void peer_channel(size_t pairs, size_t share) {
  senders = pairs;
  items_each = share;
  ok(rota_channel_create(&channels[0], sizeof(size_t), BENCH_CHANNEL_CAPACITY));
  run_tasks(2 * pairs, send_or_receive);
  rota_channel_release(channels[0]);
}
