/* What both sides of the comparison with wasm2c stand on: a stack, output and exit. The last line of
   output is the number of bytes of stack that were used. */
#include "board.h"

enum { STACK_WORDS = 1 << 16 };

__attribute__((used, aligned(16))) static uint32_t board_stack[STACK_WORDS];

static intptr_t system_call(uintptr_t number, uintptr_t x, uintptr_t y, uintptr_t z) {
  register uintptr_t n __asm__("a7") = number, a __asm__("a0") = x;
  register uintptr_t b __asm__("a1") = y, c __asm__("a2") = z;
  __asm__ volatile("ecall" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
  return a;
}

intptr_t __ccgen_write(uintptr_t fd, uintptr_t address, uintptr_t length) {
  return system_call(64, fd, address, length);
}

/* Its instructions are not counted. */
__attribute__((used, noinline)) static void board_report(int status) {
  volatile uint32_t *lowest = board_stack;
  while (!*lowest) lowest++;
  char text[12], *at = text + sizeof text;
  for (uint32_t bytes = 4 * (board_stack + STACK_WORDS - lowest); bytes; bytes /= 10)
    *--at = '0' + bytes % 10;
  *--at = '\n';
  system_call(64, 1, (uintptr_t)at, text + sizeof text - at);
  system_call(93, status, 0, 0);
}

__asm__(".globl _start\n"
        "_start: la sp, board_stack + 4 * 65536\n"
        "call run\n"
        "call board_report\n");
