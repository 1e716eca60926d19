/* Fixed-point control of a motor: a PID loop in Q8, a sine by interpolation, a CORDIC angle and a square root. */
#include "small.h"

struct pid {
  int16_t proportional, integral, derivative, last_error;
  int32_t accumulated;
};

static int16_t clamp(int32_t x, int16_t limit) { return x > limit ? limit : x < -limit ? -limit : x; }

static int16_t pid_step(struct pid *it, int16_t error) {
  it->accumulated += error;
  int32_t out = (int32_t)it->proportional * error + (int32_t)it->integral * clamp(it->accumulated >> 4, 4000) +
                (int32_t)it->derivative * (int16_t)(error - it->last_error);
  it->last_error = error;
  return clamp(out >> 8, 1000);
}

/* A whole turn is 65,536, and the result is in Q12. */
static int16_t sine(uint16_t angle) {
  static const int16_t quarter[18] = {0,    401,  799,  1189, 1567, 1931, 2276, 2598, 2896,
                                      3166, 3406, 3612, 3784, 3920, 4017, 4076, 4096, 4096};
  uint16_t within = angle & 0x4000 ? 0x4000 - (angle & 0x3fff) : angle & 0x3fff;
  uint8_t index = within >> 10, fraction = within >> 4 & 63;
  int16_t value = quarter[index] + ((quarter[index + 1] - quarter[index]) * fraction >> 6);
  return angle & 0x8000 ? -value : value;
}

static uint16_t angle_of(int16_t x, int16_t y) {
  static const uint16_t steps[12] = {8192, 4836, 2555, 1297, 651, 326, 163, 81, 41, 20, 10, 5};
  uint16_t angle = 0;
  if (x < 0) x = -x, y = -y, angle = 0x8000;
  for (uint8_t i = 0; i < 12; i++) {
    int16_t dx = y >> i, dy = x >> i;
    if (y > 0) x += dx, y -= dy, angle += steps[i];
    else x -= dx, y += dy, angle -= steps[i];
  }
  return angle;
}

static uint16_t square_root(uint32_t x) {
  uint32_t root = 0;
  for (uint32_t bit = UINT32_C(1) << 30; bit; bit >>= 2) {
    if (x >= root + bit) x -= root + bit, root = (root >> 1) + bit;
    else root >>= 1;
  }
  return root;
}

uint32_t benchmark(uint16_t seed) {
  static struct pid control = {300, 40, 120, 0, 0};
  int16_t speed = 0, wanted = 0;
  uint16_t position = 0;
  uint32_t sum = 0;
  random_state = seed;
  for (uint8_t tick = 0; tick < 100; tick++) {
    if (tick % 16 == 0) wanted = next_random() >> 5;
    speed += (pid_step(&control, wanted - speed) >> 2) - (speed >> 5);
    position += (uint16_t)speed;
    int16_t x = sine(position + 0x4000u) + (next_random() & 63), y = sine(position);
    sum += angle_of(x, y);
    sum ^= (uint32_t)square_root((int32_t)x * x + (int32_t)y * y) << 8;
  }
  return sum;
}
