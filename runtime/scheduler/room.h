/* Room in a bounded group: refusing work, and waiting for a place. */
#ifndef ROTA_RUNTIME_SCHEDULER_ROOM_H
#define ROTA_RUNTIME_SCHEDULER_ROOM_H

#include "groups/group.h"
#include "runtime/context/wait_list.h"

struct room {
  /* Fixed. */
  struct group *queue;
  rota_event *has_room; /* see rota_executor_room_event */
  rota_event *is_half_empty;

  /* A submitter sets `has_waiters` and then reads the queue's count; a worker does the reverse. */
  _Atomic bool has_waiters; /* changes under the list's lock */
  struct fair_list submitters;
};

/* Returns NULL without memory. */
struct room *rota__room_make(struct group *queue);
void rota__room_free(struct room *room); /* accepts NULL */

bool rota__room_is_full(struct room *room);

/* Counts a task in, or with `is_later` only checks that it could. Returns 0 or ROTA_EFULL. */
int rota__room_admit(struct room *room, bool is_later);
void rota__room_count_out(struct room *room);

/* After ROTA_EFULL: waits until another try is worthwhile, or until the deadline. `since` is when
 * the caller was first refused. */
void rota__room_await(struct room *room, uint64_t since, uint64_t deadline);
/* Call when such tries are over. If they have left a place free, it wakes somebody else for it. */
void rota__room_pass_on(struct room *room);

#endif
