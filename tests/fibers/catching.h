/* The C++ half of exceptions_test.c, whose support code C++ cannot include. Each of these lets the
 * other task run, and returns whether it saw only its own exception before and after. */
#ifndef ROTA_TESTS_FIBERS_CATCHING_H
#define ROTA_TESTS_FIBERS_CATCHING_H

#include "tests/fibers/turns.h"

ROTA_BEGIN_DECLS

bool wait_in_a_handler(enum turn own);
bool wait_while_unwinding(enum turn own);

ROTA_END_DECLS

#endif
