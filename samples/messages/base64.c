/* Encodes standard input as base64, on every CPU. Blocks are read one at a time, encoded in
 * parallel and written in the order in which they were read. Only a few are under way at once, so
 * memory does not grow with the input, however slowly the output is taken.
 *
 * Reads and writes are Rota's waits, and get the current token. So a failed write or Ctrl-C ends
 * them at once, even while no input comes. */
#include "sample.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { LINE_BYTES = 57, LINE_CHARACTERS = 76, LINES = 1024 };

struct block {
  size_t size, text_size;
  unsigned char bytes[LINES * LINE_BYTES];
  char text[LINES * (LINE_CHARACTERS + 1)];
};

static rota_io *input, *output;
static bool input_ended; /* Belongs to the source. A terminal would say so only once. */

static int fail(const char *what, int error) {
  if (error != ROTA_ECANCELED)
    fprintf(stderr, "%s: %s\n", what, rota_strerror(error));
  return error;
}

/* Only the last block may be short, or there would be padding in the middle of the text. */
static int read_block(void *item, void *arg) {
  (void)arg;
  struct block *block = item;
  block->size = 0;
  while (block->size < sizeof block->bytes && !input_ended) {
    size_t got;
    int error = rota_io_read(input, block->bytes + block->size, sizeof block->bytes - block->size,
                             &got, ROTA_FOREVER, rota_current_token());
    if (error)
      return fail("standard input", error);
    block->size += got;
    input_ended = got == 0;
  }
  return block->size > 0 ? 0 : ROTA_ECLOSED;
}

/* Four characters for one to three bytes. */
static void encode_group(const unsigned char *bytes, size_t count, char *text) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  uint32_t bits = 0;
  for (size_t i = 0; i < 3; i++)
    bits = bits << 8 | (i < count ? bytes[i] : 0U);
  for (size_t i = 0; i < 4; i++)
    text[i] = (char)(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
}

static int encode_block(void *item, void *arg) {
  (void)arg;
  struct block *block = item;
  char *text = block->text;
  for (size_t done = 0; done < block->size;) {
    size_t count = block->size - done < 3 ? block->size - done : 3;
    encode_group(block->bytes + done, count, text);
    text += 4;
    done += count;
    if (done % LINE_BYTES == 0 || done == block->size)
      *text++ = '\n';
  }
  block->text_size = (size_t)(text - block->text);
  return 0;
}

static int write_block(void *item, void *arg) {
  (void)arg;
  const struct block *block = item;
  int error = rota_io_write(output, block->text, block->text_size, NULL, ROTA_FOREVER,
                            rota_current_token());
  return error ? fail("standard output", error) : 0;
}

static int encode_stream(void *arg) {
  (void)arg;
  const rota_stage stages[] = {{.fn = encode_block, .parallel = true}, {.fn = write_block}};
  return rota_pipeline_run(&(rota_pipeline){
      .item_size = sizeof(struct block), .source = read_block, .stages = stages, .stage_count = 2});
}

/* Encodes until the end of the input, an error, or one of `signals`, which stays pending. */
static int encode_until(const sigset_t *signals) {
  int fd = signalfd(-1, signals, 0), result;
  rota_io *signaled;
  rota_token *stop;
  rota_task *task;
  CHECK(rota_io_open(&signaled, fd));
  CHECK(rota_token_create(&stop, NULL));
  CHECK(rota_task_start(&task, encode_stream, NULL, &(rota_task_options){.token = stop}));
  CHECK(
      rota_select((rota_choice[]){{.task = task}, {.readable = signaled}}, 2, ROTA_FOREVER, NULL));
  rota_token_cancel(stop);
  CHECK(rota_task_wait(task, ROTA_FOREVER, &result));
  rota_task_release(task);
  rota_token_release(stop);
  rota_io_release(signaled);
  close(fd);
  return result;
}

int main(void) {
  /* A pipe is non-blocking while it has a rota_io, also for other programs that share it. So a
   * signal must not end the process until both are released. */
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  signal(SIGPIPE, SIG_IGN);

  CHECK(rota_io_open(&input, STDIN_FILENO));
  CHECK(rota_io_open(&output, STDOUT_FILENO));
  int error = encode_until(&signals);
  rota_io_release(output);
  rota_io_release(input);
  pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
  return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
