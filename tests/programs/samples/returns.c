/* Returns in several places. */
#include <stdio.h>

const char *classify(int year) {
  if (year < 1582) return "early";
  if (year % 400 == 0) return "leap century";
  if (year % 100 == 0) return "century";
  for (int y = 1584; y <= year; y += 4)
    if (y == year) return "leap";
  return "common";
}

int main(int argc, char **argv) {
  for (int year = 1499 + argc; year <= 2000; year += 50) puts(classify(year + year / 1900 * 2 % 3));
}
