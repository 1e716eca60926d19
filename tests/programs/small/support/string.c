/* What clang calls in place of loops that copy or fill. */
#include <stddef.h>

void *memcpy(void *restrict to, const void *restrict from, size_t count) {
  char *at = to;
  for (const char *next = from; count--;) *at++ = *next++;
  return to;
}

void *memset(void *to, int byte, size_t count) {
  for (char *at = to; count--;) *at++ = byte;
  return to;
}
