/* Functions that call themselves and each other. */
#include <stdio.h>

int ackermann(int m, int n) { return m ? ackermann(m - 1, n ? ackermann(m, n - 1) : 1) : n + 1; }
long long factorial(int n) { return n ? n * factorial(n - 1) : 1; }
int is_odd(unsigned n);
int is_even(unsigned n) { return !n || is_odd(n - 1); }
int is_odd(unsigned n) { return n && is_even(n - 1); }

int main(int argc, char **argv) {
  printf("%d %lld %d\n", ackermann(2, argc + 8), factorial(argc + 19), is_even(argc + 100));
}
