/* Doubles: linear equations by elimination with pivoting, and the Mandelbrot set. */
#include "libc.h"

enum { ORDER = 20 };

static double rows[ORDER][ORDER + 1];

void eliminate(int order) {
  for (int k = 0; k < order; k++) {
    int pivot = k;
    for (int i = k + 1; i < order; i++)
      if (__builtin_fabs(rows[i][k]) > __builtin_fabs(rows[pivot][k])) pivot = i;
    for (int j = k; j <= order; j++) {
      double kept = rows[k][j];
      rows[k][j] = rows[pivot][j], rows[pivot][j] = kept;
    }
    for (int i = 0; i < order; i++) {
      if (i == k) continue;
      double factor = rows[i][k] / rows[k][k];
      for (int j = k; j <= order; j++) rows[i][j] -= factor * rows[k][j];
    }
  }
}

int escape_time(double re, double im) {
  double x = 0, y = 0;
  int time = 0;
  for (; time < 24 && x * x + y * y < 4; time++) {
    double next = x * x - y * y + re;
    y = 2 * x * y + im, x = next;
  }
  return time;
}

int main(void) {
  uint32_t sum = 0;
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < ORDER; i++)
      for (int j = 0; j <= ORDER; j++) rows[i][j] = (int16_t)next_random() / 100.0;
    eliminate(ORDER - next_random() % 2);
    sum = hash_bytes(sum, rows, sizeof rows);
  }
  for (int i = 0; i < 200; i++)
    sum = sum * 3 + escape_time(next_random() % 300 / 100.0 - 2, next_random() % 100 / 100.0);
  return report(sum);
}
