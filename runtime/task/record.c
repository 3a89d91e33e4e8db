/* A task's record, and its ties to the tasks that it waits for.
 *
 * A dependent keeps its sources alive, and they do not keep it. So a when_all or a when_any that
 * nobody can observe any more is freed at once, and with it whatever only it was waiting for. */
#include "runtime/task/task.h"

#include <stdlib.h>
#include <string.h>

enum { IS_COMBINATION = TASK_IS_ALL | TASK_IS_ANY };

rota_task *rota__task_make(uint32_t references) {
  rota_task *task = rota__block_alloc(&this_thread()->blocks);
  if (!task)
    return NULL;
  /* In parts, since gcc clears anything larger with a string instruction that is slow to start. */
  memset(task, 0, 64);
  compiler_barrier();
  memset((char *)task + 64, 0, 64);
  compiler_barrier();
  memset((char *)task + 128, 0, sizeof *task - 128);
  task->frame.root = &task->frame;
  task->frame.is_task = true;
  task->waiters.generation = rota__generation;
  atomic_init(&task->references, references);
  atomic_init(&task->parts, 1);
  return task;
}

void rota__task_discard(rota_task *task) {
  rota__block_free(&this_thread()->blocks, task);
}

void rota_task_reference(rota_task *task) {
  if (task)
    atomic_fetch_add(&task->references, 1);
}

/* Only a source, under its own lock, can reach a task that has no reference. */
static bool reference_unless_abandoned(rota_task *task) {
  uint32_t references = atomic_load(&task->references);
  while (references > 0 &&
         !atomic_compare_exchange_weak(&task->references, &references, references + 1)) {
  }
  return references > 0;
}

static bool drop_reference(rota_task *task) {
  /* The last holder needs no locked instruction, unless a source might add a reference. */
  return task && ((!(task->flags & IS_COMBINATION) && atomic_load(&task->references) == 1) ||
                  atomic_fetch_sub(&task->references, 1) == 1);
}

/* Does nothing unless the input is among its source's dependents. */
static void withdraw(struct input *input) {
  if (!input->source)
    return;
  lock(&input->source->waiters.lock);
  if (input->link && (*input->link = input->next))
    input->next->link = input->link;
  input->link = NULL;
  unlock(&input->source->waiters.lock);
}

/* Frees them, and puts the sources that they were the last to refer to in front of `*dead`. */
static NOINLINE void free_inputs(struct inputs *inputs, rota_task **dead) {
  for (struct input *input = inputs->each; input < inputs->each + inputs->count; input++) {
    if (inputs->dependent->flags & IS_COMBINATION)
      withdraw(input);
    if (drop_reference(input->source)) {
      input->source->next = *dead;
      *dead = input->source;
    }
  }
  free(inputs);
}

/* A chain of sources may be a million long, so this is a loop. */
static void free_tasks(rota_task *dead) {
  for (rota_task *task; (task = dead);) {
    dead = task->next;
    /* In a child of fork(), its sources' lists may be half changed. */
    if (unlikely(task->inputs) && task_is_forked(task))
      continue;
    if (unlikely(task->inputs))
      free_inputs(task->inputs, &dead);
    if (task->frame.token)
      rota_token_release(task->frame.token);
    if (task->delay)
      free(task->delay);
    rota__task_discard(task);
  }
}

void rota_task_release(rota_task *task) {
  if (drop_reference(task)) {
    task->next = NULL;
    free_tasks(task);
  }
}

bool rota__inputs_make(rota_task *task, rota_task *const *sources, size_t count) {
  struct inputs *inputs = count <= (SIZE_MAX - sizeof *inputs) / sizeof *inputs->each
                              ? malloc(sizeof *inputs + count * sizeof *inputs->each)
                              : NULL;
  if (!inputs)
    return false;
  *inputs = (struct inputs){.dependent = task, .count = count};
  for (size_t i = 0; i < count; i++) {
    rota_task_reference(sources[i]);
    inputs->each[i] = (struct input){.source = sources[i], .inputs = inputs};
  }
  task->inputs = inputs;
  task->step = STEP_INPUTS;
  return true;
}

