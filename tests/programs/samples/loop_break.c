/* Loops that end with break. */
#include <stdio.h>

int main(int argc, char **argv) {
  for (int n = 2200 + argc; n < 2230; n++) {
    int divisor;
    for (divisor = 2; divisor < n; divisor++)
      if (n % divisor == 0) break;
    printf("%d ", divisor);
    if (divisor == 47) break;
  }
  putchar('\n');
}
