/* The start of a WASI program, and its printing, in a fraction of the C library's code and memory. */
#include <stdarg.h>
#include <stdint.h>
#include <wasi/api.h>

int putchar(int c) {
  size_t done;
  uint8_t byte = c;
  return __wasi_fd_write(1, &(__wasi_ciovec_t){&byte, 1}, 1, &done) ? -1 : c;
}

static void put_text(const char *text) {
  while (*text) putchar(*text++);
}

int puts(const char *text) {
  put_text(text);
  return putchar('\n');
}

static void put_number(uint64_t number, unsigned base, char ten) {
  unsigned digit = number % base;
  if (number >= base) put_number(number / base, base, ten);
  putchar(digit < 10 ? '0' + digit : ten + digit - 10);
}

/* Knows %d, %u, %x, %X and %s, with `ll`, and does not count what it writes. */
int printf(const char *format, ...) {
  va_list list;
  va_start(list, format);
  for (; *format; format++) {
    int longs = 0;
    if (*format != '%') {
      putchar(*format);
      continue;
    }
    while (*++format == 'l') longs++;
    if (*format == 's') {
      put_text(va_arg(list, const char *));
    } else if (*format == 'd') {
      int64_t number = longs > 1 ? va_arg(list, long long) : va_arg(list, int);
      if (number < 0) putchar('-');
      put_number(number < 0 ? -(uint64_t)number : number, 10, 0);
    } else {
      uint64_t number = longs > 1 ? va_arg(list, unsigned long long) : va_arg(list, unsigned);
      put_number(number, *format == 'u' ? 10 : 16, *format == 'x' ? 'a' : 'A');
    }
  }
  va_end(list);
  return 0;
}

/* clang gives `main` the first of these names if it takes arguments, and else the second. */
__attribute__((weak)) int __main_argc_argv(int count, char **words);

__attribute__((weak)) int __main_void(void) {
  static char *words[4], text[256];
  size_t count, bytes;
  if (__wasi_args_sizes_get(&count, &bytes) || count >= 4 || bytes > sizeof text) return 2;
  return __wasi_args_get((uint8_t **)words, (uint8_t *)text) ? 2 : __main_argc_argv(count, words);
}

void _start(void) { __wasi_proc_exit(__main_void()); }
