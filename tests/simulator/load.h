/* Work for the scenarios, and the truth about it: what has really run, whatever Rota believes. */
#ifndef ROTA_TESTS_SIMULATOR_LOAD_H
#define ROTA_TESTS_SIMULATOR_LOAD_H

#include "runtime/pool/pool.h"
#include "tests/simulator/kernel.h"

#include <rota/rota.h>

/* Ways to keep a scheduler busy with short steps. */
enum kind {
  ENDS,    /* tasks that queue their successors on a group */
  CHAINS,  /* tasks that start their successors locally */
  YIELDS,  /* tasks that yield between steps */
  SLEEPS,  /* tasks that call rota_sleep between steps */
  RALLIES, /* pairs of tasks that wake each other */
  FORKS,   /* a tree of rota_invoke */
  LOOPS,   /* a rota_parallel_for */
  SCOPES,  /* a scope with many tasks */
  NAPS,    /* tasks that also sleep in the kernel */
  LOCKS,   /* tasks that take some steps under one mutex */
  KINDS
};
extern const char *const kind_names[KINDS];

/* Which kinds of scheduler a run has. In the last two they alternate. */
enum lineup { THREADS, FIBERS, THREADS_FIRST, FIBERS_FIRST, LINEUPS };
extern enum lineup lineup;

/* A scheduler. */
struct team {
  rota_scheduler *scheduler;
  struct pool *pool; /* NULL once it has been released */
  rota_group *group;
  rota_mutex mutex;
  uint64_t step; /* of its load */
  bool is_stopping;

  uint64_t work;      /* CPU time in steps that are over */
  unsigned running;   /* tasks that are in a step, or asleep in the kernel */
  unsigned deadlines; /* whose callbacks have yet to start */

  /* For rules.c. */
  unsigned searching;
  unsigned last_held, last_share;
  uint64_t last_resumed;
};

enum { MOST_TEAMS = 102 };
extern struct team teams[MOST_TEAMS];
extern unsigned team_count;
extern unsigned stalls_reported;

#define OK(call) require_ok(call, #call)
void require_ok(int error, const char *call);

/* The lineup decides its kind. */
struct team *new_team(rota_policy policy);
/* The same for the default scheduler. */
struct team *default_team(void);

/* Has enough tasks of this kind run, until the team stops, that they could fill `cpus`. */
void start_load(struct team *team, enum kind kind, unsigned cpus);

/* A task that must run exactly once. */
struct errand {
  struct team *team;
  void (*fn)(struct errand *errand); /* may be NULL */
  void *arg;
  uint64_t due_at, started_at, ended_at; /* the last two are 0 until then */
  struct errand *older;
};
struct errand *new_errand(struct team *team, void (*fn)(struct errand *errand), void *arg);
void run_errand(void *arg);
int run_errand_task(void *errand);
/* Makes one, and queues it on the default group. */
struct errand *submit(struct team *team, void (*fn)(struct errand *errand), void *arg);
void submit_many(struct team *team, unsigned count, void (*fn)(struct errand *errand), void *arg);

/* For tasks. */
void compute(struct team *team, uint64_t ns);
void block(struct team *team, uint64_t ns);
/* These reach no boundary until the team stops. */
void spin_until_stop(struct errand *errand);
void block_until_stop(struct errand *errand);

/* For the scenario's own thread. */
void let_pass(uint64_t ns);
/* Waits until the time or count is at least `goal`, and fails if that takes very long. */
void await(const uint64_t *value, uint64_t goal, const char *what);
/* Returns how late it started. */
uint64_t await_start(const struct errand *errand);
/* How much of all the CPUs' time goes to the team's steps during the next `ns`. */
double part_of_machine(const struct team *team, uint64_t ns);
unsigned threads_of(const struct team *team);
/* These two are of all threads but the caller. */
double cpus_used_during(uint64_t ns);
unsigned wakeups_of_others(void);

void stop_team(struct team *team);
/* Stops every team and shuts Rota down. Fails unless all work has run and all threads are gone. */
void finish_run(void);

#endif
