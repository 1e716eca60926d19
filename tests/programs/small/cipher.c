/* Three ciphers, on bytes, on 16-bit words and on 32-bit words: RC4, Speck32/64 and XTEA. */
#include "small.h"

enum { ROUNDS = 22, BLOCKS = 8 };

static uint8_t box[256], text[96];
static uint16_t round_keys[ROUNDS], halves[4 * BLOCKS];
static uint32_t words[BLOCKS];

static void rc4(const uint8_t *key, uint8_t key_length, uint8_t *data, uint16_t length) {
  uint8_t i = 0, j = 0, k = 0;
  do box[i] = i;
  while (++i);
  do {
    uint8_t old = box[i];
    j += old + key[k];
    if (++k == key_length) k = 0;
    box[i] = box[j];
    box[j] = old;
  } while (++i);
  for (j = 0; length--; data++) {
    uint8_t x = box[++i], y = box[j += x];
    box[i] = y;
    box[j] = x;
    *data ^= box[(uint8_t)(x + y)];
  }
}

static void speck_round(uint16_t *x, uint16_t *y, uint16_t key) {
  *x = (uint16_t)((uint16_t)(*x >> 7 | (uint16_t)(*x << 9)) + *y) ^ key;
  *y = (uint16_t)((uint16_t)(*y << 2) | *y >> 14) ^ *x;
}

static void speck_expand(uint16_t key[4]) {
  for (uint8_t i = 0, turn = 1; i < ROUNDS; i++) {
    round_keys[i] = key[0];
    speck_round(&key[turn], &key[0], i);
    turn = turn == 3 ? 1 : turn + 1;
  }
}

static void speck(uint16_t block[2]) {
  uint16_t x = block[0], y = block[1];
  for (uint8_t i = 0; i < ROUNDS; i++) speck_round(&x, &y, round_keys[i]);
  block[0] = x;
  block[1] = y;
}

static void xtea(uint32_t block[2], const uint32_t key[4]) {
  uint32_t x = block[0], y = block[1], sum = 0;
  for (uint8_t i = 0; i < 32; i++) {
    x += ((y << 4 ^ y >> 5) + y) ^ (sum + key[sum & 3]);
    sum += UINT32_C(0x9e3779b9);
    y += ((x << 4 ^ x >> 5) + x) ^ (sum + key[sum >> 11 & 3]);
  }
  block[0] = x;
  block[1] = y;
}

uint32_t benchmark(uint16_t seed) {
  uint8_t byte_key[7];
  uint16_t half_key[4];
  uint32_t word_key[4], sum = 0;
  random_state = seed;
  for (uint8_t i = 0; i < sizeof byte_key; i++) byte_key[i] = next_random();
  for (uint8_t i = 0; i < 4; i++) {
    half_key[i] = next_random();
    word_key[i] = (uint32_t)next_random() << 16 | half_key[i];
  }
  rc4(byte_key, sizeof byte_key, text, sizeof text);
  speck_expand(half_key);
  for (uint8_t i = 0; i < 4 * BLOCKS; i++) halves[i] = (uint16_t)text[i] << 8 | text[sizeof text - 1 - i];
  for (uint8_t i = 0; i < 4 * BLOCKS; i += 2) speck(&halves[i]);
  for (uint8_t i = 0; i < 4 * BLOCKS; i++) words[i % BLOCKS] = words[i % BLOCKS] << 8 ^ halves[i];
  for (uint8_t i = 0; i < BLOCKS; i += 2) xtea(&words[i], word_key);
  for (uint8_t i = 0; i < BLOCKS; i++) sum += words[i];
  return sum;
}
