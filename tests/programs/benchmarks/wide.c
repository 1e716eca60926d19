/* 64-bit arithmetic: a keyed hash, square roots, common divisors, and bit boards. */
#include "libc.h"

static uint64_t words[256];

static uint64_t rotate(uint64_t x, int n) { return x << n | x >> (64 - n); }

uint64_t keyed_hash(const uint64_t *in, int count, uint64_t key) {
  uint64_t a = key, b = ~key, c = key * 0x9e3779b97f4a7c15, d = key >> 7;
  for (int i = 0; i < count; i++) {
    d ^= in[i];
    for (int round = 0; round < 2; round++) {
      a += b, b = rotate(b, 13) ^ a, a = rotate(a, 32);
      c += d, d = rotate(d, 16) ^ c;
      a += d, d = rotate(d, 21) ^ a;
      c += b, b = rotate(b, 17) ^ c, c = rotate(c, 32);
    }
    a ^= in[i];
  }
  return a ^ b ^ c ^ d;
}

uint32_t square_root(uint64_t x) {
  uint64_t root = 0;
  for (uint64_t bit = 1ull << 62; bit; bit >>= 2) {
    uint64_t trial = root + bit;
    root >>= 1;
    if (x >= trial) x -= trial, root += bit;
  }
  return root;
}

uint64_t common_divisor(uint64_t x, uint64_t y) { return y ? common_divisor(y, x % y) : x; }

uint64_t slide(uint64_t pieces, uint64_t empty, int step) {
  for (int i = 0; i < 3; i++, step *= 2) {
    pieces |= empty & pieces << (step & 63);
    empty &= empty << (step & 63);
  }
  return pieces;
}

int main(void) {
  uint64_t sum = 1;
  fill_random(words, sizeof words);
  for (int round = 0; round < 24; round++) {
    sum += keyed_hash(words, 256 - (sum & 3), sum);
    for (int i = 0; i < 32; i++) sum += square_root(words[i] ^ sum);
    for (int i = 0; i < 4; i++) sum += common_divisor(words[i], sum);
    for (int i = 0; i < 128; i++) sum = sum * 5 + slide(words[i] & sum, words[i + 1], 7 + i % 3);
  }
  return report(sum ^ sum >> 32);
}
