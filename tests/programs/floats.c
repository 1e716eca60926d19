/* Floats through the C library: printing, parsing and elementary functions. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  double x = strtod("2.718281828459045", NULL) * argc;
  float y = (float)x / 7;
  printf("%.15g %.9g %.6e %.10f\n", sqrt(x), y * y - 1, exp(x * 40), sin(x) + log(x + 1));
  printf("%g %g %g %lld %u\n", floor(-x), ceil(y), fmod(1e9, x), (long long)(x * 1e17), (unsigned)(y * 1e10f));
}
