/* Images: Sobel's edge detector. */
#include "vectors.h"

enum { WIDTH = 130, HEIGHT = 34 };

static ALIGNED uint8_t planes[2][WIDTH * HEIGHT];

KERNEL void sobel(uint8_t *restrict to, const uint8_t *restrict from, int width, int height) {
  for (int y = 1; y < height - 1; y++) {
    const uint8_t *up = from + (y - 1) * width, *row = up + width, *down = row + width;
#ifdef EXPLICIT
#define PIXELS(address) AS(i16x8, AT(u8x8, address))
    for (int x = 0; x < width - 2; x += 8) {
      i16x8 falling = PIXELS(down + x + 2) - PIXELS(up + x), rising = PIXELS(up + x + 2) - PIXELS(down + x);
      i16x8 across = falling + rising + ((PIXELS(row + x + 2) - PIXELS(row + x)) << 1);
      i16x8 along = falling - rising + ((PIXELS(down + x + 1) - PIXELS(up + x + 1)) << 1);
      i16x8 size = (__builtin_elementwise_abs(across) + __builtin_elementwise_abs(along)) >> 2;
      AT(u8x8, to + y * width + x + 1) = AS(u8x8, __builtin_elementwise_min(size, (i16x8){} + 255));
    }
#else
    for (int x = 0; x < width - 2; x++) {
      int16_t falling = down[x + 2] - up[x], rising = up[x + 2] - down[x];
      int16_t across = falling + rising + 2 * (row[x + 2] - row[x]);
      int16_t along = falling - rising + 2 * (down[x + 1] - up[x + 1]);
      int16_t size = ((across < 0 ? -across : across) + (along < 0 ? -along : along)) >> 2;
      to[y * width + x + 1] = size > 255 ? 255 : size;
    }
#endif
  }
}

int main(void) {
  fill_random(planes, sizeof planes);
  for (int round = 0; round < 60; round++)
    sobel(planes[~round & 1], planes[round & 1], WIDTH - next_random() % 2 * 16, HEIGHT - next_random() % 2);
  return report(hash_bytes(0, planes[0], sizeof planes[0]));
}
