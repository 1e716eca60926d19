/* The host's part of module.clif. With MAIN it is the program that checks the module, and without it
   what the module calls, which may then go in a shared library. */
#ifndef MAIN
long host_table[] = {1, 7000000};
long host_triple(long x) { return 3 * x; }
double host_scale(long x, double by) { return x * by; }
#else
#include <stdio.h>

long entry(long);
volatile long *probed(void);

enum { WORDS_IN_PAGE = 4096 / sizeof(long), PAGES = 16, PAINT = 0x5a5a5a5a };

static __attribute__((noinline)) void paint_stack(void) {
  volatile long below[2 * PAGES * WORDS_IN_PAGE];
  for (int i = 0; i < 2 * PAGES * WORDS_IN_PAGE; i++) below[i] = PAINT;
}

int main(void) {
  paint_stack();
  volatile long *frame = probed();
  int pages = 0;
  for (int page = 0; page < PAGES; page++) {
    int touched = 0;
    for (int i = 0; i < WORDS_IN_PAGE; i++) touched |= frame[page * WORDS_IN_PAGE + i] != PAINT;
    pages += touched;
  }
  printf("%ld, %d pages probed\n", entry(2), pages);
}
#endif
