/* A switch in a callback. */
#include <stdio.h>

static long long act(int code, long long x) {
  switch (code) {
    case 0: return x + 1000000007;
    case 1: return x * -31;
    case 2: return x / 7;
    case 3: return x % 1000003;
    case 5: return x >> 3;
    default: return ~x;
  }
}

long long (*volatile callback)(int, long long) = act;

int main(int argc, char **argv) {
  long long x = argc;
  for (int i = 0; i < 14; i++) printf("%lld\n", x = callback(i * 3 % 7, x));
}
