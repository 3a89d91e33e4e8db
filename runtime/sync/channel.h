/* A channel's queue, which never waits. channel_wait.c and agent.c build on it. */
#ifndef ROTA_RUNTIME_SYNC_CHANNEL_H
#define ROTA_RUNTIME_SYNC_CHANNEL_H

#include "runtime/context/wait_list.h"

#include <rota/channel.h>

enum channel_side { CHANNEL_SENDER, CHANNEL_RECEIVER };

/* These return 0, ROTA_EBUSY if the caller would have to wait, or an error of the public call. */
int rota__channel_try_send(rota_channel *channel, const void *message);
int rota__channel_try_receive(rota_channel *channel, void *message);

/* What a try would have returned a moment ago, but for ROTA_ENOMEM. Takes no lock. */
int rota__channel_peek(const rota_channel *channel, enum channel_side side);

/* For a caller that has just found it must wait: may spin for a moment without looking. Two threads
 * that keep up with each other message by message miss the cache on every one; this lets the other
 * side get a batch ahead. */
void rota__channel_fall_behind(rota_channel *channel, enum channel_side side);

/* Returns the same as a peek, and if that is ROTA_EBUSY, has `waiter` claimed with `outcome` once
 * another try is worthwhile. Each message, and each free place, wakes only one waiter. So whoever
 * is claimed must try this channel again, or close it. */
int rota__channel_listen(rota_channel *channel, enum channel_side side, struct wait_node *node,
                         struct waiter *waiter, int outcome);

/* Undoes a listen that returned ROTA_EBUSY, whether or not the waiter has been claimed. */
void rota__channel_unlisten(rota_channel *channel, enum channel_side side, struct wait_node *node);

/* Keeps the channel's memory, but unlike a reference does not keep it open. */
void rota__channel_retain(rota_channel *channel);
void rota__channel_drop(rota_channel *channel);

size_t rota__channel_message_size(const rota_channel *channel);

#endif
