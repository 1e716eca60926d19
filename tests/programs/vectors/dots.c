/* Dot products: a dense layer of 8-bit weights, and a correlation of 16-bit samples. */
#include "vectors.h"

enum { INPUTS = 256, OUTPUTS = 16, SAMPLES = 1024 };

static ALIGNED int8_t weights[OUTPUTS][INPUTS], inputs[INPUTS];
static ALIGNED int16_t samples[SAMPLES + 8];

KERNEL int32_t dot8(const int8_t *a, const int8_t *b, int count) {
#ifdef EXPLICIT
  i32x8 sums = {};
  for (int i = 0; i < count; i += 8) sums += AS(i32x8, AS(i16x8, AT(i8x8, a + i)) * AS(i16x8, AT(i8x8, b + i)));
  return __builtin_reduce_add(sums);
#else
  int32_t sum = 0;
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
#endif
}

KERNEL int32_t dot16(const int16_t *a, const int16_t *b, int count) {
#ifdef EXPLICIT
  i32x8 sums = {};
  for (int i = 0; i < count; i += 8) sums += AS(i32x8, AT(i16x8, a + i)) * AS(i32x8, AT(i16x8, b + i));
  return __builtin_reduce_add(sums);
#else
  int32_t sum = 0;
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
#endif
}

int main(void) {
  uint32_t hash = 0;
  fill_random(weights, sizeof weights);
  fill_random(inputs, sizeof inputs);
  for (int i = 0; i < SAMPLES + 8; i++) samples[i] = next_random() % 2048 - 1024;
  for (int round = 0; round < 80; round++) {
    int count = INPUTS - next_random() % 2 * 8;
    for (int row = 0; row < OUTPUTS; row++) inputs[row] = dot8(weights[row], inputs, count) >> 10;
    for (int lag = 0; lag < 4; lag++) hash = hash * 31 + dot16(samples, samples + lag, 4 * count);
  }
  return report(hash_bytes(hash, inputs, sizeof inputs));
}
