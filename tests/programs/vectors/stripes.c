/* Hashing: a multiplicative hash over four stripes of words, and a count of one byte value. */
#include "vectors.h"

enum { WORDS = 1024 };

static ALIGNED uint32_t data[WORDS];

KERNEL uint32_t hash_stripes(const uint32_t *words, int count, uint32_t seed) {
#ifdef EXPLICIT
  u32x4 sums = (u32x4){0, 1, 2, 3} + seed;
  for (int i = 0; i < count; i += 4) {
    sums += AT(u32x4, words + i) * 0x85ebca77u;
    sums = (sums << 13 | sums >> 19) * 0x9e3779b1u;
  }
#else
  uint32_t sums[4] = {seed, seed + 1, seed + 2, seed + 3};
  for (int i = 0; i < count; i += 4)
    for (int lane = 0; lane < 4; lane++) {
      uint32_t sum = sums[lane] + words[i + lane] * 0x85ebca77u;
      sums[lane] = (sum << 13 | sum >> 19) * 0x9e3779b1u;
    }
#endif
  return sums[0] ^ sums[1] * 3 ^ sums[2] * 5 ^ sums[3] * 7;
}

KERNEL uint8_t count_bytes(const uint8_t *bytes, int count, uint8_t wanted) {
#ifdef EXPLICIT
  u8x16 found = {};
  for (int i = 0; i < count; i += 16) found -= (u8x16)(AT(u8x16, bytes + i) == wanted);
  return __builtin_reduce_add(found);
#else
  uint8_t found = 0;
  for (int i = 0; i < count; i++) found += bytes[i] == wanted;
  return found;
#endif
}

int main(void) {
  uint32_t hash = 0;
  fill_random(data, sizeof data);
  for (int round = 0; round < 200; round++) {
    hash = hash_stripes(data, WORDS - hash % 2 * 4, hash);
    hash += count_bytes((uint8_t *)data, sizeof data - hash % 2 * 16, hash >> 8);
  }
  return report(hash);
}
