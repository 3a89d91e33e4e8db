/** @file
 * Contexts: blocking, yielding and oversubscription. A task that waits hands its slot on.
 */
#ifndef ROTA_CONTEXT_H
#define ROTA_CONTEXT_H

#include <rota/base.h>

ROTA_BEGIN_DECLS

/**
 * @return The caller's handle, never NULL. In a task it is valid until the task returns;
 * elsewhere, until the thread exits.
 */
ROTA_API rota_context *rota_context_current(void);

/** @return A number from 0 up for the context's thread or fiber, which no other has had. */
ROTA_API int64_t rota_context_id(const rota_context *context);

/**
 * @return The group of the running task, borrowed until it returns: the group that it was sent
 * to, else its scheduler's default group. NULL outside a scheduler's task.
 */
ROTA_API rota_group *rota_context_group(void);

/**
 * Waits for the caller's permit and consumes it. No other wait does.
 * @return 0.
 */
ROTA_API int rota_context_block(void);

/**
 * Gives `context` its permit, before or after it blocks.
 * @return 0, ROTA_EUNBALANCED if it has an unused one, or ROTA_ESELF_UNBLOCK.
 */
ROTA_API int rota_context_unblock(rota_context *context);

/** Lets the tasks that wait for a slot go first. Outside a task, yields the CPU. */
ROTA_API void rota_yield(void);

/** Waits for at least `ms` milliseconds. With 0, it is rota_yield(). */
ROTA_API void rota_sleep(uint64_t ms);

/**
 * Gives the running task's scheduler one more slot until the matching rota_oversubscribe_end(),
 * or the end of the task. Pairs nest, and add one slot in all. No effect outside a task.
 * @return 0.
 */
ROTA_API int rota_oversubscribe_begin(void);

/** @return 0, or ROTA_EUNBALANCED with no matching rota_oversubscribe_begin(). */
ROTA_API int rota_oversubscribe_end(void);

ROTA_END_DECLS

#endif
