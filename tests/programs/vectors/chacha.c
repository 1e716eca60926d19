/* Hashing: the ChaCha20 permutation, on four blocks side by side. */
#include "vectors.h"

enum { BLOCKS = 4 };

static ALIGNED uint32_t state[16][BLOCKS];

#define STEP(a, b, d, n) (x[a] += x[b], x[d] ^= x[a], x[d] = x[d] << n | x[d] >> (32 - n))
#define QUARTER(a, b, c, d) (STEP(a, b, d, 16), STEP(c, d, b, 12), STEP(a, b, d, 8), STEP(c, d, b, 7))
#define DOUBLE_ROUND                                                                                \
  (QUARTER(0, 4, 8, 12), QUARTER(1, 5, 9, 13), QUARTER(2, 6, 10, 14), QUARTER(3, 7, 11, 15), \
   QUARTER(0, 5, 10, 15), QUARTER(1, 6, 11, 12), QUARTER(2, 7, 8, 13), QUARTER(3, 4, 9, 14))

KERNEL void permute(uint32_t (*words)[BLOCKS]) {
#ifdef EXPLICIT
  u32x4 x[16];
  for (int i = 0; i < 16; i++) x[i] = AT(u32x4, words[i]);
  for (int round = 0; round < 10; round++) DOUBLE_ROUND;
  for (int i = 0; i < 16; i++) AT(u32x4, words[i]) += x[i];
#else
  for (int block = 0; block < BLOCKS; block++) {
    uint32_t x[16];
    for (int i = 0; i < 16; i++) x[i] = words[i][block];
#pragma unroll
    for (int round = 0; round < 10; round++) DOUBLE_ROUND;
    for (int i = 0; i < 16; i++) words[i][block] += x[i];
  }
#endif
}

int main(void) {
  fill_random(state, sizeof state);
  for (int round = 0; round < 400; round++) permute(state);
  return report(hash_bytes(0, state, sizeof state));
}
