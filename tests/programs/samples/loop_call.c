/* A call in a loop. */
#include <stdio.h>

struct range {
  short low, high;
};

__attribute__((noinline)) struct range widen(struct range r, int x) {
  return (struct range){x < r.low ? x : r.low, x > r.high ? x : r.high};
}

int main(int argc, char **argv) {
  struct range r = {0, 0};
  for (int i = argc; i < 50; i++) r = widen(r, i * i * (i % 3 - 1));
  printf("%d %d\n", r.low, r.high);
}
