/* Adopting a thread, and clearing up after it and after each of its tasks. */
#include "runtime/context.h"

#include "runtime/current.h"
#include "runtime/guest.h"
#include "runtime/os/forks.h"
#include "runtime/process.h"
#include "runtime/scheduler.h"

#include <rota/context.h>
#include <rota/inline.h>

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* A task that runs inline gets half of the stack, or this much of a large one. */
#define STACK_RESERVE ((size_t)1024 * 1024)

_Thread_local struct context rota__this_context = {.fork_floor = UINTPTR_MAX};
extern _Thread_local struct rota_inline_context rota_inline_thread
    __attribute__((alias("rota__this_context")));

/* libuv's keys have no destructor. */
static pthread_key_t exit_key;
static bool has_exit_key;
static uv_once_t exit_key_once = UV_ONCE_INIT;

void rota__context_drop_caches(struct context *context) {
  rota__guest_leave(context);
  rota__block_cache_clear(&context->blocks);
  if (context->default_seen)
    rota__scheduler_unretain(context->default_seen);
  context->default_seen = NULL;
  free((void *)context->attached);
  context->attached = NULL;
  context->attached_capacity = 0;
}

/* Another destructor may still use Rota. It is then adopted anew, and this runs again. */
static void on_thread_exit(void *arg) {
  struct context *context = arg;
  context->activation = &context->base_activation;
  while (context->attached_count > 0)
    rota__current_pop(context);
  rota__context_drop_caches(context);
  rota__roster_remove(&context->entry);
  context->is_known = false;
}

static void create_exit_key(void) {
  has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

void rota__context_adopt(struct context *context) {
  uv_once(&exit_key_once, create_exit_key);
  if (!context->activation) {
    context->activation = &context->base_activation;
    context->os_thread = rota__os_thread_self();
    (void)uv_sem_init(&context->wakeup, 0); /* sem_init, which fails only for a bad value */
  }
  /* Without memory for this, the next call tries again. */
  context->is_known = has_exit_key && pthread_setspecific(exit_key, context) == 0;
  if (context->is_known)
    rota__roster_add(&context->entry, context->os_thread.tid);
}

/* The parent's schedulers cannot be used or freed here, so they are just forgotten. */
static void reset_in_child(void) {
  struct context *context = &rota__this_context;
  if (context->activation != &context->base_activation)
    return;
  context->attached_count = 0;
  context->default_seen = NULL;
  context->seat = NULL;
  context->os_thread = rota__os_thread_self();
  rota__context_refresh(context);
}

AT_FORK(NULL, NULL, reset_in_child)

uintptr_t rota__context_stack_floor(struct context *context) {
  if (unlikely(!context->stack_floor)) {
    uintptr_t lowest;
    size_t size;
    uintptr_t here = stack_pointer();
    if (!rota__os_thread_stack(&lowest, &size))
      return here - ROTA_MIN_STACK_SIZE / 4; /* for now */
    /* From here down: thread-local storage can fill much of the top. */
    size_t usable = here - lowest < size ? here - lowest : size;
    context->stack_floor = lowest + (usable / 2 < STACK_RESERVE ? usable / 2 : STACK_RESERVE);
  }
  return context->stack_floor;
}

void rota__context_refresh(struct context *context) {
  const struct rota_context *activation = context->activation;
  context->current = context->attached_count > activation->attach_floor
                         ? context->attached[context->attached_count - 1]
                         : activation->home;
  context->local = context->current ? own_slot(context->current) : NULL;
  context->fork_floor = UINTPTR_MAX;
  if (context->local)
    (void)rota__context_stack_floor(context);
}

void rota__activation_tidy(struct context *context) {
  struct rota_context *activation = context->activation;
  size_t left = context->attached_count - activation->attach_floor;
  if (left > 0 && activation->home)
    rota__report(ROTA_EUNBALANCED,
                 "a task of scheduler %" PRId64 " returned with %zu scheduler%s still attached",
                 activation->home->id, left, left == 1 ? "" : "s");
  while (context->attached_count > activation->attach_floor)
    rota__current_pop(context);
  while (rota_oversubscribe_end() == 0) {
  }
  atomic_store(&activation->permit, 0);
  activation->dirty = false;
}

rota_group *rota_context_group(void) {
  const struct context *context = this_context();
  rota_scheduler *home = context->activation->home;
  const struct frame *frame = context->frame;
  while (frame && !frame->executor)
    frame = frame->outer;
  if (!home || (frame && !frame->executor->scheduler))
    return NULL;
  return frame && frame->executor->scheduler == home
             ? container_of(frame->executor, rota_group, executor)
             : &home->default_group;
}
