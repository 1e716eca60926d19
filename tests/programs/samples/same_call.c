/* One function, called twice in a row. */
#include <stdio.h>

__attribute__((noinline)) unsigned next(void) {
  static unsigned state = 12345;
  return state = state * 1103515245 + 12345;
}

int main(void) {
  unsigned first = next(), second = next();
  printf("%u %u %llu\n", first, second, (unsigned long long)first * second);
}
