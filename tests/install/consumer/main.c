/* A user's program, valid as C and as C++: runs a task that forks, then prints the headers'
 * version. */
#include <rota/rota.h>

#include <stdio.h>

/* Enough forks for the inline path, which uses the library's thread-local variable. */
static int count_leaves(void *arg) {
  int *count = (int *)arg; /* comes as the depth */
  int halves[2] = {*count - 1, *count - 1};
  int error = *count ? rota_invoke(count_leaves, &halves[0], count_leaves, &halves[1]) : 0;
  *count = *count ? halves[0] + halves[1] : 1;
  return error;
}

static int answer(void *arg) {
  (void)arg;
  int count = 14;
  return count_leaves(&count) == 0 && count == 1 << 14 ? 42 : 0;
}

int main(void) {
  rota_task *task;
  int result = 0;
  if (rota_task_start(&task, answer, NULL, NULL) != 0)
    return 1;
  int error = rota_task_wait(task, ROTA_FOREVER, &result);
  rota_task_release(task);
  printf("%d from Rota %d.%d.%d\n", result, ROTA_VERSION_MAJOR, ROTA_VERSION_MINOR,
         ROTA_VERSION_PATCH);
  return error != 0;
}
