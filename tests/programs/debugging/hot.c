// A program with one hot loop, two ways to reach it, and recursion, for the profiler and the debugger.
#include <stdio.h>

static unsigned char bytes[1000];

__attribute__((noinline)) unsigned checksum(int count) {
  unsigned sum = 1;
#pragma clang loop unroll(disable)
  for (int i = 0; i < count; i++) {
    sum = sum * 33 + bytes[i]; // hot <b>line</b>
  }
  return sum;
}

__attribute__((noinline)) unsigned often(int count) {
  unsigned total = 0;
#pragma clang loop unroll(disable)
  for (int round = 0; round < 30; round++) {
    bytes[round] = total;
    total += checksum(count); // called often
  }
  return total;
}

__attribute__((noinline)) unsigned deep(int depth, int count) {
  if (depth == 0) return checksum(count);
  return deep(depth - 1, count) % 1000 * depth;
}

int main(int argc, char **argv) {
  unsigned first = often(999 + argc);
  printf("%u %u\n", first, deep(4 + argc, 999 + argc));
  if (argc > 1) __builtin_trap();
  return 0;
}
