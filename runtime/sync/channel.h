/* A channel's queue, which never waits. channel_wait.c and agent.c build on it. */
#ifndef ROTA_RUNTIME_SYNC_CHANNEL_H
#define ROTA_RUNTIME_SYNC_CHANNEL_H

#include "runtime/context/wait_list.h"

#include <rota/channel.h>

enum channel_side { CHANNEL_SENDER, CHANNEL_RECEIVER };

/* These return 0, ROTA_EBUSY if the caller would have to wait, or an error of the public call. They
 * leave a reserved message or place alone, unless told otherwise. */
int rota__channel_try_send(rota_channel *channel, const void *message, bool ignores_reservation);
int rota__channel_try_receive(rota_channel *channel, void *message, bool ignores_reservation);

/* What a try would have returned a moment ago, but for ROTA_ENOMEM. Takes no lock. */
int rota__channel_peek(rota_channel *channel, enum channel_side side, bool ignores_reservation);

/* For a caller that has just found it must wait: may spin for a moment without looking. Two threads
 * that keep up with each other message by message miss the cache on every one; this lets the other
 * side get a batch ahead. */
void rota__channel_fall_behind(rota_channel *channel, enum channel_side side);

/* Where that side waits, once a peek under the list's lock has given ROTA_EBUSY. Each message, and
 * each free place, wakes only one waiter that can run. So whoever is woken must try this channel
 * again, pass the wake-up on, or close it. */
struct fair_list *rota__channel_waiters(rota_channel *channel, enum channel_side side);

/* Closes a channel that the caller retains. The monitor may get false, and must then try again. */
bool rota__channel_try_close(rota_channel *channel);

/* Keeps the channel's memory, but unlike a reference does not keep it open. */
void rota__channel_retain(rota_channel *channel);
void rota__channel_unretain(rota_channel *channel);

size_t rota__channel_message_size(const rota_channel *channel);

#endif
