/* Several calls in a row that share state. */
#include <stdio.h>

static int stack[8], depth;

void push(int x) { stack[depth++] = x; }
int pop(void) { return stack[--depth]; }
void duplicate(void) { push(stack[depth - 1]); }
void times(void) { push(pop() * pop()); }

int main(int argc, char **argv) {
  push(argc + 11);
  duplicate();
  times();
  push(-3);
  times();
  printf("%d\n", pop());
  return depth + 3;
}
