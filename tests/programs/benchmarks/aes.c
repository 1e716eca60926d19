/* Cryptography: the rounds of AES by table, in counter mode, with an arbitrary S-box. */
#include "libc.h"

enum { ROUNDS = 10 };

static uint8_t box[256], data[8192];
static uint32_t tables[4][256], keys[4 * (ROUNDS + 1)];

static void make_tables(void) {
  for (int i = 0; i < 256; i++) {
    uint32_t s = box[i], twice = (s << 1 ^ (s >> 7) * 0x1b) & 0xff;
    uint32_t column = twice | s << 8 | s << 16 | (twice ^ s) << 24;
    for (int t = 0; t < 4; t++, column = column << 8 | column >> 24) tables[t][i] = column;
  }
}

static uint32_t mix(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return tables[0][a & 255] ^ tables[1][b >> 8 & 255] ^ tables[2][c >> 16 & 255] ^ tables[3][d >> 24];
}

void encrypt(uint8_t out[16], const uint32_t in[4], const uint32_t *key, int rounds) {
  uint32_t a = in[0] ^ key[0], b = in[1] ^ key[1], c = in[2] ^ key[2], d = in[3] ^ key[3];
  while (key += 4, --rounds) {
    uint32_t w = mix(a, b, c, d), x = mix(b, c, d, a), y = mix(c, d, a, b), z = mix(d, a, b, c);
    a = w ^ key[0], b = x ^ key[1], c = y ^ key[2], d = z ^ key[3];
  }
  uint32_t last[4] = {a, b, c, d};
  for (int i = 0; i < 16; i++)
    out[i] = box[last[(i / 4 + i) % 4] >> i % 4 * 8 & 255] ^ key[i / 4] >> i % 4 * 8;
}

int main(void) {
  uint32_t counter[4] = {0, next_random(), next_random(), next_random()};
  fill_random(box, sizeof box);
  fill_random(keys, sizeof keys);
  make_tables();
  for (int pass = 0; pass < 3; pass++)
    for (size_t at = 0; at < sizeof data; at += 16, counter[0]++) {
      uint8_t stream[16];
      encrypt(stream, counter, keys, ROUNDS - (counter[1] == 0));
      for (int i = 0; i < 16; i++) data[at + i] ^= stream[i];
    }
  return report(hash_bytes(0, data, sizeof data));
}
