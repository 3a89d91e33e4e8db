/* Users' names, made safe to write out. */
#ifndef ROTA_RUNTIME_OBSERVE_TEXT_H
#define ROTA_RUNTIME_OBSERVE_TEXT_H

#include <stddef.h>

/* Writes up to `limit` bytes of `text` to `out` as a JSON string, quotes and all, and returns
 * `out`. Bytes that are not UTF-8 become U+FFFD, and what does not fit is cut. `size` is at least
 * 16. */
const char *rota__quote(char *out, size_t size, const char *text, size_t limit);

#endif
