/* Cryptography: modular exponentiation of 512-bit numbers by Montgomery's method. */
#include "libc.h"

enum { LIMBS = 16 };

struct modulus {
  uint32_t limbs[LIMBS], inverse;
  int count;
};

static uint32_t add_product(uint32_t *sum, const uint32_t *x, uint32_t y, int count) {
  uint64_t carry = 0;
  for (int i = 0; i < count; i++) {
    carry += (uint64_t)x[i] * y + sum[i];
    sum[i] = carry;
    carry >>= 32;
  }
  return carry;
}

void multiply(uint32_t *to, const uint32_t *x, const uint32_t *y, const struct modulus *m) {
  uint32_t wide[2 * LIMBS] = {0}, *high = wide + m->count;
  uint64_t carry = 0;
  for (int i = 0; i < m->count; i++) {
    carry += add_product(wide + i, x, y[i], m->count);
    carry += add_product(wide + i, m->limbs, wide[i] * m->inverse, m->count);
    high[i] = carry;
    carry >>= 32;
  }
  int64_t borrow = 0;
  for (int i = 0; i < m->count; i++) {
    borrow += (int64_t)high[i] - m->limbs[i];
    to[i] = borrow;
    borrow >>= 32;
  }
  if (borrow && !carry) memcpy(to, high, m->count * sizeof *to);
}

int main(void) {
  struct modulus m;
  uint32_t base[LIMBS], power[LIMBS];
  fill_random(m.limbs, sizeof m.limbs);
  fill_random(base, sizeof base);
  fill_random(power, sizeof power);
  m.count = LIMBS - (next_random() == 0);
  m.limbs[0] |= 1;
  m.inverse = 1;
  for (int i = 0; i < 5; i++) m.inverse *= 2 - m.limbs[0] * m.inverse;
  m.inverse = -m.inverse;
  for (int bit = 0; bit < 160; bit++) {
    multiply(power, power, power, &m);
    if (next_random() & 4) multiply(power, power, base, &m);
  }
  return report(hash_bytes(0, power, sizeof power));
}
