/* Text: wildcard matching by backtracking, Horspool's search, and edit distance. */
#include "libc.h"

enum { LENGTH = 3000 };

static char text[LENGTH + 1];

/* `?` is any letter, `#` any digit, and `*` any part of a line. */
int matches(const char *pattern, const char *at) {
  for (;; pattern++, at++) switch (*pattern) {
      case 0:
        return 1;
      case '*':
        for (; !matches(pattern + 1, at); at++)
          if (!*at || *at == '\n' || *at == '.') return 0;
        return 1;
      case '?':
        if (!isalpha(*at)) return 0;
        break;
      case '#':
        if (!isdigit(*at)) return 0;
        break;
      default:
        if (*pattern != *at) return 0;
    }
}

int occurrences(const char *word) {
  uint8_t skips[256];
  int length = strlen(word), count = 0;
  memset(skips, length, sizeof skips);
  for (int i = 0; i < length - 1; i++) skips[(uint8_t)word[i]] = length - 1 - i;
  for (int at = 0; at + length <= LENGTH; at += skips[(uint8_t)text[at + length - 1]]) {
    int i = length - 1;
    while (i >= 0 && text[at + i] == word[i]) i--;
    count += i < 0;
  }
  return count;
}

int distance(const char *x, const char *y, int length) {
  uint16_t row[129];
  for (int j = 0; j <= length; j++) row[j] = j;
  for (int i = 1; i <= length; i++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= length; j++) {
      int best = diagonal + (x[i - 1] != y[j - 1]);
      diagonal = row[j];
      if (row[j] + 1 < best) best = row[j] + 1;
      if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
      row[j] = best;
    }
  }
  return row[length];
}

int main(void) {
  static const char *const patterns[] = {"s????l*loop", "e*#", "the*of*a ", "?????? is"};
  static const char *const words[] = {"register carries", "memory", "stack frame", "each value "};
  uint32_t sum = 0;
  fill_text(text, LENGTH);
  for (int round = 0; round < 4; round++) {
    for (const char *at = text; *at; at++) sum += matches(patterns[round], at);
    for (int i = 0; i < 12; i++) sum = sum * 3 + occurrences(words[next_random() % 4]);
    sum = sum * 5 + distance(text, text + next_random() % 2000, 128 - next_random() % 32);
  }
  return report(sum);
}
