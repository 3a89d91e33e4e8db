/* Decoding UTF-8, in order to quote it as JSON. */
#include "runtime/observe/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_ESCAPE = 6, REPLACEMENT = 0xFFFD };

/* Returns how many bytes the character takes, or 0 if they are not UTF-8. */
static size_t decode(const unsigned char *bytes, size_t available, uint32_t *character) {
  static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  *character = bytes[0];
  if (bytes[0] < 0x80)
    return 1;
  size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
  if (length < 2 || length > 4 || length > available)
    return 0;
  *character &= 0x7FU >> length;
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xC0) != 0x80)
      return 0;
    *character = *character << 6 | (bytes[i] & 0x3FU);
  }
  int is_surrogate = *character >= 0xD800 && *character <= 0xDFFF;
  return *character < smallest[length] || *character > 0x10FFFF || is_surrogate ? 0 : length;
}

const char *rota__quote(char *out, size_t size, const char *text, size_t limit) {
  size_t available = strnlen(text, limit < size ? limit : size);
  size_t used = 0;
  out[used++] = '"';
  while (available > 0 && used + LONGEST_ESCAPE + 2 <= size) {
    uint32_t character;
    size_t length = decode((const unsigned char *)text, available, &character);
    if (length == 0 || character < ' ' || (character >= 0x7F && character < 0xA0)) {
      used +=
          (size_t)snprintf(out + used, size - used, "\\u%04x", length ? character : REPLACEMENT);
    } else {
      if (character == '"' || character == '\\')
        out[used++] = '\\';
      memcpy(out + used, text, length);
      used += length;
    }
    length += length == 0;
    text += length;
    available -= length;
  }
  out[used++] = '"';
  out[used] = '\0';
  return out;
}
