/* Priority and affinity. On Linux both belong to a thread, and a new thread inherits them.
 *
 * Without privilege a thread can lower its priority but never raise it again. So a worker is placed
 * once, by itself, as it starts; and what the system would allow is worked out from the kernel's
 * rules, because trying it out would change a thread for good. */
#include "runtime/os/os.h"

#include "policy/settings.h"
#include "runtime/os/cgroup.h"
#include "runtime/os/guards.h"

#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  STRONGEST_NICE = -20,
  WEAKEST_NICE = 19,
  LOW_NICE_STEP = 10,
  HIGH_NICE_STEP = -5,
  HIGHEST_NICE_STEP = -10
};

/* The kernel gives the first user namespace this inode number on every system. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU

static bool is_real_time(int sched_policy) {
  return sched_policy == SCHED_FIFO || sched_policy == SCHED_RR;
}

static int nice_of(pid_t thread) {
  errno = 0;
  int nice = getpriority(PRIO_PROCESS, (id_t)thread);
  return errno ? 0 : nice;
}

void rota__os_placement_of(struct os_placement *out, int thread_id) {
  KEEP_ERRNO;
  int sched_policy = sched_getscheduler(thread_id);
  if (sched_policy < 0)
    sched_policy = SCHED_OTHER;
  *out = (struct os_placement){.sched_policy = sched_policy & ~SCHED_RESET_ON_FORK,
                               .nice = nice_of(thread_id)};

  /* With this flag a thread passes on no raised priority. */
  if (sched_policy & SCHED_RESET_ON_FORK) {
    if (is_real_time(out->sched_policy) || out->sched_policy == SCHED_DEADLINE)
      *out = (struct os_placement){.sched_policy = SCHED_OTHER};
    else if (out->nice < 0)
      out->nice = 0;
  }

  struct sched_param parameters;
  if (is_real_time(out->sched_policy) && sched_getparam(thread_id, &parameters) == 0)
    out->real_time_priority = parameters.sched_priority;

  /* The kernel refuses a mask too small for every CPU that it could have, which is up to 8,192. */
  cpu_set_t sets[8192 / CPU_SETSIZE] = {0};
  sched_getaffinity(thread_id, sizeof sets, sets);
  memcpy(out->affinity, sets, sizeof out->affinity);
}

unsigned rota__os_cpu_count(const struct os_placement *process) {
  KEEP_ERRNO;
  DEFER_CANCEL;
  int cpus = CPU_COUNT_S(sizeof process->affinity, (const cpu_set_t *)process->affinity);
  return cpus <= 1 ? 1 : rota__os_cgroup_limit("", (unsigned)cpus);
}

static bool same_class(const struct os_placement *a, const struct os_placement *b) {
  return a->sched_policy == b->sched_policy && a->real_time_priority == b->real_time_priority;
}

static bool same_affinity(const struct os_placement *a, const struct os_placement *b) {
  return memcmp(a->affinity, b->affinity, sizeof a->affinity) == 0;
}

bool rota__os_placement_equal(const struct os_placement *a, const struct os_placement *b) {
  return same_class(a, b) && a->nice == b->nice && same_affinity(a, b);
}

static void take_class(struct os_placement *placement, const struct os_placement *from) {
  placement->sched_policy = from->sched_policy;
  placement->real_time_priority = from->real_time_priority;
}

void rota__os_placement_follow(struct os_placement *placement, const struct os_placement *before,
                               const struct os_placement *after) {
  if (!same_class(before, after))
    take_class(placement, after);
  if (before->nice != after->nice)
    placement->nice = after->nice;
  if (!same_affinity(before, after))
    memcpy(placement->affinity, after->affinity, sizeof placement->affinity);
}

static void step_nice(struct os_placement *placement, int step) {
  placement->nice += step;
  if (placement->nice < STRONGEST_NICE)
    placement->nice = STRONGEST_NICE;
  if (placement->nice > WEAKEST_NICE)
    placement->nice = WEAKEST_NICE;
}

