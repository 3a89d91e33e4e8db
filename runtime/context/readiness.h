/* How rota_select waits for a descriptor, which belongs to a layer that it may not call. A rota_io
 * begins with a pointer to these. */
#ifndef ROTA_RUNTIME_CONTEXT_READINESS_H
#define ROTA_RUNTIME_CONTEXT_READINESS_H

#include "runtime/context/wait_list.h"

#include <rota/io.h>

enum io_direction { IO_READING, IO_WRITING, IO_DIRECTIONS };

struct readiness_calls {
  /* Returns 0 if it is ready, ROTA_ETIMEDOUT if not, or an error. */
  int (*peek)(rota_io *io, enum io_direction direction);
  /* Fills in a node that waits until it is ready or closed. Returns 0 or an error. */
  int (*begin_wait)(rota_io *io, enum io_direction direction, struct wait_node *node, int outcome);
  /* After 0 from that, and the wait. Returns the error, if any, with which the node ended it. */
  int (*end_wait)(rota_io *io, enum io_direction direction);
};

static inline const struct readiness_calls *readiness_of(const rota_io *io) {
  return *(const struct readiness_calls *const *)(const void *)io;
}

#endif
