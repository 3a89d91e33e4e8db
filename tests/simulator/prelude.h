/* Comes before each of the library's sources. It makes spinning and atomic writes take virtual
 * time, so that spins end, and so that a thread can be preempted while it holds a lock. */
#ifndef ROTA_TESTS_SIMULATOR_PRELUDE_H
#define ROTA_TESTS_SIMULATOR_PRELUDE_H

#include "groups/base/common.h"

void charge_for_pause(void);
void charge_for_atomic(void);

#define cpu_relax() charge_for_pause()

#undef atomic_exchange
#define atomic_exchange(object, value)                                                             \
  (charge_for_atomic(), atomic_exchange_explicit(object, value, memory_order_seq_cst))

#undef atomic_compare_exchange_weak
#define atomic_compare_exchange_weak(...)                                                          \
  (charge_for_atomic(), atomic_compare_exchange_strong(__VA_ARGS__))

#endif
