#include "tests/safety/throwing.h"

#include <stdexcept>

int throw_error(void *) {
  throw std::runtime_error("thrown by a test");
}

bool catches_from(rota_fn fn, void *arg) {
  try {
    fn(arg);
    return false;
  } catch (...) {
    return true;
  }
}

int throw_and_catch(void *count) {
  *static_cast<int *>(count) += catches_from([](void *) { throw_error(nullptr); }, nullptr);
  return 0;
}

static int do_nothing(void *) {
  return 0;
}

void fork_and_throw(void *) {
  rota_invoke(throw_error, nullptr, do_nothing, nullptr);
}
