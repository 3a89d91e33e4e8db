/* A context is a thread that Rota knows. It lives in thread-local storage, so no call has to
 * allocate in order to wait.
 *
 * What must end with a task (its attachments, oversubscription, handle and permit) is kept apart,
 * in an activation on the stack of whoever runs the task. That is the public `rota_context`. */
#ifndef ROTA_RUNTIME_CONTEXT_H
#define ROTA_RUNTIME_CONTEXT_H

#include "runtime/block_cache.h"
#include "runtime/frame.h"
#include "runtime/os/os.h"
#include "runtime/roster.h"
#include "runtime/spin.h"

struct seat;

/* Only `permit` is touched by other threads. */
struct rota_context {
  struct rota_context *outer;
  rota_scheduler *home; /* whose task this is; NULL outside any */
  size_t attach_floor;  /* attachments below this belong to outer activations */
  unsigned oversubscribed;
  bool dirty;               /* the task did something that may need undoing */
  bool lent;                /* it is running a hook, or a loop's or user's job: no task of `home` */
  _Atomic uintptr_t permit; /* 0 with no handle; see permit.c */
  int64_t id;               /* the thread's; set when the handle is issued */
};

/* The thread's alone, except for `wakeup` and `entry`. While it occupies a seat, its waker reads
 * `seat`, and whoever has the pool's lock may read `is_worker` and `os_thread`. */
struct context {
  /* A fork above `fork_floor` on the thread's stack is hidden in `forks`. It is the highest address
   * unless `local` has opened that stack. Up to `serving`, <rota/inline.h> knows this layout. */
  struct fork_stack *forks;
  uintptr_t fork_floor;
  struct frame *frame;             /* NULL outside any task */
  const struct job_owner *serving; /* the join for which the thread runs a stolen job */

  /* The seat, if the thread holds a slot of its current scheduler; else NULL. */
  struct seat *local;
  struct rota_context *activation;
  rota_scheduler *current; /* the top attachment, else the activation's home */
  struct seat *seat;       /* a worker's, or one that an outside thread has borrowed */
  bool has_slot;
  bool is_worker;
  bool is_background; /* its priority is below the process's */
  bool is_known;      /* it is in the roster, and will be cleared up when it exits */
  unsigned oversubscribed;

  /* Finished tasks of the scope in `serving` that are not yet subtracted from its count. */
  int64_t credit;
  struct task_cascade *cascade; /* see task/finish.c */
  struct block_cache blocks;

  rota_scheduler **attached; /* the stack of schedulers */
  size_t attached_count, attached_capacity;
  rota_scheduler *default_seen; /* retained; current while it is still the default */
  rota_scheduler *employer;     /* the scheduler that started this thread */

  int64_t id_plus_one;   /* 0: it has no id yet */
  uintptr_t stack_floor; /* 0: not looked up yet */
  struct os_thread_ref os_thread;
  struct spin_record wait_spin, slot_spin;
  uv_sem_t wakeup; /* posted exactly once for each sleep */
  struct rota_context base_activation;
  struct roster_entry entry;
  unsigned traced_in; /* the last trace in which its track was named */
};

/* Initial-exec: a load from a fixed offset, where the general model calls the dynamic loader. */
extern _Thread_local struct context rota__this_context __attribute__((tls_model("initial-exec")));

void rota__context_adopt(struct context *context);

static inline struct context *this_context(void) {
  struct context *context = &rota__this_context;
  if (unlikely(!context->is_known))
    rota__context_adopt(context);
  return context;
}

/* Recomputes `current` and `local`, after what they follow changes. */
void rota__context_refresh(struct context *context);

static inline void context_serve(struct context *context, const struct job_owner *join) {
  context->serving = join;
  context->fork_floor = UINTPTR_MAX; /* the hidden forks of a seat have one origin */
}

/* Below this address, too little stack remains to run another task inline. */
uintptr_t rota__context_stack_floor(struct context *context);

/* Near enough. Unlike a variable's address, it is on the real stack under AddressSanitizer. */
#define stack_pointer() ((uintptr_t)__builtin_dwarf_cfa())

static inline bool context_has_stack(const struct context *context) {
  return stack_pointer() > context->stack_floor;
}

/* A plain sleep, finer than uv_sleep. Outside a wait, nobody posts the semaphore. */
static inline void context_doze(struct context *context, uint64_t ns) {
  (void)rota__os_sem_wait_until(&context->wakeup, uv_hrtime() + ns);
}

/* Frees what the thread keeps only for speed. */
void rota__context_drop_caches(struct context *context);

/* Tasks of `home` run between these two calls. */
static inline void activation_begin(struct context *context, struct rota_context *activation,
                                    rota_scheduler *home) {
  *activation = (struct rota_context){
      .outer = context->activation, .home = home, .attach_floor = context->attached_count};
  context->activation = activation;
  if (unlikely(context->current != home))
    rota__context_refresh(context);
}

static inline void activation_end(struct context *context, struct rota_context *activation) {
  context->activation = activation->outer;
  if (unlikely(activation->home != activation->outer->home ||
               activation->attach_floor != activation->outer->attach_floor))
    rota__context_refresh(context);
}

/* Undoes what the task that just returned left behind. */
void rota__activation_tidy(struct context *context);

#endif
