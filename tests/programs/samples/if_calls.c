/* Calls in conditions and in both arms. */
#include <stdio.h>

static int calls;

int is_multiple(int x, int of) { return calls++, x % of == 0; }

int main(int argc, char **argv) {
  for (int i = argc - 7; i < 10; i++)
    if (is_multiple(i, 3) && !is_multiple(i, 2)) puts("odd third");
    else if (is_multiple(i, 5) || is_multiple(i, 4)) printf("%d\n", i);
  printf("%d calls\n", calls);
}
