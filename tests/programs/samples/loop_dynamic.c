/* A loop whose count is not known in advance. */
#include <stdio.h>

volatile unsigned long long start = 0xfedcba9876543210;

int main(void) {
  unsigned digits = 0, sum = 0;
  for (unsigned long long x = start; x; x /= 10) digits++, sum += x % 10;
  printf("%u %u\n", digits, sum);
}
