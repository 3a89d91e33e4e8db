/** @file
 * Channels, which carry messages of one size in order, and agents, which handle them.
 *
 * Any number of threads may send and receive. A task that has to wait hands its slot on. Those who
 * wait are not served in strict order, but for one that has waited a millisecond, a message or a
 * free place may be reserved for up to another. A timeout of 0 polls, and gives ROTA_ETIMEDOUT
 * rather than take what is reserved. A closed channel reserves nothing, so polls can drain it.
 *
 * `token` may be NULL; once it is canceled, a call gives ROTA_ECANCELED even if it would not have
 * to wait.
 *
 * A forked child must not use a channel that has an agent, or that another thread was sending to or
 * receiving from at the time.
 */
#ifndef ROTA_CHANNEL_H
#define ROTA_CHANNEL_H

#include <rota/base.h>

ROTA_BEGIN_DECLS

/** The largest message, in bytes. Send a pointer to anything larger. */
#define ROTA_MAX_MESSAGE_SIZE 65536

/** A queue of messages, which are copied in and out. It needs no scheduler. */
typedef struct rota_channel rota_channel;

/**
 * Creates a channel for messages of 1 to ROTA_MAX_MESSAGE_SIZE bytes; undo with
 * rota_channel_release(). Room for `capacity` messages is allocated now. With a capacity of 0 it
 * has no bound, and its memory grows and shrinks with what it holds.
 * @return 0 or ROTA_ENOMEM.
 */
ROTA_API int rota_channel_create(rota_channel **out, size_t message_size, size_t capacity);

/** Adds a reference; undo with rota_channel_release(). */
ROTA_API void rota_channel_reference(rota_channel *channel);

/**
 * Drops a reference. The last one closes the channel; its agents still handle what it holds, and
 * with none that is discarded. It may be dropped before the send, receive or close whose effect
 * the caller has seen has returned.
 */
ROTA_API void rota_channel_release(rota_channel *channel);

/** Refuses further messages, also from senders who wait. Those already sent can be received. */
ROTA_API void rota_channel_close(rota_channel *channel);

/**
 * Copies `*message` into the channel, waiting up to `timeout_ms` for room.
 * @return 0, ROTA_ECLOSED, ROTA_ETIMEDOUT, ROTA_ECANCELED, or ROTA_ENOMEM if it has no bound.
 */
ROTA_API int rota_channel_send(rota_channel *channel, const void *message, uint64_t timeout_ms,
                               rota_token *token);

/**
 * Moves the oldest message to `*message`, waiting up to `timeout_ms` for one.
 * @return 0, ROTA_ECLOSED once it is closed and empty, ROTA_ETIMEDOUT or ROTA_ECANCELED.
 */
ROTA_API int rota_channel_receive(rota_channel *channel, void *message, uint64_t timeout_ms,
                                  rota_token *token);

/**
 * Receives from the first of 1 to INT_MAX channels to have a message. `*message` must have room
 * for the largest of their sizes.
 * @return Its index (the lowest, of those that already have one), ROTA_ECLOSED once all are closed
 * and empty, ROTA_ETIMEDOUT, ROTA_ECANCELED or ROTA_ENOMEM.
 */
ROTA_API int rota_channel_receive_any(rota_channel *const *channels, size_t count, void *message,
                                      uint64_t timeout_ms, rota_token *token);

/** Handles a message, which is borrowed and aligned as by malloc. Returns 0 or an error. */
typedef int (*rota_agent_fn)(void *message, void *arg);

/** Where an agent runs and what stops it. */
typedef struct {
  rota_executor *executor; /**< NULL: the current scheduler. */
  rota_token *token;       /**< Stops the agent before its next message. */
  uint64_t reserved[4];    /**< Zero. */
} rota_agent_options;

/**
 * Starts an agent, which calls `fn(message, arg)` for one message at a time, in order. It holds no
 * thread while the channel is empty, but keeps its executor running. Several agents and receivers
 * on one channel share its messages.
 *
 * The agent's task ends with 0 once the channel is closed and empty; with the first error from
 * `fn`; as ROTA_ECANCELED; or with ROTA_ENOMEM or a user's executor's error, if it could not be
 * queued. An agent that stops early closes the channel, so that no sender waits for ever; the
 * messages that are left can still be received. `out` may be NULL; otherwise undo with
 * rota_task_release().
 * @return 0, ROTA_ECLOSED if the executor takes no more, ROTA_EFORKED or ROTA_ENOMEM.
 */
ROTA_API int rota_agent_start(rota_task **out, rota_channel *channel, rota_agent_fn fn, void *arg,
                              const rota_agent_options *options);

ROTA_END_DECLS

#endif
