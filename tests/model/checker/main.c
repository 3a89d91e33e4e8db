/* Usage: checker MODULE [PREFIX [FIRST_SEED COUNT]]
 *
 * Loads the module, which holds Rota and the scenarios, and runs each scenario whose name starts
 * with PREFIX once for each seed. The module's variables are put back before each run. The first
 * failure prints its seed and the steps that led to it, and ends the program with status 1. */
#include "tests/model/checker/checker.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_SCENARIOS = 256, STEPS_KEPT = 2048, EXIT_USAGE = 2 };
#define SPACE_ADDRESS ((void *)0x200000000000) /* NOLINT(performance-no-int-to-ptr) */

struct space *space;

static const struct scenario *scenarios[MAX_SCENARIOS], *current;
static unsigned scenario_count;
static uint64_t seed;

static struct {
  const char *path;
  char *base, *variables;
  const char *tls;
  void *initial_variables;
  size_t variables_size, tls_size;
} module;

static struct step {
  const char *action;
  const void *address, *site;
  uint64_t value;
  unsigned thread;
} steps[STEPS_KEPT];
static size_t step_count;

void model_register(const struct scenario *scenario) {
  CHECK(scenario_count < MAX_SCENARIOS);
  scenarios[scenario_count++] = scenario;
}

uintptr_t module_offset(const void *site) {
  /* Less 1, to get from a return address into the call. A site in the checker counts as 0. */
  uintptr_t offset = (uintptr_t)site - (uintptr_t)module.base - 1;
  return offset < (uintptr_t)(module.variables - module.base) ? offset : 0;
}

void module_init_tls(char *tls) {
  memset(tls, 0, TLS_SIZE);
  memcpy(tls, module.tls, module.tls_size);
}

void trace(const char *action, const void *address, uint64_t value) {
  steps[step_count++ % STEPS_KEPT] =
      (struct step){action, address, running->site, value, running->id};
}

void model_fail(const char *format, ...) {
  for (size_t i = step_count > STEPS_KEPT ? step_count - STEPS_KEPT : 0; i < step_count; i++) {
    const struct step *step = &steps[i % STEPS_KEPT];
    printf("%5zu thread %u: %-11s %p %#" PRIx64 " @%#zx\n", i, step->thread, step->action,
           step->address, step->value, (size_t)module_offset(step->site));
  }
  threads_describe();
  printf("FAILED %s, seed %" PRIu64 ": ", current ? current->name : "to start", seed);
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  printf("\n");
  (void)fflush(stdout);
  _exit(current ? EXIT_FAILURE : EXIT_USAGE);
}

static void on_crash(int signal) {
  model_fail("crash, signal %d", signal);
}

static void catch_crashes(void) {
  static char stack[STACK_SIZE];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGBUS, &action, NULL);
  sigaction(SIGILL, &action, NULL);
  sigaction(SIGFPE, &action, NULL);
}

static int find_segments(struct dl_phdr_info *info, size_t size, void *arg) {
  (void)size;
  (void)arg;
  if (strcmp(info->dlpi_name, module.path) != 0)
    return 0;
  module.base = (char *)info->dlpi_addr; /* NOLINT(performance-no-int-to-ptr) */
  for (unsigned i = 0; i < info->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &info->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
      CHECK(!module.variables);
      module.variables = module.base + segment->p_vaddr;
      module.variables_size = segment->p_memsz;
    } else if (segment->p_type == PT_TLS) {
      CHECK(segment->p_memsz + sizeof(int) <= TLS_SIZE);
      module.tls = module.base + segment->p_vaddr;
      module.tls_size = segment->p_filesz;
    }
  }
  return 1;
}

static void load_module(const char *path) {
  module.path = realpath(path, NULL);
  if (!module.path || !dlopen(module.path, RTLD_NOW))
    model_fail("cannot load %s: %s", path, module.path ? dlerror() : "no such file");
  CHECK(dl_iterate_phdr(find_segments, NULL) == 1);
  module.initial_variables = malloc(module.variables_size);
  CHECK(module.initial_variables);
  memcpy(module.initial_variables, module.variables, module.variables_size);
}

static void explore(uint64_t first_seed, uint64_t count) {
  uint64_t total_steps = 0;
  for (seed = first_seed; seed - first_seed < count; seed++) {
    memcpy(module.variables, module.initial_variables, module.variables_size);
    step_count = 0;
    threads_run(current->run, seed);
    total_steps += step_count;
  }
  printf("passed %s: %" PRIu64 " seeds, %" PRIu64 " steps\n", current->name, count, total_steps);
}

int main(int argc, char **argv) {
  if (argc != 2 && argc != 3 && argc != 5)
    model_fail("usage: checker MODULE [PREFIX [FIRST_SEED COUNT]]");
  clearenv(); /* Rota's own variables would change what a seed does */
  space = mmap(SPACE_ADDRESS, sizeof *space, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(space != MAP_FAILED);
  catch_crashes();
  load_module(argv[1]);
  const char *prefix = argc > 2 ? argv[2] : "";
  for (unsigned i = 0; i < scenario_count; i++) {
    if (strncmp(scenarios[i]->name, prefix, strlen(prefix)) != 0)
      continue;
    current = scenarios[i];
    if (argc == 5)
      explore(strtoull(argv[3], NULL, 10), strtoull(argv[4], NULL, 10));
    else
      explore(0, current->seeds);
  }
  if (!current)
    model_fail("no scenario's name starts with \"%s\"", prefix);
  (void)fflush(stdout);
  _exit(EXIT_SUCCESS); /* the module's destructors cannot run outside a run */
}
