/** @file
 * Waiting for the first of several things: events, tasks, channels and descriptors.
 */
#ifndef ROTA_SELECT_H
#define ROTA_SELECT_H

#include <rota/channel.h>
#include <rota/io.h>

ROTA_BEGIN_DECLS

/** One thing to wait for. Set one of the first six fields; with none, the choice is skipped. */
typedef struct {
  rota_event *event; /**< It is set. */
  rota_task *task;   /**< It has ended. */
  rota_channel
      *receive;       /**< Its oldest message is moved to `*message`, or it is closed and empty. */
  rota_channel *send; /**< `*message` is copied into it, or it is closed. */
  rota_io *readable;  /**< A read or an accept would not wait, if only because it would fail. */
  rota_io *writable;  /**< The same for writing at least one byte. */
  void *message;      /**< For `receive` and `send`. */
  /** Written for the chosen one only: 0, the task's result, ROTA_ECLOSED, or an error of io.h. */
  int result;
  uint64_t reserved[2]; /**< Zero. */
} rota_choice;

/**
 * Waits up to `timeout_ms` for one of up to INT_MAX choices. Exactly one takes effect, or with an
 * error none. Of several that are ready, each is as likely as the others. With no choices this is a
 * sleep that can be canceled. `token` may be NULL; once it is canceled, the call gives
 * ROTA_ECANCELED even if a choice is ready.
 *
 * An event that is set and reset at once is seen only if the call is asleep by then. While it
 * sleeps, the call counts as the one reader of a `readable`, and the one writer of a `writable`.
 * @return The choice's index, ROTA_ETIMEDOUT, ROTA_ECANCELED, ROTA_ENOMEM, ROTA_EFORKED for a task
 * of the parent process, or ROTA_EDEADLOCK if there is no timeout or token and Rota sees that no
 * choice can come.
 */
ROTA_API int rota_select(rota_choice *choices, size_t count, uint64_t timeout_ms,
                         rota_token *token);

ROTA_END_DECLS

#endif
