/* The benchmarks' inputs and results. */
#include "libc.h"

uint32_t next_random(void) {
  static uint32_t state = 2463534242u;
  state ^= state << 13;
  state ^= state >> 17;
  return state ^= state << 5;
}

void fill_random(void *bytes, size_t count) {
  for (uint8_t *at = bytes; count; count--) *at++ = next_random() >> 11;
}

void fill_text(char *text, size_t count) {
  static const char *const words[] = {
      "the ",    "of ",      "a ",       "signal ", "register ", "carries ", "each ", "value ",
      "memory ", "between ", "and ",     "is ",     "cycle, ",   "branch. ", "when ", "loop ",
      "stack ",  "frame ",   "address ", "word\n",  "holds ",    "in ",      "to ",   "unit "};
  for (const char *word = ""; count; count--) {
    if (!*word) word = words[next_random() % 24];
    *text++ = count % 97 ? *word++ : '0' + next_random() % 10;
  }
}

uint32_t hash_bytes(uint32_t hash, const void *bytes, size_t count) {
  for (const uint8_t *at = bytes; count; count--) hash = (hash ^ *at++) * 16777619u;
  return hash;
}

int report(uint32_t result) {
  char line[9];
  for (int i = 0; i < 8; i++, result <<= 4) line[i] = "0123456789abcdef"[result >> 28];
  line[8] = '\n';
  write_out(line, sizeof line);
  return 0;
}
