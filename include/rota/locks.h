/** @file
 * A reader-writer lock, a semaphore and a condition variable. Like a rota_mutex, each is a value
 * that starts as all zeros, needs no clean-up and no scheduler, and must not be moved or copied
 * while in use. A task that waits for one hands its slot on.
 *
 * A timeout of 0 polls. `token` may be NULL; once it is canceled, a call gives ROTA_ECANCELED even
 * if it would not have to wait.
 */
#ifndef ROTA_LOCKS_H
#define ROTA_LOCKS_H

#include <rota/mutex.h>

ROTA_BEGIN_DECLS

/** The most read locks that one thread, or one task on a fiber, may hold at once. */
#define ROTA_MAX_READ_LOCKS 4096

/** The most permits that a semaphore may have, or that one call may ask for. */
#define ROTA_MAX_PERMITS (UINT64_C(1) << 40)

/**
 * A lock for many readers or one writer. Neither side starves: readers who come after a waiting
 * writer wait too, and those who wait are served as by a mutex. An owner is what it is for a mutex.
 * The lock may be freed once nobody holds it or waits for it.
 */
typedef struct {
  uint64_t opaque[8]; /**< Private. */
} rota_rwlock;

/**
 * Locks it for reading; undo with rota_rwlock_unlock(). A caller that is reading already gets in at
 * once, and must unlock once for each call.
 * @return 0, ROTA_ETIMEDOUT, ROTA_ECANCELED, ROTA_EDEADLOCK if the caller is the writer, ROTA_EFULL
 * past ROTA_MAX_READ_LOCKS, or ROTA_ENOMEM if the caller holds four read locks or more.
 */
ROTA_API ROTA_CHECK_RESULT int rota_rwlock_read(rota_rwlock *lock, uint64_t timeout_ms,
                                                rota_token *token);

/**
 * Locks it for writing; undo with rota_rwlock_unlock(). A task that waits for a writer of lower
 * priority lends it its CPU.
 * @return 0, ROTA_ETIMEDOUT, ROTA_ECANCELED, or ROTA_EDEADLOCK if the caller holds it either way.
 */
ROTA_API ROTA_CHECK_RESULT int rota_rwlock_write(rota_rwlock *lock, uint64_t timeout_ms,
                                                 rota_token *token);

/**
 * Undoes a rota_rwlock_read() or rota_rwlock_write().
 * @return 0, or ROTA_EUNBALANCED if the caller does not hold it.
 */
ROTA_API int rota_rwlock_unlock(rota_rwlock *lock);

/**
 * A count of permits, at first none. Permits have no owner. It may be freed once no call waits for
 * it, even if the release that ended the last wait has yet to return.
 */
typedef struct {
  uint64_t opaque[6]; /**< Private. */
} rota_semaphore;

/**
 * Takes `permits` all at once, or on failure none. Callers are served in order, so a large request
 * holds up later small ones. One that has not come for its permits after a millisecond, for want of
 * a slot or a CPU, is passed by callers from other schedulers, and on fibers from other threads.
 * @return 0, ROTA_ETIMEDOUT or ROTA_ECANCELED.
 */
ROTA_API ROTA_CHECK_RESULT int rota_semaphore_acquire(rota_semaphore *semaphore, size_t permits,
                                                      uint64_t timeout_ms, rota_token *token);

/**
 * Adds permits.
 * @return 0, or ROTA_EFULL if there would be more than ROTA_MAX_PERMITS.
 */
ROTA_API int rota_semaphore_release(rota_semaphore *semaphore, size_t permits);

/** A condition variable. It may be freed once every call on it has returned. */
typedef struct {
  uint64_t opaque[4]; /**< Private. */
} rota_condition;

/**
 * Unlocks `mutex`, which the caller holds, and waits for a signal, as one step. The caller holds
 * the mutex again on every return, which may make that later than the timeout. A return of 0 does
 * not prove that the condition holds, so call this in a loop. A wait that fails has used up no
 * signal.
 * @return 0, ROTA_ETIMEDOUT, ROTA_ECANCELED, or ROTA_EUNBALANCED if the caller does not hold
 * `mutex`.
 */
ROTA_API int rota_condition_wait(rota_condition *condition, rota_mutex *mutex, uint64_t timeout_ms,
                                 rota_token *token);

/**
 * Wakes the oldest waiter, if there is one. If that cannot run at once, it also wakes one from
 * another scheduler or thread.
 */
ROTA_API void rota_condition_signal(rota_condition *condition);

/** Wakes all waiters. */
ROTA_API void rota_condition_broadcast(rota_condition *condition);

ROTA_END_DECLS

#endif
