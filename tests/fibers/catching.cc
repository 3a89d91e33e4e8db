#include "tests/fibers/catching.h"

#include <exception>

static bool rethrows(turn own) {
  try {
    throw;
  } catch (turn thrown) {
    return thrown == own;
  }
}

bool wait_in_a_handler(turn own) {
  bool had_none = !std::current_exception();
  bool kept_own = false;
  try {
    throw own;
  } catch (turn) {
    let_other_run(own);
    kept_own = rethrows(own);
  }
  return had_none && kept_own && !std::current_exception();
}

struct waiting_destructor {
  turn own;
  int &uncaught;

  ~waiting_destructor() {
    let_other_run(own);
    uncaught = std::uncaught_exceptions();
  }
};

bool wait_while_unwinding(turn own) {
  int before = std::uncaught_exceptions(), during = 0;
  try {
    waiting_destructor waiter{own, during};
    throw own;
  } catch (turn thrown) {
    return thrown == own && before == 0 && during == 1 && std::uncaught_exceptions() == 0;
  }
}
