/* Floats: a Kalman filter and a PID controller around a noisy plant. */
#include "libc.h"

struct filter {
  float position, speed, p[2][2];
};

struct controller {
  float proportional, integral, derivative, sum, last;
};

float estimate(struct filter *f, float measured, float step) {
  f->position += f->speed * step;
  f->p[0][0] += step * (f->p[1][0] + f->p[0][1] + step * f->p[1][1]) + 0.001f;
  f->p[1][0] = f->p[0][1] += step * f->p[1][1];
  f->p[1][1] += 0.01f;
  float spread = f->p[0][0] + 0.25f, error = measured - f->position;
  float gain[2] = {f->p[0][0] / spread, f->p[1][0] / spread};
  f->position += gain[0] * error;
  f->speed += gain[1] * error;
  for (int row = 1; row >= 0; row--)
    for (int column = 0; column < 2; column++) f->p[row][column] -= gain[row] * f->p[0][column];
  return f->position;
}

float steer(struct controller *c, float error, float step) {
  float drive = c->proportional * error + c->integral * (c->sum += error * step) +
                c->derivative * (error - c->last) / step;
  c->last = error;
  return drive > 10 ? 10 : drive < -10 ? -10 : drive;
}

int main(void) {
  struct filter filter = {0, 0, {{1, 0}, {0, 1}}};
  struct controller controller = {4, 0.5f, 1.5f, 0, 0};
  float position = 0, speed = 0, step = 0.02f;
  uint32_t sum = 0;
  for (int tick = 0; tick < 1200; tick++) {
    float seen = estimate(&filter, position + (int8_t)next_random() / 256.0f, step);
    speed += step * (steer(&controller, (tick & 256 ? 3 : -2) - seen, step) - 0.3f * speed);
    position += step * speed;
    sum = sum * 3 + (int32_t)(position * 1000);
  }
  return report(sum);
}
