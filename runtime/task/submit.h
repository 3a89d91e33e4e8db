/* Offering work to an executor whose queue may be full. */
#ifndef ROTA_RUNTIME_TASK_SUBMIT_H
#define ROTA_RUNTIME_TASK_SUBMIT_H

#include "runtime/scheduler/executor.h"

/* For work that `offer(executor, work)` has been refused ROTA_EFULL for. Offers it again whenever
 * there may be room, and returns the last answer, or ROTA_EDEADLOCK. */
int rota__offer_when_room(rota_executor *executor, uint64_t timeout_ms,
                          int (*offer)(rota_executor *executor, void *work), void *work);

#endif
