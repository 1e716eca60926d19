/* Recursion and bits: queens, partitions of a number, and a sieve of primes. */
#include "libc.h"

static uint32_t composite[1024];

uint32_t queens(uint32_t all, uint32_t columns, uint32_t left, uint32_t right) {
  uint32_t count = columns == all;
  for (uint32_t open = all & ~(columns | left | right); open; open &= open - 1) {
    uint32_t bit = open & -open;
    count += queens(all, columns | bit, (left | bit) << 1, (right | bit) >> 1);
  }
  return count;
}

uint32_t partitions(int sum, int largest) {
  if (sum == 0) return 1;
  if (sum < 0 || largest == 0) return 0;
  return partitions(sum - largest, largest) + partitions(sum, largest - 1);
}

uint32_t primes(uint32_t limit) {
  uint32_t count = 0;
  for (uint32_t n = 2; n < limit; n++) {
    if (composite[n / 32] >> n % 32 & 1) continue;
    count++;
    for (uint32_t m = n * n; m < limit; m += n) composite[m / 32] |= 1u << m % 32;
  }
  return count;
}

int main(void) {
  uint32_t unknown = next_random() == 0;
  return report(queens(511 >> unknown, 0, 0, 0) << 20 ^ partitions(26 + unknown, 26) << 10 ^
                primes(32768 - unknown));
}
