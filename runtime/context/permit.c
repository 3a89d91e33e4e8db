/* A context's handle and its permit. */
#include "runtime/context/waiter.h"

#include <rota/context.h>

/* rota_context.permit is one of these, or the address of the waiter that is blocked on it. */
enum { NO_HANDLE, NO_PERMIT, HAS_PERMIT };

static _Atomic int64_t next_id;

rota_context *rota_context_current(void) {
  struct strand *strand = this_strand();
  struct rota_context *context = strand->context;
  if (load_relaxed(&context->permit) == NO_HANDLE) {
    if (!strand->id_plus_one)
      strand->id_plus_one = atomic_fetch_add(&next_id, 1) + 1;
    context->id = strand->id_plus_one - 1;
    context->is_dirty = true;
    atomic_store(&context->permit, NO_PERMIT);
  }
  return context;
}

int64_t rota_context_id(const rota_context *context) {
  return context ? context->id : ROTA_EINVAL;
}

int rota_context_block(void) {
  struct rota_context *self = rota_context_current();
  struct waiter waiter;
  waiter_init(&waiter, NEVER);
  waiter.spins = true;
  uintptr_t permit = NO_PERMIT;
  if (waiter.strand->thread->may_not_wait && atomic_load(&self->permit) == NO_PERMIT)
    return ROTA_EDEADLOCK;
  if (atomic_compare_exchange_strong(&self->permit, &permit, (uintptr_t)&waiter))
    return rota__waiter_sleep(&waiter, (struct wait_reason){"unblock", self});
  atomic_store(&self->permit, NO_PERMIT);
  return 0;
}

int rota_context_unblock(rota_context *context) {
  if (!context)
    return ROTA_EINVAL;
  if (context == this_strand()->context)
    return ROTA_ESELF_UNBLOCK;
  uintptr_t permit = atomic_load(&context->permit);
  do {
    if (permit == NO_HANDLE || permit == HAS_PERMIT)
      return permit == NO_HANDLE ? ROTA_EINVAL : ROTA_EUNBALANCED;
  } while (!atomic_compare_exchange_weak(&context->permit, &permit,
                                         permit == NO_PERMIT ? HAS_PERMIT : NO_PERMIT));
  struct waiter *waiter = (struct waiter *)permit; /* NOLINT(performance-no-int-to-ptr) */
  if (permit != NO_PERMIT)
    waiter_release(waiter, 0);
  return 0;
}
