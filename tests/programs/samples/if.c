/* Each comparison, signed and unsigned. */
#include <stdio.h>

volatile int values[] = {-2147483647 - 1, -1, 0, 1, 2147483647};

int main(void) {
  for (int i = 0; i < 25; i++) {
    int x = values[i / 5], y = values[i % 5];
    if (x < y) putchar('<');
    else if (x > y) putchar('>');
    else putchar('=');
    if ((unsigned)x <= (unsigned)y) putchar('b');
    else putchar('a');
  }
  putchar('\n');
}
