/* What the monitor does for a scheduler while work waits for a slot. At each tick it
 * - finds the slot holders that sleep in the kernel, whose slots go to others;
 * - flags a group or a local queue that has been passed over for too long;
 * - lets woken tasks go on without a slot if the holders are stuck;
 * - asks background work that gets too much CPU to step aside;
 * - tries again for a thread that was refused, and reports a stall. */
#ifndef ROTA_RUNTIME_WATCH_H
#define ROTA_RUNTIME_WATCH_H

#include "runtime/starvation.h"

#include <rota/base.h>

/* A lack of threads that is reported once it has lasted a second. */
struct stall {
  uint64_t since; /* 0: there is none */
  bool reported;
};

/* The monitor's alone. Times are in nanoseconds. */
struct watch {
  bool is_on;
  bool owes_second_look; /* see pool.h */
  uint64_t due, interval;
  uint64_t backlog_at;  /* when work last waited for a slot */
  uint64_t finished_at; /* when a task or chunk last finished */
  uint64_t refused_at;
  uint64_t cpu_time, cpu_time_since; /* of the slot holders */
  uint64_t finished, resumed;        /* the counts at the last tick */
  struct starvation starvation;
  struct stall stall;
};

/* Ticks if it is time to. With `contended`, another scheduler wants CPUs, so sleeping holders
 * matter here even with no work waiting. Returns when to come back. */
uint64_t rota__watch_tick(rota_scheduler *scheduler, uint64_t now, bool contended);

void rota__stall_track(struct stall *stall, bool stalled, uint64_t now,
                       const rota_scheduler *scheduler, const char *cause);

#endif
