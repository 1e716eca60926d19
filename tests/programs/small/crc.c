/* Checks of a packet: CRC-8 and CRC-32 by bits, CRC-16 by a table of nibbles, and Fletcher's sum. */
#include "small.h"

static uint8_t packet[200];

static uint8_t crc8(const uint8_t *data, uint8_t length) {
  uint8_t crc = 0;
  while (length--) {
    crc ^= *data++;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 0x80 ? (uint8_t)(crc << 1) ^ 0x07 : (uint8_t)(crc << 1);
  }
  return crc;
}

static uint16_t crc16(uint16_t crc, const uint8_t *data, uint16_t length) {
  static const uint16_t table[16] = {0x0000, 0x1021, 0x2042, 0x3063, 0x4084, 0x50a5, 0x60c6, 0x70e7,
                                     0x8108, 0x9129, 0xa14a, 0xb16b, 0xc18c, 0xd1ad, 0xe1ce, 0xf1ef};
  for (uint16_t i = 0; i < length; i++) {
    crc = (uint16_t)(crc << 4) ^ table[(crc >> 12) ^ (data[i] >> 4)];
    crc = (uint16_t)(crc << 4) ^ table[(crc >> 12) ^ (data[i] & 15)];
  }
  return crc;
}

static uint32_t crc32(const uint8_t *data, uint16_t length) {
  uint32_t crc = UINT32_MAX;
  for (const uint8_t *end = data + length; data != end; data++) {
    crc ^= *data;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ UINT32_C(0xedb88320) : crc >> 1;
  }
  return ~crc;
}

static uint16_t fletcher(const uint8_t *data, uint16_t length) {
  uint16_t low = 0, high = 0;
  for (uint16_t i = 0; i < length; i++) {
    low += data[i];
    if (low >= 255) low -= 255;
    high += low;
    if (high >= 255) high -= 255;
  }
  return (uint16_t)(high << 8) | low;
}

uint32_t benchmark(uint16_t seed) {
  uint32_t sum = 0;
  random_state = seed;
  for (uint8_t round = 0; round < 4; round++) {
    uint8_t length = 128 + (next_random() & 63);
    for (uint8_t i = 0; i < length; i++) packet[i] = next_random();
    sum += crc8(packet, 8) + crc8(packet + 8, length - 8);
    sum ^= crc16(crc16(0xffff, packet, 8), packet + 16, length - 16);
    sum += crc32(packet, length) + fletcher(packet, length);
  }
  return sum;
}
