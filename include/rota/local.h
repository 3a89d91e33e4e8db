/** @file
 * Per-thread storage that can be enumerated and combined.
 */
#ifndef ROTA_LOCAL_H
#define ROTA_LOCAL_H

#include <rota/base.h>
#include <rota/parallel.h>

ROTA_BEGIN_DECLS

/**
 * A value for each thread that asks for one, worker or not. A value outlives its thread, has cache
 * lines of its own, and is aligned for any type of its size. When a thread that Rota started has
 * exited, its value passes as it is to a later one, so values do not pile up. Other threads neither
 * take nor leave a value.
 */
typedef struct rota_local rota_local;

/**
 * Creates storage for values of 1 to ROTA_MAX_VALUE_SIZE bytes, which start as a copy of what
 * `*initial` is now, or as zeros if that is NULL; undo with rota_local_destroy().
 * @return 0 or ROTA_ENOMEM.
 */
ROTA_API int rota_local_create(rota_local **out, size_t size, const void *initial);

/** Frees the storage and its values. Nobody may be using them. */
ROTA_API void rota_local_destroy(rota_local *local);

/**
 * @return The calling thread's value, which is made on first use and never moves; NULL without
 * memory. While a task waits for a fork, its thread may run that fork with the same value.
 * On fibers it may run any task, during any wait.
 */
ROTA_API void *rota_local_get(rota_local *local);

/**
 * Calls `visit` on each value, in no set order, on this thread. Other threads may call
 * rota_local_get() meanwhile, but nothing guards the values themselves.
 * @return 0, or the first result that is not 0, which ends the visits.
 */
ROTA_API int rota_local_each(rota_local *local, int (*visit)(void *value, void *arg), void *arg);

/**
 * Calls `combine(result, value, arg)` on each value, as rota_local_each() would. The caller sets
 * `*result` first.
 */
ROTA_API int rota_local_combine(rota_local *local, void *result, rota_combine_fn combine,
                                void *arg);

/** Frees the values, so that every thread starts afresh. Nobody may be using the storage. */
ROTA_API void rota_local_clear(rota_local *local);

ROTA_END_DECLS

#endif
