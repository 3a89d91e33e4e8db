/* Small functions that many tests start as tasks, or run on a thread. */
#include "tests/support/support.h"

void set_event(void *event) {
  rota_event_set(event);
}

void unblock_context(void *context) {
  CHECK_OK(rota_context_unblock(context));
}

int succeed(void *unused) {
  (void)unused;
  return 0;
}

int arrive(void *latch) {
  latch_arrive(latch);
  return 0;
}

int cancel_token(void *token) {
  rota_token_cancel(token);
  return 0;
}

int return_arg(void *result) {
  return (int)as_number(result);
}

void run_on_thread(rota_fn fn, void *arg) {
  uv_thread_t thread;
  if (CHECK_OK(uv_thread_create(&thread, fn, arg)))
    CHECK_OK(uv_thread_join(&thread));
}

int64_t this_stack(void) {
  return 1 + rota_context_id(rota_context_current());
}

bool *stack_flag(void) {
  static bool flags[1 << 20];
  size_t index = (size_t)this_stack();
  return &flags[CHECK(index < COUNT_OF(flags)) ? index : 0];
}
