/* Rota's echo server: a task for each connection, on the default scheduler. */
#include "tests/bench/rota/common.h"

#ifdef ROTA_IO_H /* `--library` may name a Rota that has no I/O. */

#include <unistd.h>

static void echo(void *arg) {
  rota_fd fd = (rota_fd)bench_id(arg);
  rota_io *io;
  ok(rota_io_open(&io, fd));
  char buffer[BENCH_ECHO_BUFFER];
  size_t got;
  while (rota_io_read(io, buffer, sizeof buffer, &got, ROTA_FOREVER, NULL) == 0 && got > 0)
    ok(rota_io_write(io, buffer, got, NULL, ROTA_FOREVER, NULL));
  rota_io_release(io);
  close(fd);
}

static void accept_all(void *listener) {
  for (;;) {
    rota_fd fd;
    ok(rota_io_accept(listener, &fd, ROTA_FOREVER, NULL));
    ok(rota_current_schedule(echo, bench_arg((size_t)fd)));
  }
}

void peer_serve(void) {
  rota_io *listener;
  ok(rota_io_open(&listener, bench_listen()));
  ok(rota_current_schedule(accept_all, listener));
}

#endif
