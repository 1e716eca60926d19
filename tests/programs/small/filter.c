/* Conditions the readings of a 12-bit converter: a median of three, a moving average, a Q15 FIR and a leaky integrator. */
#include "small.h"

enum { TAPS = 12, WINDOW = 8 };

struct average {
  uint16_t samples[WINDOW], total;
  uint8_t next;
};

static const int16_t taps[TAPS] = {-212, -540, 310, 2480, 5890, 8456, 8456, 5890, 2480, 310, -540, -212};
static int16_t history[TAPS];
static uint8_t newest;
static struct average fast, slow;

static uint16_t median(uint16_t a, uint16_t b, uint16_t c) {
  uint16_t low = a < b ? a : b, high = a < b ? b : a;
  return c < low ? low : c > high ? high : c;
}

static uint16_t average(struct average *it, uint16_t sample) {
  it->total += sample - it->samples[it->next];
  it->samples[it->next] = sample;
  it->next = (it->next + 1) % WINDOW;
  return it->total / WINDOW;
}

static int16_t fir(int16_t sample) {
  int32_t sum = 1 << 14;
  uint8_t at = newest = newest == TAPS - 1 ? 0 : newest + 1;
  history[at] = sample;
  for (uint8_t k = 0; k < TAPS; k++) {
    sum += (int32_t)history[at] * taps[k];
    at = at == 0 ? TAPS - 1 : at - 1;
  }
  sum >>= 15;
  return sum > INT16_MAX ? INT16_MAX : sum < INT16_MIN ? INT16_MIN : sum;
}

uint32_t benchmark(uint16_t seed) {
  uint16_t older = 0, old = 0, peak = 0;
  int32_t level = 0;
  uint32_t sum = 0;
  random_state = seed;
  for (uint16_t n = 0; n < 150; n++) {
    uint16_t reading = next_random() >> 4;
    uint16_t clean = median(older, old, reading);
    older = old;
    old = reading;
    uint16_t smooth = average(&fast, clean);
    int16_t out = fir((int16_t)smooth - (int16_t)average(&slow, smooth));
    level += out - (level >> 4);
    uint16_t size = out < 0 ? -out : out;
    if (size > peak) peak = size;
    sum += (uint32_t)level ^ peak;
  }
  return sum;
}
