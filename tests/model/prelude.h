/* Included ahead of every file that runs under the checker. */
#ifndef ROTA_TESTS_MODEL_PRELUDE_H
#define ROTA_TESTS_MODEL_PRELUDE_H

/* Thread-local variables must be found through __tls_get_addr, which the checker replaces. */
#define tls_model(model) unused

/* So that an object defines each inline function that it uses, which mutants.py relies on. */
#define always_inline unused

/* No other thread runs meanwhile. */
#define __builtin_ia32_pause() ((void)0)

#endif