static void take_priority(struct os_placement *placement, rota_priority priority,
                          const struct os_placement *creator) {
  switch (priority) {
  case ROTA_PRIORITY_IDLE:
    placement->sched_policy = SCHED_IDLE;
    placement->real_time_priority = 0;
    break;
  case ROTA_PRIORITY_LOW:
    /* Nice means nothing to a real-time thread. */
    if (is_real_time(placement->sched_policy))
      placement->sched_policy = SCHED_OTHER;
    placement->real_time_priority = 0;
    step_nice(placement, LOW_NICE_STEP);
    break;
  case ROTA_PRIORITY_NORMAL:
    break;
  case ROTA_PRIORITY_HIGH:
    step_nice(placement, HIGH_NICE_STEP);
    break;
  case ROTA_PRIORITY_HIGHEST:
    step_nice(placement, HIGHEST_NICE_STEP);
    break;
  case ROTA_PRIORITY_INHERIT:
    take_class(placement, creator);
    placement->nice = creator->nice;
    break;
  }
}

int rota__os_placement_for(struct os_placement *out, const rota_policy *policy,
                           const struct os_placement *process, const struct os_placement *creator) {
  *out = *process;
  take_priority(out, policy->priority, creator);
  if (!rota__policy_has_affinity(policy))
    return 0;
  uint64_t usable[ROTA_MAX_CPUS / 64];
  for (size_t i = 0; i < ROTA_MAX_CPUS / 64; i++)
    usable[i] = process->affinity[i] & policy->affinity[i];
  if (ALL_ZERO(usable))
    return ROTA_EINVAL;
  memcpy(out->affinity, usable, sizeof usable);
  return 0;
}

/* Orders what nice cannot: idle, then ordinary, then each real-time priority. */
static int class_strength(const struct os_placement *placement) {
  return placement->sched_policy == SCHED_IDLE ? -1 : placement->real_time_priority;
}

int rota__os_placement_rank(const struct os_placement *placement,
                            const struct os_placement *process) {
  if (class_strength(placement) > class_strength(process))
    return ROTA_PRIORITY_HIGHEST;
  if (class_strength(placement) < class_strength(process))
    return placement->sched_policy == SCHED_IDLE ? ROTA_PRIORITY_IDLE : ROTA_PRIORITY_LOW;

  /* Doubled, to compare with the points halfway between the levels. */
  int twice_step = 2 * (placement->nice - process->nice);
  if (twice_step >= LOW_NICE_STEP)
    return ROTA_PRIORITY_LOW;
  if (twice_step > HIGH_NICE_STEP)
    return ROTA_PRIORITY_NORMAL;
  return twice_step > HIGH_NICE_STEP + HIGHEST_NICE_STEP ? ROTA_PRIORITY_HIGH
                                                         : ROTA_PRIORITY_HIGHEST;
}

bool rota__os_placement_apply(const struct os_placement *wanted) {
  KEEP_ERRNO;
  struct os_placement current;
  rota__os_placement_of(&current, 0);

  /* This fails if the CPUs have been taken from the process since; then any CPU will have to do. */
  if (!same_affinity(&current, wanted))
    sched_setaffinity(0, sizeof wanted->affinity, (const cpu_set_t *)wanted->affinity);

  bool has_nice = current.nice == wanted->nice || setpriority(PRIO_PROCESS, 0, wanted->nice) == 0;
  struct sched_param parameters = {.sched_priority = wanted->real_time_priority};
  bool has_class = same_class(&current, wanted) ||
                   pthread_setschedparam(pthread_self(), wanted->sched_policy, &parameters) == 0;
  return has_nice && has_class;
}

static bool limit_reaches(unsigned resource, int needed) {
  struct rlimit limit;
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur >= (rlim_t)needed;
}

static bool has_nice_capability(void) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
  if (syscall(SYS_capget, &header, sets) != 0 || !(sets[0].effective & (1U << CAP_SYS_NICE)))
    return false;
  /* Root in a rootless container has the capability, but it counts only in the first namespace. */
  struct stat user_namespace;
  return stat("/proc/self/ns/user", &user_namespace) != 0 ||
         user_namespace.st_ino == FIRST_USER_NAMESPACE;
}

bool rota__os_priority_allowed(const struct os_placement *wanted,
                               const struct os_placement *process) {
  KEEP_ERRNO;
  bool leaves_idle = process->sched_policy == SCHED_IDLE && wanted->sched_policy != SCHED_IDLE;
  bool needs_nice = wanted->nice < process->nice || leaves_idle;
  bool needs_real_time = wanted->real_time_priority > process->real_time_priority;
  /* RLIMIT_NICE counts up from 1 at the weakest nice. */
  bool within_limits =
      (!needs_nice || limit_reaches(RLIMIT_NICE, WEAKEST_NICE + 1 - wanted->nice)) &&
      (!needs_real_time || limit_reaches(RLIMIT_RTPRIO, wanted->real_time_priority));
  return within_limits || has_nice_capability();
}
