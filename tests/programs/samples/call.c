/* A plain call, with arguments of every width. */
#include <stdio.h>

long long mix(signed char a, unsigned char b, short c, unsigned short d, int e, long long f) {
  return a * b + c * d + e * f;
}

int main(int argc, char **argv) {
  printf("%lld\n", mix(argc * 200, -argc, argc * 40000, -argc, -77 * argc, 1LL << (argc + 40)));
}
