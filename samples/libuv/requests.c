/* A task on a fiber awaits libuv's file, DNS and process requests, in plain sequential code. It
 * starts each on the loop of its own thread, and blocks until the callback unblocks it. Meanwhile
 * the thread is free for other tasks. Since the task waits, the requests can be on its stack.
 *
 * Output:
 *   /dev/null is a character device
 *   localhost is 127.0.0.1
 *   the shell exited with 7
 */
#include "sample.h"

#include <sys/stat.h>
#include <uv.h>

/* `started` is what the libuv call returned. A request that was refused never calls back. */
static void await(int started) {
  CHECK(started);
  CHECK(rota_context_block());
}

static void on_file(uv_fs_t *request) {
  CHECK(rota_context_unblock(request->data));
}

static void describe_file(uv_loop_t *loop, const char *path) {
  uv_fs_t request = {.data = rota_context_current()};
  await(uv_fs_stat(loop, &request, path, on_file));
  CHECK((int)request.result);
  printf("%s is %s character device\n", path, S_ISCHR(request.statbuf.st_mode) ? "a" : "no");
  uv_fs_req_cleanup(&request);
}

struct lookup {
  rota_context *waiter;
  int status;
  struct addrinfo *addresses;
};

static void on_addresses(uv_getaddrinfo_t *request, int status, struct addrinfo *addresses) {
  struct lookup *lookup = request->data;
  lookup->status = status;
  lookup->addresses = addresses;
  CHECK(rota_context_unblock(lookup->waiter));
}

static void look_up(uv_loop_t *loop, const char *host) {
  struct lookup lookup = {.waiter = rota_context_current()};
  uv_getaddrinfo_t request = {.data = &lookup};
  struct addrinfo hints = {.ai_family = AF_INET};
  await(uv_getaddrinfo(loop, &request, on_addresses, host, NULL, &hints));
  CHECK(lookup.status);
  char text[INET_ADDRSTRLEN];
  CHECK(uv_ip4_name((struct sockaddr_in *)lookup.addresses->ai_addr, text, sizeof text));
  printf("%s is %s\n", host, text);
  uv_freeaddrinfo(lookup.addresses);
}

struct child {
  rota_context *waiter;
  int status;
};

static void on_closed(uv_handle_t *process) {
  struct child *child = process->data;
  CHECK(rota_context_unblock(child->waiter));
}

/* libuv uses a handle until it is closed, so only then may the task go on. */
static void on_ended(uv_process_t *process, int64_t status, int signal) {
  struct child *child = process->data;
  child->status = signal ? 128 + signal : (int)status;
  uv_close((uv_handle_t *)process, on_closed);
}

static void run_shell(uv_loop_t *loop, char *command) {
  struct child child = {.waiter = rota_context_current()};
  uv_process_t process = {.data = &child};
  char *arguments[] = {(char[]){"sh"}, (char[]){"-c"}, command, NULL};
  uv_process_options_t options = {.file = arguments[0], .args = arguments, .exit_cb = on_ended};
  await(uv_spawn(loop, &process, &options));
  printf("the shell exited with %d\n", child.status);
}

static void make_requests(void *arg) {
  (void)arg;
  uv_loop_t *loop = allocated(rota_context_loop());
  describe_file(loop, "/dev/null");
  look_up(loop, "localhost");
  run_shell(loop, (char[]){"exit 7"});
}

int main(void) {
  rota_scheduler *scheduler;
  CHECK(rota_scheduler_create(&scheduler, &(rota_policy){.kind = ROTA_FIBERS}));
  CHECK(rota_scheduler_schedule(scheduler, make_requests, NULL));
  release_and_wait(scheduler);
  return 0;
}
