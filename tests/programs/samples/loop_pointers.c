/* A loop over an array of function pointers. */
#include <stdio.h>

static unsigned rotate(unsigned x) { return x << 7 | x >> 25; }
static unsigned swap(unsigned x) { return __builtin_bswap32(x); }
static unsigned count(unsigned x) { return x + __builtin_popcount(x) + __builtin_clz(x | 1); }
static unsigned scale(unsigned x) { return x * 2654435761u; }

unsigned (*stages[])(unsigned) = {scale, rotate, count, swap, count, NULL};

int main(int argc, char **argv) {
  unsigned x = argc;
  for (unsigned (**stage)(unsigned) = stages; *stage; stage++) printf("%x\n", x = (*stage)(x));
}
