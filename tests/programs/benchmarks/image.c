/* Image processing: edge detection, a histogram, and a quantised block transform. */
#include "libc.h"

enum { WIDTH = 96, HEIGHT = 64 };

static uint8_t picture[HEIGHT][WIDTH], edges[HEIGHT][WIDTH];
static int16_t basis[8][8];
static uint32_t histogram[256];

static void detect_edges(void) {
  for (int y = 1; y < HEIGHT - 1; y++)
    for (int x = 1; x < WIDTH - 1; x++) {
      const uint8_t *up = &picture[y - 1][x], *on = &picture[y][x], *down = &picture[y + 1][x];
      int across = up[1] + 2 * on[1] + down[1] - up[-1] - 2 * on[-1] - down[-1];
      int along = down[-1] + 2 * down[0] + down[1] - up[-1] - 2 * up[0] - up[1];
      int strength = (abs(across) + abs(along)) / 3;
      histogram[edges[y][x] = strength > 255 ? 255 : strength]++;
    }
}

static uint32_t code_block(int top, int left, int quality) {
  int32_t rows[8][8];
  uint32_t code = 0;
  for (int y = 0; y < 8; y++)
    for (int u = 0; u < 8; u++) {
      int32_t sum = 0;
      for (int x = 0; x < 8; x++) sum += (edges[top + y][left + x] - 128) * basis[u][x];
      rows[y][u] = sum >> 6;
    }
  for (int v = 0; v < 8; v++)
    for (int u = 0; u < 8; u++) {
      int32_t sum = 0;
      for (int y = 0; y < 8; y++) sum += rows[y][u] * basis[v][y];
      int level = (sum >> 8) / (quality + u + v);
      if (level) code = code * 31 + level;
    }
  return code;
}

int main(void) {
  uint32_t sum = 0;
  fill_random(picture, sizeof picture);
  for (int i = 0; i < 64; i++) basis[i / 8][i % 8] = (int8_t)next_random();
  for (int round = 0; round < 3; round++) {
    picture[next_random() % HEIGHT][round] ^= 0x55;
    detect_edges();
    for (int y = 0; y < HEIGHT; y += 8)
      for (int x = 0; x < WIDTH; x += 8) sum += code_block(y, x, 8 + round);
  }
  return report(hash_bytes(sum, histogram, sizeof histogram));
}
