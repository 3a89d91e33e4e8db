/* Queueing callouts, and running them in bounded stack. */
#include "runtime/context/callout.h"

#include "runtime/context/thread.h"
#include "runtime/os/guards.h"

enum { DEEPEST = 16 };

int (*rota__callouts_schedule)(rota_fn fn, void *arg);

static void call_out_chain(void *first) {
  struct strand *strand = this_strand();
  struct callouts own;
  callouts_defer(strand, &own);
  *strand->deferred->end = first;
  while (*strand->deferred->end)
    strand->deferred->end = &(*strand->deferred->end)->next;
  callouts_resume(strand, &own, NULL);
}

void rota__call_out(struct callout *callout) {
  callout->next = NULL;
  call_out_chain(callout);
}

bool rota__callouts_are_held_up(const struct strand *strand) {
  const struct callouts *callouts = strand->calling;
  while (callouts && !callouts->first)
    callouts = callouts->outer;
  return callouts;
}

void rota__callouts_pass_on(struct strand *strand) {
  KEEP_ERRNO;
  for (struct callouts *callouts = strand->calling; callouts; callouts = callouts->outer) {
    if (callouts->first && rota__callouts_schedule(call_out_chain, callouts->first) == 0) {
      callouts->first = NULL;
      callouts->end = &callouts->first;
    }
  }
}

void rota__callouts_run(struct strand *strand, struct callouts *callouts,
                        const struct callout *cause) {
  struct callouts *outer = callouts->outer = strand->calling;
  callouts->depth = outer ? outer->depth + 1 : 0;
  /* An executor that runs work inside `submit` would nest a chain of continuations without end. */
  if (callouts->depth >= DEEPEST && outer && outer->running == cause) {
    *outer->end = callouts->first;
    outer->end = callouts->end;
    return;
  }
  strand->calling = callouts;
  for (struct callout *callout; (callout = callouts->first);) {
    callouts->first = callout->next;
    if (!callouts->first)
      callouts->end = &callouts->first;
    callouts->running = callout;
    NO_UNWINDING(callout->run(callout));
  }
  strand->calling = outer;
}
