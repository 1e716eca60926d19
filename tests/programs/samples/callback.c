/* A function pointer as a parameter. */
#include <stdio.h>

static int square(int x) { return x * x; }
static int negate(int x) { return -x; }

int apply_twice(int (*operation)(int), int x) { return operation(operation(x) + 1); }

int main(int argc, char **argv) {
  int (*volatile chosen)(int) = argc > 5 ? negate : square;
  printf("%d %d\n", apply_twice(chosen, argc + 6), apply_twice(negate, argc + 40));
}
