/* The C++ half of exceptions_test.c, whose support code C++ cannot include. */
#ifndef ROTA_TESTS_SAFETY_THROWING_H
#define ROTA_TESTS_SAFETY_THROWING_H

#include <rota/rota.h>

ROTA_BEGIN_DECLS

int throw_error(void *unused);
int throw_and_catch(void *count); /* adds 1 to an int, and returns 0 */

/* Returns whether an exception came out of `fn(arg)`. */
bool catches_from(rota_fn fn, void *arg);

/* Has C++'s inline copy of rota_invoke call throw_error as the first half. */
void fork_and_throw(void *unused);

ROTA_END_DECLS

#endif
