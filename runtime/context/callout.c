/* Queueing callouts, and running them in bounded stack. */
#include "runtime/context/callout.h"

#include "runtime/context/thread.h"
#include "runtime/os/guards.h"

enum { DEEPEST = 16 };

void rota__call_out(struct callout *callout) {
  struct strand *strand = this_strand();
  struct callouts own;
  callouts_defer(strand, &own);
  callout->next = NULL;
  *strand->deferred->end = callout;
  strand->deferred->end = &callout->next;
  callouts_resume(strand, &own, NULL);
}

void rota__callouts_run(struct strand *strand, struct callouts *callouts,
                        const struct callout *cause) {
  struct callouts *outer = strand->calling;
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
