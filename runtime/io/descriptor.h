/* What the calls on a rota_io share. */
#ifndef ROTA_RUNTIME_IO_DESCRIPTOR_H
#define ROTA_RUNTIME_IO_DESCRIPTOR_H

#include "runtime/io/io_state.h"

/* Claims the direction, and counts the caller as a user. Returns 0, ROTA_EBUSY, ROTA_ECLOSED or
 * ROTA_EFORKED. */
int rota__io_begin(rota_io *io, enum io_direction direction);
/* Undoes both. The io may be gone afterwards. */
void rota__io_end(rota_io *io, enum io_direction direction);

/* Between those two. Waits until the descriptor is ready; or if `only_pauses`, for the deadline.
 * Returns 0 if the caller should try again, and otherwise the call's error. */
int rota__io_await(rota_io *io, enum io_direction direction, bool only_pauses, uint64_t deadline,
                   rota_token *token);

#endif
