/* Polling up to a limit, and keeping the record of how that went. */
#include "runtime/context/spin.h"

#include "groups/base/common.h"
#include "runtime/os/os.h"

enum {
  POLLS_PER_CLOCK_READ = 16,
  FAILURES_FORGIVEN = 2, /* so that one hiccup does not end a good run */
  MOST_FAILURES = FAILURES_FORGIVEN + 7,
};

static enum spin_poll poll_until_limit(spin_poll_fn poll, void *arg) {
  for (uint64_t start = 0, spun = 0; spun < SPIN_LIMIT;) {
    for (unsigned i = 0; i < POLLS_PER_CLOCK_READ; i++) {
      cpu_relax();
      enum spin_poll answer = poll(arg, spun);
      if (answer != SPIN_AGAIN)
        return answer;
    }
    uint64_t now = uv_hrtime();
    start = start ? start : now;
    spun = now - start;
  }
  return poll(arg, SPIN_LIMIT) == SPIN_DONE ? SPIN_DONE : SPIN_FAILED;
}

bool rota__spin(struct spin_record *record, spin_poll_fn poll, void *arg) {
  enum spin_poll answer = poll(arg, 0);
  if (answer != SPIN_AGAIN)
    return answer == SPIN_DONE;
  if (record->skips > 0) {
    record->skips--;
    return false;
  }
  answer = poll_until_limit(poll, arg);
  if (answer == SPIN_DONE) {
    record->failures = 0;
  } else if (answer == SPIN_FAILED) {
    if (record->failures < MOST_FAILURES)
      record->failures++;
    if (record->failures > FAILURES_FORGIVEN)
      record->skips = (uint8_t)(1U << (record->failures - FAILURES_FORGIVEN));
  }
  return answer == SPIN_DONE;
}

void rota__spin_for(uint64_t ns) {
  for (uint64_t deadline = uv_hrtime() + ns; uv_hrtime() < deadline;)
    cpu_relax();
}

uint64_t rota__back_off(uint64_t *since) {
  uint64_t now = uv_hrtime();
  *since = *since ? *since : now;
  rota__os_doze(pause_after(now - *since));
  return now - *since;
}
