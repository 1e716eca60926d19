/* Communications: a convolutional code of constraint length 7, decoded from noisy symbols. */
#include "libc.h"

enum { STATES = 64, LENGTH = 400 };

static uint8_t message[LENGTH], decoded[LENGTH], symbols[LENGTH][2], outputs[2 * STATES];
static uint8_t choices[LENGTH][STATES];

static int parity(unsigned x) {
  x ^= x >> 4;
  x ^= x >> 2;
  return (x ^ x >> 1) & 1;
}

static void send(void) {
  for (int i = 0, state = 0; i < LENGTH; i++) {
    message[i] = i < LENGTH - 6 && next_random() & 16;
    state = (state << 1 | message[i]) & (2 * STATES - 1);
    for (int bit = 0; bit < 2; bit++)
      symbols[i][bit] = (outputs[state] >> bit & 1) * 100 + next_random() % 150;
  }
}

static void receive(void) {
  uint32_t metrics[2][STATES], *old = metrics[0], *new = metrics[1];
  for (int state = 0; state < STATES; state++) old[state] = state ? 9999 : 0;
  for (int i = 0; i < LENGTH; i++) {
    uint32_t a = symbols[i][0], b = symbols[i][1], *spare = old;
    uint32_t costs[4] = {a + b, 250 - a + b, a + 250 - b, 500 - a - b};
    for (int state = 0; state < STATES; state++) {
      uint32_t low = old[state / 2] + costs[outputs[state]];
      uint32_t high = old[state / 2 + STATES / 2] + costs[outputs[state + STATES]];
      choices[i][state] = high < low;
      new[state] = high < low ? high : low;
    }
    old = new;
    new = spare;
  }
  for (int i = LENGTH - 1, state = 0; i >= 0; i--) {
    decoded[i] = state & 1;
    state = state >> 1 | choices[i][state] << 5;
  }
}

int main(void) {
  uint32_t hash = 0;
  for (int s = 0; s < 2 * STATES; s++) outputs[s] = parity(s & 0155) | parity(s & 0117) << 1;
  for (int round = 0; round < 4; round++) {
    send();
    receive();
    hash = hash_bytes(hash, decoded, LENGTH) + (memcmp(message, decoded, LENGTH) == 0);
  }
  return report(hash);
}
