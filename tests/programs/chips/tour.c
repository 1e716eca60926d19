/* What a compiler's code asks of a small machine's tools: addresses of data and of functions in
   code and in data, a jump table, constants in flash, skips, and every kind of section. It calls
   no library, and runs long enough for the simulator's JIT. */
#include <stdint.h>

int __ccgen_write(int, const void *, unsigned);

#ifdef __AVR__
#define FLASH __flash
#else
#define FLASH
#endif

static const FLASH uint8_t weights[] = {3, 1, 4, 1, 5, 9, 2, 6, 5};
static const char digits[] = "0123456789abcdef";
uint8_t cells[64];
uint8_t *volatile middle = cells + 32;
volatile uint16_t seed = 0xace1;

static uint16_t twice(uint16_t x) { return x + x; }
static uint16_t swapped(uint16_t x) { return x << 8 | x >> 8; }
uint16_t negated(uint16_t x) { return -x; }
uint16_t (*volatile steps[4])(uint16_t) = {twice, swapped, negated};

__attribute__((noinline)) static uint32_t mix(uint32_t sum, uint16_t x) {
  switch (x & 7) {
    case 0: return sum + x;
    case 1: return sum - (int8_t)x;
    case 2: return sum ^ steps[x >> 3 & 3](x);
    case 3: return sum << 1 | sum >> 31;
    case 4: return sum + weights[x >> 3 & 7];
    case 5: cells[x >> 3 & 63] += sum; return sum + 1;
    case 6: return sum + middle[(int8_t)x >> 3];
    default: return (int32_t)sum < 0 ? ~sum : sum + 0x10001;
  }
}

int __ccgen_main(void) {
  steps[3] = swapped;
  uint16_t x = seed;
  uint32_t sum = 0;
  for (uint16_t round = 0; round < 3000; round++) {
    x = x & 1 ? x >> 1 ^ 0xb400 : x >> 1;
    sum = mix(sum, x);
  }
  char text[9];
  for (int at = 8; at--; sum >>= 4) text[at] = digits[sum & 15];
  text[8] = '\n';
  __ccgen_write(1, text, 9);
  __ccgen_write(2, "done", 4);
  return 7;
}