/* Returns false if the source has ended. */
static bool add_to_source(struct input *input) {
  rota_task *source = input->source;
  if (task_has_ended(source))
    return false;
  lock(&source->waiters.lock);
  bool waits = task_mark_awaited(source);
  if (waits) {
    input->link = &source->dependents;
    if ((input->next = source->dependents))
      input->next->link = &input->next;
    source->dependents = input;
    /* Only now may a cancel take a continuation's next step, which withdraws it again. */
    if (input->inputs->dependent->flags & TASK_IS_CONTINUATION)
      atomic_store(&input->inputs->needed, 1);
  }
  unlock(&source->waiters.lock);
  return waits;
}

/* Returns whether the caller now has the dependent's next step. That of a when_all or a when_any
 * has two parts: the input that decides it, and its maker. */
static bool count_end(struct input *input) {
  struct inputs *inputs = input->inputs;
  if (atomic_fetch_sub(&inputs->needed, 1) != 1)
    return false;
  rota_task *dependent = inputs->dependent;
  inputs->last = (size_t)(input - inputs->each);
  return !(dependent->flags & IS_COMBINATION) ||
         (atomic_fetch_sub(&dependent->parts, 1) == 1 && reference_unless_abandoned(dependent));
}

void rota__dependents_take(rota_task *task, rota_task **ready) {
  for (struct input *input = task->dependents; input; input = input->next) {
    input->link = NULL;
    if (count_end(input)) {
      input->inputs->dependent->next = *ready;
      *ready = input->inputs->dependent;
    }
  }
  task->dependents = NULL;
}

bool rota__inputs_await(rota_task *task) {
  struct inputs *inputs = task->inputs;
  store_relaxed(&inputs->needed, task->flags & TASK_IS_ANY ? 1 : (int64_t)inputs->count);
  store_relaxed(&task->parts, 1U + (inputs->count > 0));
  for (size_t i = 0; i < inputs->count && atomic_load(&inputs->needed) > 0; i++)
    if (!add_to_source(&inputs->each[i]))
      (void)count_end(&inputs->each[i]);
  return atomic_fetch_sub(&task->parts, 1) == 1;
}

void rota__inputs_conclude(rota_task *task) {
  struct inputs *inputs = task->inputs;
  int result = task->flags & TASK_IS_ANY ? (int)inputs->last : 0;
  for (size_t i = 0; task->flags & TASK_IS_ALL && i < inputs->count && !result; i++)
    result = load_relaxed(&inputs->each[i].source->result);
  store_relaxed(&task->result, result);
  lock(&task->waiters.lock);
  task->inputs = NULL;
  unlock(&task->waiters.lock);
  rota_task *dead = NULL;
  free_inputs(inputs, &dead);
  free_tasks(dead);
}

/* Moves on from a source that has ended, to the task that it was canceled while waiting for. */
static void skip_source(rota_task *task, struct input *input) {
  rota_task *ended = input->source;
  rota_task *earlier = ended->flags & TASK_IS_CONTINUATION ? ended->inputs->each->source : NULL;
  if (earlier && task_is_forked(earlier))
    earlier = NULL;
  rota_task_reference(earlier);
  if (task->step == STEP_INPUTS)
    task->earlier_result = load_relaxed(&ended->result);
  task->step = STEP_BODY;
  lock(&task->waiters.lock);
  input->source = earlier;
  unlock(&task->waiters.lock);
  rota_task_release(ended);
}

bool rota__inputs_follow(rota_task *task) {
  struct input *input = task->inputs->each;
  for (; input->source; skip_source(task, input)) {
    if (task_has_ended(input->source))
      continue;
    rota_task_reference(task);
    bool waits = add_to_source(input);
    /* A cancel that came before this found nothing to cut short. */
    bool goes_on = waits && task_is_canceled(task) && task_stop_following(task);
    rota_task_release(task);
    if (waits)
      return goes_on;
  }
  return true;
}

void rota__inputs_leave(rota_task *task) {
  struct input *input = task->inputs->each;
  withdraw(input);
  while (input->source && task_has_ended(input->source))
    skip_source(task, input);
}
