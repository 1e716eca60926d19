/* Formatted output of integers and strings. */
#include "libc.h"

static char *spell(char *end, unsigned long long value, unsigned base) {
  for (; value > UINT32_MAX; value /= base) *--end = "0123456789abcdef"[value % base];
  uint32_t low = value;
  do *--end = "0123456789abcdef"[low % base];
  while (low /= base);
  return end;
}

static int format_into(char *to, size_t room, const char *format, va_list list) {
  char *at = to, *last = to + room - 1;
  for (; *format; format++) {
    char digits[24] = {0}, *end = digits + sizeof digits - 1, *text = end - 1, pad = ' ';
    size_t width = 0, longs = 0;
    *text = *format;
    if (*format == '%') {
      if (*++format == '0') pad = '0';
      for (; isdigit(*format); format++) width = width * 10 + (*format - '0');
      for (; *format == 'l'; format++) longs++;
      if (*format == 's') {
        text = va_arg(list, char *);
      } else if (*format == 'c') {
        *text = va_arg(list, int);
      } else if (*format == 'd') {
        long long value = longs > 1 ? va_arg(list, long long) : va_arg(list, int);
        text = spell(end, value < 0 ? -(unsigned long long)value : value, 10);
        if (value < 0) *--text = '-';
      } else if (*format == 'u' || *format == 'x') {
        uint64_t value = longs > 1 ? va_arg(list, unsigned long long) : va_arg(list, unsigned);
        text = spell(end, value, *format == 'u' ? 10 : 16);
      } else if (*format != '%') {
        abort();
      }
    }
    for (size_t length = strlen(text); length < width && at < last; length++) *at++ = pad;
    while (*text && at < last) *at++ = *text++;
  }
  *at = 0;
  return at - to;
}

int snprintf(char *to, size_t room, const char *format, ...) {
  va_list list;
  va_start(list, format);
  int length = format_into(to, room, format, list);
  va_end(list);
  return length;
}

int printf(const char *format, ...) {
  char line[256];
  va_list list;
  va_start(list, format);
  int length = format_into(line, sizeof line, format, list);
  va_end(list);
  write_out(line, length);
  return length;
}
