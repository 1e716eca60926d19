/* Audio: mixes a track into another with a Q15 gain and saturation, and finds the peak. */
#include "vectors.h"

enum { SAMPLES = 2048 };

static ALIGNED int16_t mix[SAMPLES], track[SAMPLES];

KERNEL void add_track(int16_t *restrict to, const int16_t *restrict from, int count, int16_t gain) {
#ifdef EXPLICIT
  for (int i = 0; i < count; i += 8) {
    i16x8 scaled = AS(i16x8, AS(i32x8, AT(i16x8, from + i)) * (int32_t)gain >> 15);
    AT(i16x8, to + i) = __builtin_elementwise_add_sat(AT(i16x8, to + i), scaled);
  }
#else
  for (int i = 0; i < count; i++) {
    int sum = to[i] + (int16_t)(from[i] * gain >> 15);
    to[i] = sum > 32767 ? 32767 : sum < -32768 ? -32768 : sum;
  }
#endif
}

KERNEL int peak(const int16_t *samples, int count) {
#ifdef EXPLICIT
  i16x8 most = {};
  for (int i = 0; i < count; i += 8) most = __builtin_elementwise_max(most, AT(i16x8, samples + i) >> 1);
  return __builtin_reduce_max(most);
#else
  int16_t most = 0;
  for (int i = 0; i < count; i++) most = samples[i] >> 1 > most ? samples[i] >> 1 : most;
  return most;
#endif
}

int main(void) {
  uint32_t hash = 0;
  fill_random(track, sizeof track);
  for (int round = 0; round < 150; round++) {
    add_track(mix, track, SAMPLES - next_random() % 2 * 8, next_random() % 8192 - 4096);
    hash = hash * 31 + peak(mix, SAMPLES - next_random() % 2 * 8);
  }
  return report(hash_bytes(hash, mix, sizeof mix));
}
