/* Signal processing: a fixed-point fast Fourier transform. */
#include "libc.h"

enum { BITS = 9, POINTS = 1 << BITS };

struct complex {
  int32_t re, im;
};

static struct complex signal[POINTS], roots[POINTS / 2];

static struct complex times(struct complex x, struct complex y) {
  return (struct complex){(x.re * y.re - x.im * y.im) >> 14, (x.re * y.im + x.im * y.re) >> 14};
}

void transform(struct complex *x, int count) {
  for (int i = 1, j = 0; i < count; i++) {
    int bit = count >> 1;
    for (; j & bit; bit >>= 1) j ^= bit;
    j |= bit;
    if (i < j) {
      struct complex kept = x[i];
      x[i] = x[j];
      x[j] = kept;
    }
  }
  for (int half = 1, stride = POINTS / 2; half < count; half *= 2, stride /= 2)
    for (int start = 0; start < count; start += 2 * half)
      for (int k = 0; k < half; k++) {
        struct complex a = x[start + k], b = times(x[start + k + half], roots[k * stride]);
        x[start + k] = (struct complex){(a.re + b.re) >> 1, (a.im + b.im) >> 1};
        x[start + k + half] = (struct complex){(a.re - b.re) >> 1, (a.im - b.im) >> 1};
      }
}

int main(void) {
  uint32_t sum = 0;
  roots[0].re = 1 << 14;
  for (int k = 1; k < POINTS / 2; k++) roots[k] = times(roots[k - 1], (struct complex){16383, -201});
  for (int round = 0; round < 16; round++) {
    for (int i = 0; i < POINTS; i++) signal[i] = (struct complex){(int16_t)next_random(), 0};
    transform(signal, POINTS >> (next_random() % 8 == 0));
    for (int i = 0; i < POINTS; i++) sum = sum * 33 + signal[i].re - signal[i].im;
  }
  return report(sum);
}
