/* The client of every server in harness/serving_rows.c, which starts it.
 *
 *   client PORT CONNECTIONS RATE
 *
 * It connects to PORT on 127.0.0.1, and prints 0. Each line of its input is then a trial's number
 * of requests, and it answers with the trial's figure in nanoseconds:
 * - With a RATE of 0, each connection sends its next request when it has the reply to its last. The
 *   figure is the CPU time of the parent process, which is the server, for each request.
 * - Otherwise it sends RATE requests a second, whether or not the replies keep up. The figure is
 * the 99th percentile of the time from when a request was due until its reply.
 *
 * Requests take the connections in turn, and every reply is checked. The client ends with its
 * input, or when a reply is wrong or does not come.
 */
#include "tests/bench/harness/harness.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum {
  REQUEST_BYTES = 64,
  CONNECTIONS_AT_ONCE = 100, /* More could overflow the listener's queue, which costs a second. */
  EVENTS_AT_ONCE = 256,
  PATIENCE_MS = 20000,
  NS_PER_SECOND = 1000000000
};

typedef struct {
  uint64_t words[REQUEST_BYTES / sizeof(uint64_t)];
} message;

typedef struct {
  int fd;
  size_t awaited; /* The request whose reply comes next. */
  size_t got;     /* The bytes of that reply so far. */
  message reply;
} connection;

/* `requests` requests, numbered from 0, on `count` connections. */
typedef struct {
  connection *connections;
  size_t count;
  size_t requests;
  uint64_t interval_ns; /* 0: each reply prompts its connection's next request. */
  uint64_t start_ns;
  size_t sent;
  size_t answered;
  double *delays_ns; /* For each request, if there is an interval. */
} exchange;

static int poller;
static int timer; /* Its events have no connection. */

static message request_for(const exchange *run, size_t id) {
  message request;
  uint64_t first = bench_hash(run->start_ns + id);
  for (size_t i = 0; i < sizeof request.words / sizeof request.words[0]; i++)
    request.words[i] = first + i;
  return request;
}

static uint64_t due_ns(const exchange *run, size_t id) {
  return run->start_ns + id * run->interval_ns;
}

static void send_request(exchange *run, size_t id) {
  message request = request_for(run, id);
  bench_require(send(run->connections[id % run->count].fd, &request, sizeof request,
                     MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof request,
                "the server takes each request");
  run->sent++;
}

/* Setting the timer also takes back its last event, and a time of 0 stops it. */
static void send_due_requests(exchange *run) {
  while (run->sent < run->requests && due_ns(run, run->sent) <= bench_now_ns())
    send_request(run, run->sent);
  uint64_t next = run->sent < run->requests ? due_ns(run, run->sent) : 0;
  struct itimerspec when = {
      .it_value = {(time_t)(next / NS_PER_SECOND), (long)(next % NS_PER_SECOND)}};
  bench_require(timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL) == 0, "the timer is set");
}

static void receive_reply(exchange *run, connection *from) {
  ssize_t got = recv(from->fd, (char *)&from->reply + from->got, sizeof from->reply - from->got, 0);
  bench_require(got > 0, "the server keeps each connection open");
  from->got += (size_t)got;
  if (from->got < sizeof from->reply)
    return;
  size_t id = from->awaited;
  message request = request_for(run, id);
  bench_require(id < run->requests && memcmp(&from->reply, &request, sizeof request) == 0,
                "each reply is its request");
  from->got = 0;
  from->awaited += run->count;
  run->answered++;
  if (run->interval_ns)
    run->delays_ns[id] = bench_ns_since(due_ns(run, id), 1);
  else if (from->awaited < run->requests)
    send_request(run, from->awaited);
}

static void run_exchange(exchange *run) {
  bench_require(run->count > 0 && run->requests > 0, "sizes and counts must be 1 or more");
  for (size_t id = 0; id < run->count; id++)
    run->connections[id].awaited = id;
  run->start_ns = bench_now_ns();
  if (run->interval_ns)
    send_due_requests(run);
  else
    for (size_t id = 0; id < run->count && id < run->requests; id++)
      send_request(run, id);
  while (run->answered < run->requests) {
    struct epoll_event events[EVENTS_AT_ONCE];
    int ready = epoll_wait(poller, events, EVENTS_AT_ONCE, PATIENCE_MS);
    bench_require(ready > 0, "the server answers each request");
    for (int i = 0; i < ready; i++)
      if (events[i].data.ptr)
        receive_reply(run, events[i].data.ptr);
      else
        send_due_requests(run);
  }
}

static void watch(int fd, connection *owner) {
  struct epoll_event event = {.events = EPOLLIN, .data.ptr = owner};
  bench_require(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0, "a descriptor is watched");
}

static void open_connection(connection *out, uint16_t port) {
  struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  /* Closing with a reset leaves no ports in TIME_WAIT for the next program to run short of. */
  struct linger reset = {.l_onoff = 1};
  out->fd = socket(AF_INET, SOCK_STREAM, 0);
  bench_require(setsockopt(out->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0 &&
                    setsockopt(out->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
                    connect(out->fd, (struct sockaddr *)&address, sizeof address) == 0,
                "the client connects (is `ulimit -Hn` high enough?)");
  watch(out->fd, out);
}

/* A request on each new connection shows that the server has accepted it. */
static connection *open_connections(size_t count, uint16_t port) {
  connection *all = bench_array(count, sizeof *all);
  for (size_t begin = 0; begin < count; begin += CONNECTIONS_AT_ONCE) {
    size_t batch = bench_block_end(begin, CONNECTIONS_AT_ONCE, count) - begin;
    for (size_t i = 0; i < batch; i++)
      open_connection(&all[begin + i], port);
    run_exchange(&(exchange){.connections = &all[begin], .count = batch, .requests = batch});
  }
  return all;
}

static double server_cpu_for_each(exchange *run) {
  double before = bench_cpu_ns(getppid());
  run_exchange(run);
  return (bench_cpu_ns(getppid()) - before) / (double)run->requests;
}

static double late_reply(exchange *run, size_t rate) {
  run->interval_ns = NS_PER_SECOND / rate;
  run->delays_ns = bench_array(run->requests, sizeof *run->delays_ns);
  memset(run->delays_ns, 0, run->requests * sizeof *run->delays_ns); /* Takes the page faults. */
  run_exchange(run);
  return bench_percentile(run->delays_ns, run->requests, 0.99);
}

static size_t number(const char *text) {
  return strtoul(text, NULL, 10);
}

static void answer(double figure) {
  bench_require(printf("%f\n", figure) > 0 && fflush(stdout) == 0, "the server takes the figure");
}

int main(int argc, char **argv) {
  bench_require(argc == 4, "usage: client PORT CONNECTIONS RATE");
  size_t count = number(argv[2]);
  size_t rate = number(argv[3]);
  bench_allow_many_descriptors();
  poller = epoll_create1(0);
  timer = timerfd_create(CLOCK_MONOTONIC, 0);
  watch(timer, NULL);
  connection *connections = open_connections(count, (uint16_t)number(argv[1]));
  /* Where this is refused, the client's own waits for a CPU add to the delays. */
  if (rate)
    (void)sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
  answer(0);
  for (char line[32]; fgets(line, sizeof line, stdin);) {
    exchange run = {.connections = connections, .count = count, .requests = number(line)};
    answer(rate ? late_reply(&run, rate) : server_cpu_for_each(&run));
  }
  return EXIT_SUCCESS;
}
