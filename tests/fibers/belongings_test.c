/* What belongs to a task stays with it across a wait, and its neighbours on the thread see none of
 * it. */
#include "tests/fibers/stage.h"
#include "tests/fibers/turns.h"
#include "tests/safety/modes.h"

#include <errno.h>

static void keep_errno(enum turn own) {
  int value = own == FIRST ? EDOM : ERANGE;
  errno = value;
  let_other_run(own);
  CHECK_EQUAL(errno, value);
}

static void errno_is_kept(void **state UNUSED) {
  take_turns(keep_errno);
}

static void keep_float_mode(enum turn own) {
  unsigned mode = own == FIRST ? STRAY : UPWARD;
  check_mode(as_arg(STANDARD));
  set_mode(mode);
  let_other_run(own);
  check_mode(as_arg(mode));
}

static void the_floating_point_mode_is_kept(void **state UNUSED) {
  take_turns(keep_float_mode);
}

static void keep_attachments(enum turn own) {
  CHECK(rota_current_get() == scene.scheduler);
  CHECK_EQUAL(rota_current_detach(), ROTA_EDETACH);
  CHECK_OK(rota_current_create(NULL));
  int64_t lower = rota_current_id();
  CHECK_OK(rota_current_create(&(rota_policy){.kind = ROTA_FIBERS}));
  int64_t upper = rota_current_id();
  let_other_run(own);
  CHECK_EQUAL(rota_current_id(), upper);
  CHECK_OK(rota_current_detach());
  CHECK_EQUAL(rota_current_id(), lower);
  CHECK_OK(rota_current_detach());
  CHECK(rota_current_get() == scene.scheduler);
}

static void attachments_are_kept(void **state UNUSED) {
  take_turns(keep_attachments);
}

static enum turn canceled;

static void keep_cancellation(enum turn own) {
  CHECK(!rota_is_canceled());
  if (own == canceled)
    rota_token_cancel(token_of(own));
  let_other_run(own);
  CHECK_EQUAL(rota_is_canceled(), own == canceled);
}

static void a_task_that_was_canceled_stays_so(void **state UNUSED) {
  canceled = FIRST;
  take_turns(keep_cancellation);
}

static void a_task_is_not_canceled_with_its_neighbour(void **state UNUSED) {
  canceled = SECOND;
  take_turns(keep_cancellation);
}

static void keep_mutex(enum turn own) {
  static rota_mutex mutexes[2];
  CHECK_OK(rota_mutex_lock(&mutexes[own]));
  if (own == SECOND) {
    CHECK_EQUAL(rota_mutex_unlock(&mutexes[FIRST]), ROTA_EUNBALANCED);
    CHECK_EQUAL(rota_mutex_try_lock(&mutexes[FIRST]), ROTA_EBUSY);
    CHECK_EQUAL(rota_mutex_lock_for(&mutexes[FIRST], 1), ROTA_ETIMEDOUT);
  }
  let_other_run(own);
  CHECK_EQUAL(rota_mutex_lock(&mutexes[own]), ROTA_EDEADLOCK);
  CHECK_OK(rota_mutex_unlock(&mutexes[own]));
}

static void a_mutex_is_owned_by_the_task(void **state UNUSED) {
  take_turns(keep_mutex);
}

static void keep_scope(enum turn own) {
  static rota_scope scopes[2];
  rota_scope_init(&scopes[own], NULL);
  if (own == SECOND)
    CHECK_EQUAL(rota_scope_wait(&scopes[FIRST]), ROTA_EINVAL);
  let_other_run(own);
  rota_scope_spawn(&scopes[own], return_arg, as_arg(1 + own));
  CHECK_EQUAL(rota_scope_wait(&scopes[own]), 1 + own);
}

static void a_scope_is_owned_by_the_task(void **state UNUSED) {
  take_turns(keep_scope);
}

static void keep_context(enum turn own) {
  static rota_context *contexts[2];
  contexts[own] = rota_context_current();
  int64_t id = rota_context_id(contexts[own]);
  CHECK(own == FIRST || contexts[FIRST] != contexts[SECOND]);
  let_other_run(own);
  CHECK(rota_context_current() == contexts[own]);
  CHECK_EQUAL(rota_context_id(contexts[own]), id);
}

