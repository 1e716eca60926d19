/* Bare-metal firmware for QEMU's RISC-V `virt` board, which calls a WebAssembly module. */
#include "filter.h"

#define UART (*(volatile char *)0x10000000)
#define POWER (*(volatile uint32_t *)0x100000)

extern char data_start[], data_end[], data_load[], bss_start[], bss_end[];

static void print(const char *text) {
  while (*text) UART = *text++;
}

static void print_number(uint32_t number) {
  if (number >= 10) print_number(number / 10);
  UART = '0' + number % 10;
}

/* The module can import only what starts with `offered_`. */
int32_t offered_board_sample(int32_t channel) {
  static int32_t level = 100;
  return level += channel;
}

/* An address from the module is an offset in its memory, and must be checked. */
void offered_board_report(int32_t text, int32_t length) {
  uint32_t size, start = text, count = length;
  const uint8_t *memory = filter_memory(&size);
  if (start > size || count > size - start) {
    filter_trap(FILTER_TRAP_IMPORT);
    return;
  }
  print("module: ");
  for (uint32_t n = 0; n < count; n++) UART = memory[start + n];
  print("\n");
}

static void show(const char *call, int32_t trap, const int32_t *result) {
  print(call);
  print(": ");
  switch (trap) {
  case 0: print_number(*result); break;
  case FILTER_TRAP_DIVIDE_BY_ZERO: print("trapped on a division by zero"); break;
  case FILTER_TRAP_MEMORY_BOUNDS: print("trapped outside its memory"); break;
  case FILTER_TRAP_STACK: print("trapped on a full stack"); break;
  case FILTER_TRAP_FUEL: print("trapped for want of fuel"); break;
  case FILTER_TRAP_IMPORT: print("trapped in an import"); break;
  default: print("trapped");
  }
  print("\n");
}

__attribute__((used)) static void start(void) {
  for (char *to = data_start, *from = data_load; to < data_end;) *to++ = *from++;
  for (char *to = bss_start; to < bss_end;) *to++ = 0;

  int32_t result = 0;
  show("init", filter_init(), &result);
  show("mean(2, 4)", filter_mean(2, 4, &result), &result);
  show("mean(2, 0)", filter_mean(2, 0, &result), &result);
  show("recent(3)", filter_recent(3, &result), &result);
  show("recent(1000)", filter_recent(1000, &result), &result);
  show("fibonacci(1000000)", filter_fibonacci(1000000, &result), &result);
  show("fibonacci(25)", filter_fibonacci(25, &result), &result);
  show("leak(1000)", filter_leak(1000), &result);
  show("fibonacci(10)", filter_fibonacci(10, &result), &result);
  POWER = 0x5555;
}

__asm__(".section .reset, \"ax\"\n"
        ".globl reset\n"
        "reset: la sp, stack_top\n"
        "call start\n"
        "1: j 1b\n"
        ".text");
