/* A cancellation that a body sees while its canceler is still in the middle of it. The linker
 * routes one of the library's calls through here, where the canceler can be held. */
#include "tests/parallel/trials.h"

static struct gate has_started, is_marked, has_returned;

void *__real_rota__token_take_deadline(rota_token *marked);
void *__wrap_rota__token_take_deadline(rota_token *marked);

/* A canceler calls it just after it has marked a token that has a deadline. */
void *__wrap_rota__token_take_deadline(rota_token *marked) {
  if (gate_is_open(&has_started)) {
    gate_open(&is_marked);
    gate_wait(&has_returned);
  }
  return __real_rota__token_take_deadline(marked);
}

static void cancel_slowly(void *token) {
  gate_wait(&has_started);
  rota_token_cancel(token);
}

static int give_up(size_t begin, size_t end, void *unused) {
  (void)begin, (void)end, (void)unused;
  CHECK(!rota_is_canceled()); /* an answer that may be remembered */
  gate_open(&has_started);
  gate_wait(&is_marked);
  CHECK(rota_is_canceled());
  return 0;
}

static void an_algorithm_that_a_body_saw_canceled_does_not_succeed(void **state) {
  (void)state;
  uv_thread_t canceler;
  rota_token *token = new_token();
  assert_int_equal(rota_token_cancel_after(token, HOUR_MS), 0);
  assert_int_equal(uv_thread_create(&canceler, cancel_slowly, token), 0);
  int result = rota_parallel_for(0, 1, give_up, NULL, &(rota_parallel_options){.token = token});
  gate_open(&has_returned);
  uv_thread_join(&canceler);
  rota_token_release(token);
  assert_int_equal(result, ROTA_ECANCELED);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      TEST_WITH_WORKERS(an_algorithm_that_a_body_saw_canceled_does_not_succeed, 2),
  };
  return RUN_TESTS(tests, argc, argv);
}