static void the_context_and_its_id_are_kept(void **state UNUSED) {
  take_turns(keep_context);
}

static void keep_oversubscription(enum turn own) {
  CHECK_EQUAL(rota_oversubscribe_end(), ROTA_EUNBALANCED);
  for (unsigned i = 0; i <= own; i++)
    CHECK_OK(rota_oversubscribe_begin());
  let_other_run(own);
  for (unsigned i = 0; i <= own; i++)
    CHECK_OK(rota_oversubscribe_end());
  CHECK_EQUAL(rota_oversubscribe_end(), ROTA_EUNBALANCED);
}

static void the_depth_of_oversubscription_is_kept(void **state UNUSED) {
  take_turns(keep_oversubscription);
  eventually(stats_of(scene.scheduler).slots == 1);
}

static void oversubscribe_wait_and_hold(void *unused) {
  CHECK_OK(rota_oversubscribe_begin());
  await_event(scene.event);
  hold_asleep(unused);
}

static void a_task_still_has_its_extra_slot_after_a_wait(void **state UNUSED) {
  schedule_many(scene.scheduler, 1, oversubscribe_wait_and_hold);
  await_blocked(1);
  run_as_task(scene.scheduler, do_nothing, NULL);
  rota_event_set(scene.event);
  assert_true(latch_wait(&scene.started, 1));
  run_as_task(scene.scheduler, do_nothing, NULL);
  gate_open(&scene.go);
  eventually(stats_of(scene.scheduler).slots == 1);
}

static rota_context *_Atomic blockers[2];

static void wait_then_block(void *number) {
  blockers[as_number(number)] = rota_context_current();
  await_event(scene.event);
  CHECK_OK(rota_context_block());
  log_word(as_number(number) ? "second" : "first");
}

static void a_permit_is_kept_for_its_own_task(void **state UNUSED) {
  schedule_many(scene.scheduler, 2, wait_then_block);
  await_blocked(2);
  run_as_task(scene.scheduler, unblock_context, blockers[1]);
  assert_int_equal(rota_context_unblock(blockers[1]), ROTA_EUNBALANCED);
  rota_event_set(scene.event);
  assert_true(latch_wait(&scene.finished, 1));
  await_blocked(1);
  unblock_context(blockers[0]);
  assert_true(latch_wait(&scene.finished, 2));
  assert_string_equal(order_log_text(&scene.log), "second first");
}

static void check_group_across_a_wait(void *group) {
  CHECK(rota_context_group() == group);
  wait_for_event(NULL);
  CHECK(rota_context_group() == group);
}

static void the_group_is_kept(void **state UNUSED) {
  for (size_t i = 0; i < 3; i++) {
    rota_group *group = new_group(scene.scheduler, NULL);
    assert_int_equal(rota_group_schedule(group, check_group_across_a_wait, group), 0);
    rota_group_release(group);
  }
  await_blocked(3);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON_ONE_THREAD(errno_is_kept),
      ON_ONE_THREAD(the_floating_point_mode_is_kept),
      ON_ONE_THREAD(attachments_are_kept),
      ON_ONE_THREAD(a_task_that_was_canceled_stays_so),
      ON_ONE_THREAD(a_task_is_not_canceled_with_its_neighbour),
      ON_ONE_THREAD(a_mutex_is_owned_by_the_task),
      ON_ONE_THREAD(a_scope_is_owned_by_the_task),
      ON_ONE_THREAD(the_context_and_its_id_are_kept),
      ON_ONE_THREAD(the_depth_of_oversubscription_is_kept),
      ON_FIBERS(a_task_still_has_its_extra_slot_after_a_wait, 1),
      ON_ONE_THREAD(a_permit_is_kept_for_its_own_task),
      ON_ONE_THREAD(the_group_is_kept),
  };
  return RUN_TESTS(tests, argc, argv);
}
