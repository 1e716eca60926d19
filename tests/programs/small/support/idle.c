/* The benchmark that does nothing. What an executable of it holds besides is start-up code. */
#include <stdint.h>

uint32_t benchmark(uint16_t seed) { return seed; }
