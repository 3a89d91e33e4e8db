/* The runtime is the monitor and what it knows of the machine. It starts with its first user: a
 * scheduler, a timer or a chore. It stops in rota_shutdown, if it has none by then. */
#ifndef ROTA_RUNTIME_SCHEDULER_RUNTIME_H
#define ROTA_RUNTIME_SCHEDULER_RUNTIME_H

#include "groups/base/inbox.h"

/* Starts the runtime if need be, and keeps it running until a leave on any thread. Returns 0,
 * ROTA_ENOMEM or ROTA_ETHREAD. While it is running, these two write only the caller's shard. */
int rota__runtime_enter(void);
void rota__runtime_leave(void);

/* A user may be a timer that is firing or has been cut short. So until `deadline`, this waits for
 * the monitor to finish what it has in hand. */
void rota__runtime_stop_if_unused(uint64_t deadline);

/* The way up to the poll threads, which stop just before the monitor. NULL until one has started.
 */
extern _Atomic(void (*)(void)) rota__runtime_stops_too;

/* Something that could not be finished now, and must not be lost. */
struct chore {
  struct inbox_link link;
  /* Runs on the monitor, so it must not wait or call user code. It may post the chore again. */
  void (*retry)(struct chore *chore);
};

/* Has the chore retried shortly. If the runtime cannot start, it waits until it can. */
void rota__retry_later(struct chore *chore, void (*retry)(struct chore *chore));

#endif
