/* A switch of five cases, one of which falls through. */
#include <stdio.h>

int main(int argc, char **argv) {
  int x = 0;
  for (int i = argc - 3; i < 8; i++) {
    switch (i) {
      case 1: x += 10; break;
      case 2: x *= 3; /* falls through */
      case 3: x -= 4; break;
      case 4: puts("four"); break;
      case 5: x ^= 0x55; continue;
      default: x++;
    }
    printf("%d\n", x);
  }
}
