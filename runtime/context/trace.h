/* The way up to observe/trace.c. While no trace is on, a place that would write to one costs a load
 * and a branch. */
#ifndef ROTA_RUNTIME_CONTEXT_TRACE_H
#define ROTA_RUNTIME_CONTEXT_TRACE_H

#include "groups/base/common.h"

struct tracer {
  _Alignas(CACHE_LINE) _Atomic unsigned session; /* 0: off */

  /* Fixed once the library is loaded. */
  void (*start_from_environment)(void); /* only the first call does anything */
  /* Begins a span on the caller's track, named by up to `limit` bytes of `name`. Returns what to
   * pass to trace_end. */
  unsigned (*begin)(const char *category, const char *name, size_t limit);
  void (*end)(unsigned session);
  void (*steal)(unsigned jobs);
  void (*slots)(int64_t scheduler_id, unsigned held, unsigned allowed);
};
extern struct tracer rota__tracer;

static inline bool is_tracing(void) {
  return unlikely(load_relaxed(&rota__tracer.session));
}

static inline unsigned trace_begin(const char *category, const char *name) {
  return is_tracing() ? rota__tracer.begin(category, name, SIZE_MAX) : 0;
}

static inline void trace_end(unsigned session) {
  if (unlikely(session))
    rota__tracer.end(session);
}

#endif
