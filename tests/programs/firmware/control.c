/* Firmware that governs `control.wat`, with one instance or, with SEVERAL, two. It exits with the
   line of the first claim that fails. */
#include "control.h"
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#define CLAIM(holds) ((holds) ? (void)0 : exit(__LINE__))

#ifdef SEVERAL
static wasm_instance first, second, *caller;
#define CALL(name, ...) wasm_##name(&first, ##__VA_ARGS__)
#define IMPORT(name, ...) void offered_host_##name(wasm_instance *own, ##__VA_ARGS__)
#else
#define CALL(name, ...) wasm_##name(__VA_ARGS__)
#define IMPORT(name, ...) void offered_host_##name(__VA_ARGS__)
#endif

static jmp_buf landing;
static char *lowest;
static int32_t inner_trap, result;

IMPORT(escape) { longjmp(landing, 1); }
IMPORT(refuse, int32_t code) { CALL(trap, code); }
IMPORT(swap, int64_t low, int64_t high, int64_t *new_low, int64_t *new_high) {
  *new_low = high, *new_high = low;
}
IMPORT(again, int32_t depth) {
  lowest = __builtin_frame_address(0);
#ifdef SEVERAL
  caller = own;
  CLAIM(wasm_bump(&second, &result) == 0);
#endif
  int32_t trap = depth ? CALL(nest, depth - 1) : 0;
  if (trap) inner_trap = trap;
}

/* Calls the module from so much further down the stack. */
__attribute__((noinline)) static int32_t down_from(size_t bytes) {
  volatile char padding[bytes];
  padding[0] = 0;
  return CALL(down, 10, &result) + padding[0];
}

int main(void) {
#ifdef SEVERAL
  memset(&first, 0xff, sizeof first), memset(&second, 0xff, sizeof second);
  CLAIM(wasm_init(&second) == 0 && sizeof first < 1500);
#endif
  CLAIM(CALL(init) == 0);
  CLAIM(CALL(bump, &result) == 0 && result == 1);

  uint32_t bytes, reference;
  CLAIM(CALL(memory, &bytes)[8] == 1 && bytes == 1024);
  CLAIM(CALL(peek, 1023, &result) == 0 && CALL(peek, 1024, &result) == WASM_TRAP_MEMORY_BOUNDS);
  CLAIM(CALL(keep, 7, &reference) == 0 && reference == 0);
  int64_t low, high;
  CLAIM(CALL(swapped, 1, 2, &low, &high) == 0 && low == ~2 && high == ~1);

  CLAIM(CALL(quit, &result) == WASM_TRAP_EXIT && CALL(exit_status) == 3);
  CLAIM(CALL(toss) == WASM_TRAP_EXCEPTION);
  CLAIM(CALL(refused, 1000, &result) == 1000);
  CLAIM(CALL(refused, 0, &result) == WASM_TRAP_IMPORT);
  CLAIM(CALL(refused, WASM_TRAP_EXCEPTION, &result) == WASM_TRAP_IMPORT);
  CLAIM(CALL(bump, &result) == 0 && result == 2);

  CLAIM(CALL(spin, 0) == WASM_TRAP_FUEL && CALL(fuel) == 0);
  CLAIM(CALL(spin, 1000) == 0 && CALL(fuel) > 90000 && CALL(fuel) <= 95000);
  CALL(set_fuel, 200);
  CLAIM(CALL(spin, 1000) == WASM_TRAP_FUEL && CALL(spin, 10) == 0);
  CALL(set_fuel, 10);
  CLAIM(CALL(nest, 9) == 0 && inner_trap == WASM_TRAP_FUEL);
  CALL(set_fuel, 100000);

  CLAIM(CALL(down, 100000, &result) == WASM_TRAP_STACK);
  CLAIM(CALL(nest, 5000) == 0 && inner_trap == WASM_TRAP_STACK);
  CLAIM((char *)__builtin_frame_address(0) - lowest <= WASM_STACK_BYTES && WASM_STACK_BYTES == 4096);
  for (volatile size_t depth = 16; depth < 30000; depth += 1000) {
    if (!setjmp(landing)) CALL(escape);
    CLAIM(down_from(depth) == 0);
  }
  CLAIM(CALL(bump, &result) == 0 && result == 3);

#ifdef SEVERAL
  CLAIM(caller == &first && wasm_bump(&second, &result) == 0 && result > 10);
  CLAIM(wasm_memory(&second, NULL)[8] == result && wasm_memory(&first, NULL)[8] == 3);
  CLAIM(wasm_keep(&second, 9, &reference) == 0 && reference == 0);
#endif
  CLAIM(CALL(keep, 0, &reference) == 0 && reference == 7);
}
