/* When more threads help: in place of workers that sleep in the kernel, and in place of tasks that
 * wait for a mutex. Pure functions, which the monitor calls at each tick. */
#ifndef ROTA_POLICY_INJECTION_H
#define ROTA_POLICY_INJECTION_H

#include "policy/dispatch.h"

struct injection_facts {
  uint64_t now;
  uint64_t finished;     /* tasks and pieces of work, so far */
  uint64_t resumed;      /* tasks, so far */
  bool has_backlog;      /* work waits for a slot */
  bool has_runnable;     /* a slot holder was running just now, or waiting for a CPU */
  bool lock_holder_runs; /* so was the holder of the mutex that a task last had to wait for */
  unsigned cpus;
  unsigned load;  /* runnable threads in the system, other than Rota's working ones */
  unsigned woken; /* holders found to have come out of a sleep that was long, or half as long */
  unsigned awake; /* sleepers caught between naps, while other schedulers are short of CPUs */
  uint64_t lag;   /* for how long a long sleeper can have woken and finished tasks unnoticed */
};

/* What the ticks so far have shown. All zeros at the start of a watch. */
struct injection {
  uint64_t ticked_at, finished, resumed; /* at the last tick */
  uint64_t finished_at;                  /* when `finished` last grew */

  unsigned ceiling;       /* the most sleepers to replace; 0 until a holder sleeps */
  unsigned exempt;        /* long sleepers that are replaced on top of that */
  uint64_t queue_seen_at; /* when long sleepers last finished most of the tasks */
  double shortest_sleep;  /* for each task, in any trial; 0 before the first */
  /* A trial lasts until about every sleeper has finished a task. */
  uint64_t trial_began, trial_finished;
  double sleeper_time;

  unsigned full_load;               /* at this load the CPUs count as busy */
  uint64_t patience, patience_from; /* then one more step needs this long with nothing finished */

  unsigned crowd_step;                    /* how much it last grew by, while nothing runs */
  uint64_t crowd_patience, crowd_grew_at; /* for a step beside a running holder */
};

/* Sets `injected` and `crowd` in `verdict`, which starts as a copy of the one in `counts`. */
void rota__injection_tick(struct injection *injection, const struct slot_counts *counts,
                          const struct injection_facts *facts, struct verdict *verdict);

#endif
