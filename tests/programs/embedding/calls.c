/* Calls both ways with calls.clif. The status is 42, or the line of the check that failed. */
#include <stdint.h>

double clif_mix(int, int64_t, float, double, int, int64_t, int64_t, double, int, int64_t, int64_t,
                signed char, int64_t, float);
float clif_floats(double, double, double, double, double, double, double, double, float, double);
int64_t clif_divide(int64_t, int64_t);
int clif_pick(int);

int c_table[] = {10, 20, 30, 40};
#define BIG(n) (n * 0x100000001LL)

int c_twice(int n) { return 2 * n; }

double c_mix(float a, int64_t b, signed char c, int64_t d, int64_t e, int f, double g, int64_t h,
             int64_t i, int j, double k, float l, int64_t m, int n) {
  int integers = b == BIG(13) && c == -12 && d == BIG(11) && e == BIG(-10) && f == -9 &&
                 h == BIG(7) && i == BIG(6) && j == 5 && m == BIG(2) && n == -1;
  return integers && a == 14.5f && g == 8.25 && k == 4.0 && l == 3.5f ? 100.125 : -1;
}

#define CHECK(holds) if (!(holds)) return __LINE__

int main(void) {
  CHECK(clif_mix(-1, BIG(2), 3.5f, 4.0, 5, BIG(6), BIG(7), 8.25, -9, BIG(-10), BIG(11), -12,
                 BIG(13), 14.5f) == 404.0);
  CHECK(clif_floats(4, 0, 0, 0, 0, 0, 0, 1, 0.25f, 11) == 2.75f);
  CHECK(clif_divide(BIG(-77), 7) == BIG(-11));
  static const int picked[] = {30, 2, 4, -1, 30, 10, 8, 30, -1};
  for (int n = 0; n < 9; n++) CHECK(clif_pick(n) == picked[n]);
  return 42;
}

#ifdef BARE
/* The target's start-up assembly calls this. */
void __ccgen_exit(int);
void __ccgen_main(void) { __ccgen_exit(main()); }
#endif
