/* What the programs for small machines share. Each gives the same result whether `int` has 16 or 32 bits. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Does the work, on input that follows from the seed, and gives a checksum. */
uint32_t benchmark(uint16_t seed);

static uint16_t random_state;

/* A 16-bit xorshift. */
static uint16_t next_random(void) {
  uint16_t x = random_state;
  x ^= (uint16_t)(x << 7);
  x ^= x >> 9;
  x ^= (uint16_t)(x << 8);
  return random_state = x;
}
