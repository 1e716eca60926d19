/* Images: fades one plane into another, brightens it, and measures the difference between the two. */
#include "vectors.h"

enum { PIXELS = 4096 };

static ALIGNED uint8_t front[PIXELS], back[PIXELS];

KERNEL void fade(uint8_t *restrict to, const uint8_t *restrict from, int count, uint16_t alpha, uint8_t light) {
#ifdef EXPLICIT
  for (int i = 0; i < count; i += 16) {
    u16x16 mixed = AS(u16x16, AT(u8x16, from + i)) * alpha + AS(u16x16, AT(u8x16, to + i)) * (uint16_t)(256 - alpha);
    AT(u8x16, to + i) = __builtin_elementwise_add_sat(AS(u8x16, mixed >> 8), (u8x16){} + light);
  }
#else
  for (int i = 0; i < count; i++) {
    uint16_t mixed = from[i] * alpha + to[i] * (256 - alpha);
    unsigned lit = (mixed >> 8) + light;
    to[i] = lit > 255 ? 255 : lit;
  }
#endif
}

KERNEL void difference(uint8_t *restrict to, const uint8_t *restrict from, int count) {
#ifdef EXPLICIT
  for (int i = 0; i < count; i += 16) {
    u8x16 a = AT(u8x16, to + i), b = AT(u8x16, from + i);
    AT(u8x16, to + i) = __builtin_elementwise_max(a, b) - __builtin_elementwise_min(a, b);
  }
#else
  for (int i = 0; i < count; i++) to[i] = to[i] > from[i] ? to[i] - from[i] : from[i] - to[i];
#endif
}

int main(void) {
  fill_random(front, sizeof front);
  fill_random(back, sizeof back);
  for (int round = 0; round < 100; round++) {
    fade(front, back, PIXELS - next_random() % 2 * 16, next_random() % 256, next_random() % 16);
    difference(back, front, PIXELS - next_random() % 2 * 16);
  }
  return report(hash_bytes(0, front, sizeof front));
}
