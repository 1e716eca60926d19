/* Writes sentences such as `$POS,123,-45,6789*5C`, and parses them a character at a time. */
#include "small.h"

enum { FIELDS = 4 };

struct sentence {
  char name[4];
  uint8_t count;
  int16_t fields[FIELDS];
};

static char line[48];

static char *put_number(char *to, int16_t number) {
  char digits[5];
  uint8_t count = 0;
  uint16_t left = number < 0 ? -(uint16_t)number : (uint16_t)number;
  if (number < 0) *to++ = '-';
  do digits[count++] = '0' + left % 10;
  while (left /= 10);
  while (count) *to++ = digits[--count];
  return to;
}

static char hex_digit(uint8_t nibble) { return nibble < 10 ? '0' + nibble : 'A' + nibble - 10; }

static void write_sentence(char *to, const char *name, uint8_t count) {
  const char *start = to + 1;
  uint8_t check = 0;
  *to++ = '$';
  while (*name) *to++ = *name++;
  while (count--) {
    *to++ = ',';
    to = put_number(to, (int16_t)next_random() >> 2);
  }
  while (start < to) check ^= *start++;
  *to++ = '*';
  *to++ = hex_digit(check >> 4);
  *to++ = hex_digit(check & 15);
  *to = 0;
}

static int8_t hex_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  if (c >= 'A' && c <= 'F') return c - 'A' + 10;
  return -1;
}

static bool parse(const char *text, struct sentence *out) {
  uint8_t check = 0, length = 0;
  if (*text++ != '$') return false;
  for (; *text >= 'A' && *text <= 'Z'; check ^= *text++) {
    if (length == sizeof out->name - 1) return false;
    out->name[length++] = *text;
  }
  out->name[length] = 0;
  for (out->count = 0; *text == ','; out->count++) {
    uint16_t value = 0;
    if (out->count == FIELDS) return false;
    check ^= *text++;
    bool is_negative = *text == '-';
    if (is_negative) check ^= *text++;
    for (; *text >= '0' && *text <= '9'; check ^= *text++) value = value * 10 + (*text - '0');
    out->fields[out->count] = (int16_t)(is_negative ? -value : value);
  }
  if (*text != '*') return false;
  int8_t high = hex_value(text[1]), low = high < 0 ? -1 : hex_value(text[2]);
  return low >= 0 && (high << 4 | low) == check;
}

uint32_t benchmark(uint16_t seed) {
  static const char names[3][4] = {"POS", "VEL", "T"};
  struct sentence sentence;
  uint32_t sum = 0;
  uint8_t kind = 0;
  random_state = seed;
  for (uint8_t n = 0; n < 40; n++) {
    write_sentence(line, names[kind], 1 + (next_random() & 3));
    if (++kind == 3) kind = 0;
    if ((next_random() & 7) == 0) line[5] ^= 1;
    if (!parse(line, &sentence)) {
      sum = ~sum;
      continue;
    }
    sum += (uint8_t)sentence.name[0];
    for (uint8_t i = 0; i < sentence.count; i++) sum = (sum << 1) + (uint32_t)(int32_t)sentence.fields[i];
  }
  return sum;
}
