/* Spinning, for only as long as it has lately paid off. Waking a thread on an idle CPU takes tens
 * of microseconds, so a spin that ends sooner wins; one that does not burns CPU that somebody else
 * may need. After repeated failures a thread sits out more and more chances, then probes again. */
#ifndef ROTA_RUNTIME_CONTEXT_SPIN_H
#define ROTA_RUNTIME_CONTEXT_SPIN_H

#include "policy/timing.h"

#include <stdbool.h>

/* One thread's alone. */
struct spin_record {
  uint8_t failures;
  uint8_t skips; /* chances left to sit out */
};

enum spin_poll {
  SPIN_AGAIN,
  SPIN_DONE,
  SPIN_FAILED,  /* it has gone on for too long */
  SPIN_GIVE_UP, /* for a reason that says nothing of the next spin */
};

/* `spun_ns` lags a little. */
typedef enum spin_poll (*spin_poll_fn)(void *arg, uint64_t spun_ns);

/* Polls at least once and for at most SPIN_LIMIT. Returns whether the answer was SPIN_DONE. */
bool rota__spin(struct spin_record *record, spin_poll_fn poll, void *arg);

/* Spins for a fixed time without touching shared memory. */
void rota__spin_for(uint64_t ns);

/* Backing off: call after each failed try at something that only time will bring. Sleeps for longer
 * each time. `*since` starts as 0. Returns how long the tries have gone on. */
uint64_t rota__back_off(uint64_t *since);

#endif
