/* membarrier: a fence in every thread of the process, at the request of one. */
#include "runtime/os/os.h"

#include "runtime/os/keep_errno.h"

#include <linux/membarrier.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STORES_ARRIVE_MS 10U /* thousands of times what a CPU takes to empty its store buffer */

/* False at first, since in a static link the program's constructors run before the one here. */
static atomic_bool is_quick;

/* At load, since with a second thread it takes milliseconds. A forked child inherits it. */
__attribute__((constructor)) static void register_process(void) {
  KEEP_ERRNO;
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0)
    atomic_store(&is_quick, true);
}

bool rota__os_fence_is_quick(void) {
  return atomic_load(&is_quick);
}

void rota__os_fence_all_threads(void) {
  KEEP_ERRNO;
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0)
    return;
  /* The program has entered a sandbox since it was loaded, or the kernel is out of memory. */
  atomic_store(&is_quick, false);
  uv_sleep(STORES_ARRIVE_MS);
}
