/* A loop with continue. */
#include <stdio.h>

char text[] = "A man, a plan, a canal: Panama!";

int main(void) {
  char *out = text;
  for (const char *at = text; *at; at++) {
    if ((*at | 32) < 'a' || (*at | 32) > 'z') continue;
    *out++ = *at | 32;
  }
  *out = 0;
  puts(text);
}
