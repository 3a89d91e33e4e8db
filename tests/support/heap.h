/* Watches, and can refuse, the allocations of the objects that are linked into a test program.
 * Link with `heap_dep`. What the C library and libuv allocate for themselves is not seen. */
#ifndef ROTA_TESTS_SUPPORT_HEAP_H
#define ROTA_TESTS_SUPPORT_HEAP_H

#include <stdbool.h>
#include <stddef.h>

size_t heap_requests(void);    /* so far, refused ones included */
ptrdiff_t heap_bytes(void);    /* allocated and not yet freed */
void heap_refuse(bool refuse); /* for the calling thread only */

#endif
