/* Signal processing: a Q15 finite impulse response filter, then a cascade of biquads. */
#include "libc.h"

enum { SAMPLES = 1024, TAPS = 40, STAGES = 4 };

struct biquad {
  int32_t b0, b1, b2, a1, a2, s1, s2;
};

static int16_t input[SAMPLES + TAPS], taps[TAPS], output[SAMPLES];
static struct biquad stages[STAGES];

static int16_t saturate(int32_t x) { return x > 32767 ? 32767 : x < -32768 ? -32768 : x; }

void convolve(int16_t *to, const int16_t *from, int count, const int16_t *kernel, int length) {
  for (int i = 0; i < count; i++) {
    int32_t sum = 1 << 14;
    for (int k = 0; k < length; k++) sum += from[i + k] * kernel[k];
    to[i] = saturate(sum >> 15);
  }
}

void cascade(int16_t *signal, int count, struct biquad *first, int length) {
  for (int i = 0; i < count; i++) {
    int32_t x = signal[i];
    for (struct biquad *s = first; s < first + length; s++) {
      int32_t y = saturate((s->b0 * x + s->s1) >> 12);
      s->s1 = s->b1 * x - s->a1 * y + s->s2;
      s->s2 = s->b2 * x - s->a2 * y;
      x = y;
    }
    signal[i] = x;
  }
}

int main(void) {
  uint32_t hash = 0;
  fill_random(input, sizeof input);
  for (int k = 0; k < TAPS; k++) taps[k] = next_random() % 2048 - 1024;
  for (int s = 0; s < STAGES; s++) stages[s] = (struct biquad){900 + s, 1800, 900, -1500, 700, 0, 0};
  for (int round = 0; round < 5; round++) {
    convolve(output, input, SAMPLES, taps, TAPS - next_random() % 4);
    cascade(output, SAMPLES, stages, STAGES - next_random() % 2);
    hash = hash_bytes(hash, output, sizeof output);
  }
  return report(hash);
}
