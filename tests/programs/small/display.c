/* Draws lines and circles on a monochrome display, and packs the frame by run lengths. */
#include "small.h"

enum { WIDTH = 64, HEIGHT = 32, BYTES = WIDTH * HEIGHT / 8 };

static uint8_t frame[BYTES], packed[2 * BYTES];

static void plot(int16_t x, int16_t y) {
  if (x < 0 || x >= WIDTH || y < 0 || y >= HEIGHT) return;
  frame[(y >> 3) * WIDTH + x] |= 1 << (y & 7);
}

static void line(int16_t x, int16_t y, int16_t to_x, int16_t to_y) {
  int16_t dx = to_x > x ? to_x - x : x - to_x, dy = to_y > y ? y - to_y : to_y - y, error = dx + dy;
  int8_t step_x = x < to_x ? 1 : -1, step_y = y < to_y ? 1 : -1;
  for (plot(x, y); x != to_x || y != to_y; plot(x, y)) {
    int16_t twice = 2 * error;
    if (twice >= dy) error += dy, x += step_x;
    if (twice <= dx) error += dx, y += step_y;
  }
}

static void circle(int16_t cx, int16_t cy, uint8_t radius) {
  int16_t x = radius, y = 0, error = 1 - x;
  while (x >= y) {
    for (int8_t sign = -1; sign <= 1; sign += 2) {
      int16_t a = sign < 0 ? -x : x, b = sign < 0 ? -y : y;
      plot(cx + a, cy + b);
      plot(cx - b, cy + a);
      plot(cx + b, cy + a);
      plot(cx + a, cy - b);
    }
    y++;
    if (error < 0) error += 2 * y + 1;
    else error += 2 * (y - --x) + 1;
  }
}

static uint16_t pack(uint8_t *to, const uint8_t *from, uint16_t length) {
  uint16_t size = 0;
  for (uint16_t i = 0; i < length;) {
    uint8_t byte = from[i], run = 0;
    while (i < length && from[i] == byte && run < 255) i++, run++;
    to[size++] = run;
    to[size++] = byte;
  }
  return size;
}

uint32_t benchmark(uint16_t seed) {
  uint32_t sum = 0;
  random_state = seed;
  for (uint8_t n = 0; n < 4; n++) {
    for (uint16_t i = 0; i < BYTES; i++) frame[i] = 0;
    for (uint8_t shape = 0; shape < 5; shape++) {
      uint16_t from = next_random(), to = next_random();
      line(from & 63, from >> 11, (to & 127) - 32, (int16_t)(to >> 10) - 16);
      circle(from >> 4 & 63, to >> 4 & 31, 2 + (to & 7));
    }
    uint16_t size = pack(packed, frame, BYTES);
    for (uint16_t i = 0; i < size; i++) sum = (sum << 1 | sum >> 31) ^ packed[i];
  }
  return sum;
}
