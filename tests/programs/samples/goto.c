/* Jumps forwards, backwards and into a loop. */
#include <stdio.h>

unsigned wander(unsigned x) {
  unsigned steps = 0;
  if (x & 1) goto odd;
even:
  while (x > 1) {
    x /= 2, steps++;
    if (!(x & 1)) goto even;
  odd:
    if (x == 1) goto done;
    x = 3 * x + 1, steps += 100;
  }
done:
  return steps;
}

int main(int argc, char **argv) {
  for (int i = 24; i < 29; i++) printf("%u\n", wander(i + argc));
}
