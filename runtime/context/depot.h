/* A scheduler's supply of fibers. */
#ifndef ROTA_RUNTIME_CONTEXT_DEPOT_H
#define ROTA_RUNTIME_CONTEXT_DEPOT_H

#include "runtime/context/fiber.h"

struct depot;

/* `body` is as for rota__os_stack_prepare, and gets the fiber. Up to `few` spare ones ask for no
 * trim, so that a scheduler whose tasks never wait is never woken when idle. Returns NULL without
 * memory. */
struct depot *rota__depot_make(int64_t scheduler_id, size_t stack_size, unsigned max_fibers,
                               unsigned few, struct os_stack *(*body)(void *fiber));
/* Accepts NULL. It must have been emptied. */
void rota__depot_free(struct depot *depot);

/* Returns a chain of 1 to `most` fibers; new ones cost less in batches of 8 or more. A new one's
 * strand is all zeros but for `is_fiber`, `context`, `stack_floor` and `stack_span`. Returns NULL
 * if `max_fibers` are out or the system refuses one. */
struct inbox_link *rota__depot_take(struct depot *depot, unsigned most);

/* Why the latest refusal came, with its remedy: static text that follows "is stalled: ". */
const char *rota__depot_refusal(const struct depot *depot);

/* Takes back a chain on which nothing runs. Returns whether the caller must see to it that
 * rota__depot_trim is called. */
bool rota__depot_give(struct depot *depot, struct inbox_link *fibers);

/* For the monitor: gives the system a bounded part of what has not been needed for REVIEW_EVERY.
 * Returns when to come back, or NEVER. */
uint64_t rota__depot_trim(struct depot *depot, uint64_t now);

/* Gives the system all that is not out. */
void rota__depot_empty(struct depot *depot);

#endif
