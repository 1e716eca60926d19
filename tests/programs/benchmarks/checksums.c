/* Checksums: CRC-32 by table, CRC-16 bit by bit, Fletcher's, and the Internet's. */
#include "libc.h"

static uint32_t table[256];
static uint16_t packet[2048];

uint32_t crc32(uint32_t crc, const uint8_t *bytes, size_t count) {
  while (count--) crc = table[(crc ^ *bytes++) & 255] ^ crc >> 8;
  return ~crc;
}

uint16_t crc16(uint16_t crc, const uint8_t *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    crc ^= bytes[i] << 8;
    for (int bit = 0; bit < 8; bit++) crc = crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1;
  }
  return crc;
}

uint32_t fletcher(const uint8_t *bytes, size_t count) {
  uint32_t low = 0, high = 0;
  for (size_t i = 0; i < count; i++) {
    low = (low + bytes[i]) % 255;
    high = (high + low) % 255;
  }
  return high << 8 | low;
}

uint16_t internet(const uint16_t *words, size_t count) {
  uint32_t sum = 0;
  while (count--) sum += *words++;
  while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum;
}

int main(void) {
  const uint8_t *bytes = (const uint8_t *)packet;
  uint32_t sum = 0;
  for (uint32_t i = 0; i < 256; i++) {
    uint32_t entry = i;
    for (int bit = 0; bit < 8; bit++) entry = entry >> 1 ^ (-(entry & 1) & 0xedb88320);
    table[i] = entry;
  }
  fill_random(packet, sizeof packet);
  for (int round = 0; round < 12; round++) {
    size_t count = sizeof packet - next_random() % 64;
    sum = crc32(sum, bytes, count) + crc16(sum, bytes, count / 4);
    sum += fletcher(bytes, count) + internet(packet, count / 2);
  }
  return report(sum);
}
