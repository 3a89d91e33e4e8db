/* An interest is one poller's poll of one rota_io. It outlasts a wait, so that a fiber which waits
 * again makes no system call for that. The poll stops when the descriptor is ready and nobody is
 * waiting, and the interest goes when the io is closed or the poller is emptied. */
#ifndef ROTA_RUNTIME_IO_INTEREST_H
#define ROTA_RUNTIME_IO_INTEREST_H

#include "runtime/io/io_state.h"
#include "runtime/io/poller.h"

/* These two need the io's lock. The first has the end's poller wake its node once the descriptor
 * is ready, and returns false if it cannot. The second asks every poller to let go of a closed io.
 */
bool rota__interest_ask(struct io_end *end);
void rota__interests_withdraw(rota_io *io);

/* For the poller's thread. The first carries out the requests that it has been left. */
void rota__interests_serve(struct io_poller *poller);
void rota__interests_drop_all(struct io_poller *poller);

#endif
