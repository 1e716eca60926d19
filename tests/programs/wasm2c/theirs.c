/* Firmware for wasm2c's output, with the least runtime that it can have. The one that comes with
   wasm2c needs an allocator, and 64 KiB for exceptions. */
#include "board.h"
#include "module.h"

enum { PAGE = 65536, EXITED = 256 };

/* A `jmp_buf` also has room for float registers, which this machine lacks. */
static uint64_t saved_registers[7];
#define landing ((void *)saved_registers)
static Z_m_instance_t instance;
static wasm_rt_funcref_t elements[TABLE_ELEMENTS];
/* The loader clears it, so that costs this side nothing. */
__attribute__((section(".bss.memory"), aligned(8))) static uint8_t memory[MEMORY_BYTES];
uint32_t wasm_rt_call_stack_depth;

void wasm_rt_trap(wasm_rt_trap_t code) { longjmp(landing, code); }

/* The module has no two types alike, and there is no other module. */
uint32_t wasm_rt_register_func_type(uint32_t parameters, uint32_t results, ...) {
  static uint32_t count;
  return ++count;
}

void wasm_rt_allocate_memory(wasm_rt_memory_t *it, uint32_t pages, uint32_t most) {
  *it = (wasm_rt_memory_t){memory, pages, most, pages * PAGE};
}

uint32_t wasm_rt_grow_memory(wasm_rt_memory_t *it, uint32_t added) {
  if (added > MEMORY_BYTES / PAGE - it->pages) return -1;
  it->size += added * PAGE;
  return (it->pages += added) - added;
}

void wasm_rt_allocate_funcref_table(wasm_rt_funcref_table_t *it, uint32_t count, uint32_t most) {
  *it = (wasm_rt_funcref_table_t){elements, most, count};
}

static uint8_t *range(uint32_t start, uint64_t bytes) {
  if (start + bytes > Z_mZ_memory(&instance)->size) wasm_rt_trap(WASM_RT_TRAP_OOB);
  return memory + start;
}

u32 Z_wasi_snapshot_preview1Z_fd_write(struct Z_wasi_snapshot_preview1_instance_t *wasi, u32 fd,
                                       u32 list, u32 count, u32 result) {
  u32 total = 0, buffer[2];
  for (uint8_t *at = range(list, 8ull * count); count--; at += 8) {
    memcpy(buffer, at, 8);
    total += __ccgen_write(fd, (uintptr_t)range(buffer[0], buffer[1]), buffer[1]);
  }
  memcpy(range(result, 4), &total, 4);
  return 0;
}

void Z_wasi_snapshot_preview1Z_proc_exit(struct Z_wasi_snapshot_preview1_instance_t *wasi, u32 status) {
  longjmp(landing, EXITED + status);
}

int run(void) {
  int code = setjmp(landing);
  if (code) return code >= EXITED ? code - EXITED : 134;
  Z_m_init_module();
  Z_m_instantiate(&instance, NULL);
  Z_mZ__start(&instance);
  return 134;
}
