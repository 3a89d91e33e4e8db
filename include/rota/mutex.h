/** @file
 * A cooperative mutex: a task that waits for it hands its slot on. It needs no scheduler.
 */
#ifndef ROTA_MUTEX_H
#define ROTA_MUTEX_H

#include <rota/base.h>

ROTA_BEGIN_DECLS

/**
 * All zeros is an unlocked mutex, and it needs no clean-up. It must not be moved or copied while
 * in use. Once nobody holds it or waits for it, it may be freed, even if the previous owner's
 * unlock has yet to return.
 *
 * The owner is a thread, or a task on a fiber. It may wait while it holds the mutex, and must
 * unlock before its task returns.
 */
typedef struct {
  void *opaque[4]; /**< Private. */
} rota_mutex;

/* clang-format off */
/** An unlocked mutex. */
#define ROTA_MUTEX_INIT {{NULL}}
/* clang-format on */

/**
 * Locks the mutex, waiting if need be. A newcomer may overtake those who wait, but not for long: an
 * unlock that wakes somebody who has waited a millisecond may reserve the mutex for them, for up to
 * another. A task that waits lends its CPU to a holder of lower priority.
 * @return 0, or ROTA_EDEADLOCK if the caller holds it.
 */
ROTA_API int rota_mutex_lock(rota_mutex *mutex);

/**
 * Locks the mutex if it is free.
 * @return 0, or ROTA_EBUSY if anybody holds it, the caller included, or while it is reserved for a
 * waiter (see rota_mutex_lock()).
 */
ROTA_API ROTA_CHECK_RESULT int rota_mutex_try_lock(rota_mutex *mutex);

/**
 * Locks the mutex, waiting up to `timeout_ms`.
 * @return ROTA_ETIMEDOUT, or as rota_mutex_lock().
 */
ROTA_API ROTA_CHECK_RESULT int rota_mutex_lock_for(rota_mutex *mutex, uint64_t timeout_ms);

/**
 * Unlocks the mutex.
 * @return 0, or ROTA_EUNBALANCED if the caller does not hold it.
 */
ROTA_API int rota_mutex_unlock(rota_mutex *mutex);

ROTA_END_DECLS

#endif
