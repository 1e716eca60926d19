/* The untrusted part, which is compiled to WebAssembly. */
#include <stdint.h>

#define IMPORT(name) __attribute__((import_module("board"), import_name(#name)))
#define EXPORT(name) __attribute__((export_name(#name)))

IMPORT(sample) int32_t sample(int32_t channel);
IMPORT(report) void report(const char *text, int32_t length);

static int32_t history[4];

/* The mean of a channel's next `count` samples. It divides by zero if there are none. */
EXPORT(mean) int32_t mean(int32_t channel, int32_t count) {
  int32_t sum = 0;
  for (int32_t n = 0; n < count; n++) sum += history[n % 4] = sample(channel);
  if (count > 0) report("sampled", 7);
  return sum / count;
}

/* A recent sample. Nothing here checks the index. */
EXPORT(recent) int32_t recent(int32_t index) { return history[index]; }

/* Asks the firmware to print more than the module has. */
EXPORT(leak) void leak(int32_t length) { report("", length); }

/* Takes stack in proportion to `n`, and far more time. */
EXPORT(fibonacci) int32_t fibonacci(int32_t n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
