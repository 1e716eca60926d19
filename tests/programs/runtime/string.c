/* String routines in the manner of an embedded C library. Words are 32 bits on every target. */
#include "libc.h"

typedef uint32_t __attribute__((may_alias)) word;

void *memcpy(void *restrict to, const void *restrict from, size_t count) {
  char *t = to;
  const char *f = from;
  if ((((uintptr_t)t | (uintptr_t)f) & 3) == 0)
    for (; count >= 4; count -= 4, t += 4, f += 4) *(word *)t = *(const word *)f;
  while (count--) *t++ = *f++;
  return to;
}

void *memmove(void *to, const void *from, size_t count) {
  char *t = to;
  const char *f = from;
  if ((uintptr_t)t - (uintptr_t)f >= count)
    while (count--) *t++ = *f++;
  else
    while (count--) t[count] = f[count];
  return to;
}

void *memset(void *to, int byte, size_t count) {
  char *t = to;
  for (; count && ((uintptr_t)t & 3); count--) *t++ = byte;
  for (; count >= 4; count -= 4, t += 4) *(word *)t = (uint8_t)byte * 0x01010101u;
  while (count--) *t++ = byte;
  return to;
}

int memcmp(const void *x, const void *y, size_t count) {
  for (const uint8_t *a = x, *b = y; count; count--, a++, b++)
    if (*a != *b) return *a - *b;
  return 0;
}

void *memchr(const void *in, int byte, size_t count) {
  for (const uint8_t *at = in; count; count--, at++)
    if (*at == (uint8_t)byte) return (void *)at;
  return NULL;
}

size_t strlen(const char *text) {
  const char *end = text;
  while (*end) end++;
  return end - text;
}

int strcmp(const char *x, const char *y) {
  while (*x && *x == *y) x++, y++;
  return (uint8_t)*x - (uint8_t)*y;
}

int strncmp(const char *x, const char *y, size_t count) {
  while (count && *x && *x == *y) x++, y++, count--;
  return count ? (uint8_t)*x - (uint8_t)*y : 0;
}

char *strchr(const char *text, int c) {
  for (; *text != (char)c; text++)
    if (!*text) return NULL;
  return (char *)text;
}

char *strrchr(const char *text, int c) {
  for (const char *at = text + strlen(text);; at--) {
    if (*at == (char)c) return (char *)at;
    if (at == text) return NULL;
  }
}

char *strstr(const char *text, const char *part) {
  for (size_t length = strlen(part); strncmp(text, part, length); text++)
    if (!*text) return NULL;
  return (char *)text;
}

char *strcpy(char *restrict to, const char *restrict from) {
  return memcpy(to, from, strlen(from) + 1);
}

size_t strspn(const char *text, const char *set) {
  size_t length = 0;
  while (text[length] && strchr(set, text[length])) length++;
  return length;
}

size_t strcspn(const char *text, const char *set) {
  size_t length = 0;
  while (!strchr(set, text[length])) length++;
  return length;
}

char *strpbrk(const char *text, const char *set) {
  text += strcspn(text, set);
  return *text ? (char *)text : NULL;
}
