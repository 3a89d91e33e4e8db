/* Boost.Fiber, with its work-stealing scheduler. The main thread is one of the pool's. */
#include "tests/bench/harness/peer.h"

#include <boost/fiber/all.hpp>
#include <boost/version.hpp>
#include <string>
#include <thread>
#include <vector>

namespace fibers = boost::fibers;

namespace {

using channel = fibers::buffered_channel<size_t>;

/* Each is written by the fiber's starter. */
std::vector<fibers::fiber> handles;

alignas(BENCH_CACHE_LINE) fibers::mutex mutex;

/* The event. */
fibers::promise<void> promise;
fibers::shared_future<void> future;

/* Returns once every thread has joined. */
void join_pool() {
  fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(bench_threads());
}

void serve_for_ever() {
  join_pool();
  fibers::promise<void> never;
  never.get_future().wait();
}

} // namespace

const char *peer_version(void) {
  static std::string version =
      std::to_string(BOOST_VERSION / 100000) + "." + std::to_string(BOOST_VERSION / 100 % 1000);
  return version.c_str();
}

void peer_start(void) {
  /* A lone thread would look for another to steal from for ever. */
  if (bench_threads() == 1)
    return;
  for (unsigned i = 1; i < bench_threads(); i++)
    std::thread(serve_for_ever).detach();
  join_pool();
}

void peer_start_task(size_t index) {
  handles[index] = fibers::fiber(bench_waiting_task, index);
}

void peer_run_tasks(size_t first, size_t count) {
  handles.resize(count);
  for (size_t index = 0; index < first; index++)
    peer_start_task(index);
  for (fibers::fiber &handle : handles)
    handle.join();
}

void *peer_channel_create(void) {
  return new channel(2); /* One place always stays empty. */
}

void peer_channel_destroy(void *opaque) {
  delete static_cast<channel *>(opaque);
}

void peer_send(void *opaque, size_t message) {
  bench_require(static_cast<channel *>(opaque)->push(message) == fibers::channel_op_status::success,
                "a message is sent");
}

size_t peer_receive(void *opaque) {
  return static_cast<channel *>(opaque)->value_pop();
}

void peer_yield(void) {
  boost::this_fiber::yield();
}

void peer_sleep_ms(unsigned ms) {
  boost::this_fiber::sleep_for(std::chrono::milliseconds(ms));
}

void peer_lock(void) {
  mutex.lock();
}

void peer_unlock(void) {
  mutex.unlock();
}

void peer_event_reset(void) {
  promise = {};
  future = promise.get_future().share();
}

void peer_event_set(void) {
  promise.set_value();
}

void peer_event_wait(void) {
  future.wait();
}
