/* Doubles: bodies under gravity. */
#include "libc.h"

enum { BODIES = 6 };

struct body {
  double position[3], velocity[3], mass;
};

static struct body bodies[BODIES];

static double inverse_root(double x) {
  double root = 2 / (1 + x);
  for (int i = 0; i < 4; i++) root *= 1.5 - 0.5 * x * root * root;
  return root;
}

void advance(struct body *all, int count, double step) {
  for (struct body *a = all; a < all + count; a++)
    for (struct body *b = a + 1; b < all + count; b++) {
      double apart[3], square = 0.01;
      for (int k = 0; k < 3; k++) {
        apart[k] = a->position[k] - b->position[k];
        square += apart[k] * apart[k];
      }
      double pull = step * inverse_root(square) / square;
      for (int k = 0; k < 3; k++) {
        a->velocity[k] -= apart[k] * b->mass * pull;
        b->velocity[k] += apart[k] * a->mass * pull;
      }
    }
  for (int i = 0; i < count; i++)
    for (int k = 0; k < 3; k++) all[i].position[k] += step * all[i].velocity[k];
}

int main(void) {
  for (int i = 0; i < BODIES; i++) {
    for (int k = 0; k < 3; k++) bodies[i].position[k] = (int32_t)next_random() / 2e9;
    bodies[i].mass = 1 + next_random() % 7;
  }
  for (int step = 0; step < 60; step++) advance(bodies, BODIES, 0.001);
  return report(hash_bytes(0, bodies, sizeof bodies));
}
