/* The library's one set of pthread_atfork handlers. */
#include "runtime/os/generation.h"

#include <pthread.h>
#include <stddef.h>

unsigned rota__generation;

static struct child_reset *resets;

static void before(void) {
  for (const struct child_reset *reset = resets; reset; reset = reset->next)
    if (reset->before)
      reset->before();
}

static void in_parent(void) {
  for (const struct child_reset *reset = resets; reset; reset = reset->next)
    if (reset->in_parent)
      reset->in_parent();
}

static void in_child(void) {
  rota__generation++;
  for (const struct child_reset *reset = resets; reset; reset = reset->next)
    reset->in_child();
}

void rota__reset_in_child(struct child_reset *reset) {
  if (!resets)
    (void)pthread_atfork(before, in_parent, in_child);
  reset->next = resets;
  resets = reset;
}
