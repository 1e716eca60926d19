/* Consecutive and nested calls, with more arguments than registers. */
#include <stdio.h>

#define KEPT __attribute__((noinline))

KEPT int add(int x, int y) { return x + y; }
KEPT int subtract(int x, int y) { return x - y; }
KEPT int multiply(int x, int y) { return x * y; }
KEPT int weigh(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j, int k) {
  return add(multiply(a, k), subtract(multiply(b, j), c)) + multiply(d, i) - multiply(e, h) + f * g;
}

int main(int argc, char **argv) {
  int x = add(argc, 2), y = subtract(argc, 9);
  printf("%d\n", weigh(x, y, add(x, y), 4, multiply(x, y), 6, 7, subtract(x, y), 9, y, x));
}
