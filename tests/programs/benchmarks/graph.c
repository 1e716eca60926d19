/* Graphs and matrices: shortest paths by Dijkstra's and by Floyd's method, and a matrix product. */
#include "libc.h"

enum { NODES = 40, FAR = 1 << 20 };

static int32_t weights[NODES][NODES], paths[NODES][NODES], product[NODES][NODES];

static void from_one(int source, int32_t *distance) {
  uint8_t settled[NODES] = {0};
  for (int i = 0; i < NODES; i++) distance[i] = i == source ? 0 : FAR;
  for (int near = source; near >= 0;) {
    int next = -1;
    settled[near] = 1;
    for (int i = 0; i < NODES; i++) {
      if (settled[i]) continue;
      int32_t through = distance[near] + weights[near][i];
      if (through < distance[i]) distance[i] = through;
      if (next < 0 || distance[i] < distance[next]) next = i;
    }
    near = next;
  }
}

static void between_all(void) {
  for (int k = 0; k < NODES; k++)
    for (int i = 0; i < NODES; i++)
      for (int j = 0; j < NODES; j++)
        if (weights[i][k] + weights[k][j] < weights[i][j]) weights[i][j] = weights[i][k] + weights[k][j];
}

void multiply(int count) {
  for (int i = 0; i < count; i++)
    for (int j = 0; j < count; j++) {
      int32_t sum = 0;
      for (int k = 0; k < count; k++) sum += weights[i][k] * paths[k][j];
      product[i][j] = sum;
    }
}

int main(void) {
  for (int i = 0; i < NODES; i++)
    for (int j = 0; j < NODES; j++) weights[i][j] = i == j ? 0 : 1 + next_random() % 200;
  for (int i = 0; i < NODES; i++) from_one(i, paths[i]);
  between_all();
  if (memcmp(weights, paths, sizeof paths)) return 1;
  multiply(NODES - next_random() % 2);
  return report(hash_bytes(0, product, sizeof product));
}
