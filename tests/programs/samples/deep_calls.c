/* A long chain of calls, with values that live across each. */
#include <stdio.h>

#define LEVEL(name, inner)                                      \
  __attribute__((noinline)) unsigned name(unsigned x, int *n) { \
    int depth = ++*n;                                           \
    return (inner(x * 5 + depth, n) ^ x) + depth;               \
  }

unsigned bottom(unsigned x, int *n) { return x >> *n; }
LEVEL(a, bottom) LEVEL(b, a) LEVEL(c, b) LEVEL(d, c) LEVEL(e, d) LEVEL(f, e)
LEVEL(g, f) LEVEL(h, g) LEVEL(i, h) LEVEL(j, i) LEVEL(k, j) LEVEL(l, k)

int main(int argc, char **argv) {
  int depth = 0;
  unsigned result = l(argc, &depth);
  printf("%u %d\n", result, depth);
}
