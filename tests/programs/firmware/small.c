/* Firmware with 16-bit pointers that uses `small.wat`. It exits with the line of the first check that fails. */
#include "small.h"

void __ccgen_exit(uintptr_t status);
#define CHECK(condition) ((condition) ? (void)0 : __ccgen_exit(__LINE__))

void __ccgen_trap(uintptr_t code) { CHECK(0); }

int32_t offered_scale(int32_t x) {
  if (x == 0) wasm_trap(100000);
  return x << 16;
}

/* Whether a call that runs out of stack leaves alone all that lies past its allowance. */
static int keeps_to_its_stack(void) {
  volatile uint8_t here;
  volatile uint8_t *past = (volatile uint8_t *)((uintptr_t)&here - WASM_STACK_BYTES - 16);
  int32_t unused;
  for (int i = 0; i < 64; i++) past[-i] = 0xa5;
  CHECK(wasm_deep(0, &unused) == WASM_TRAP_STACK);
  for (int i = 0; i < 64; i++)
    if (past[-i] != 0xa5) return 0;
  return 1;
}

void __ccgen_main(void) {
  uint32_t bytes;
  int32_t sum;
  int64_t calls;
  CHECK(wasm_init() == 0);
  uint8_t *memory = wasm_memory(&bytes);
  CHECK(bytes == 256 && WASM_MEMORY_BYTES == 256 && memory[17] == 2);
  memory[19] = 4;
  CHECK(wasm_sum(16, 4, &sum, &calls) == 0 && sum == INT32_C(10) << 16 && calls == 0xffff);
  CHECK(wasm_sum(16, 1, &sum, &calls) == 0 && calls == 0x10000);
  CHECK(wasm_sum(0x10010, 1, &sum, &calls) == WASM_TRAP_MEMORY_BOUNDS);
  CHECK(wasm_sum(0, 1, &sum, &calls) == 100000);
  CHECK(keeps_to_its_stack());
  wasm_set_fuel(70000);
  CHECK(wasm_sum(16, 1, &sum, &calls) == 0 && wasm_fuel() > 69000);
  CHECK(wasm_spin() == WASM_TRAP_FUEL);
  __ccgen_exit(0);
}
