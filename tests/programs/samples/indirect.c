/* A call through a static local pointer, which changes. */
#include <stdio.h>

static int halve(int x) { return x / 2; }
static int triple(int x) { return x * 3 - 1; }

int alternate(int x) {
  static int (*next)(int) = triple;
  x = next(x);
  next = x % 2 ? triple : halve;
  return x;
}

int main(int argc, char **argv) {
  for (int i = 0, x = -26 - argc; i < 12; i++) printf("%d\n", x = alternate(x));
}
