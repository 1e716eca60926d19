/* Firmware for ccgen's library. */
#include "board.h"
#include "module.h"

int run(void) { return wasm_init() == 0 && wasm__start() == WASM_TRAP_EXIT ? wasm_exit_status() : 134; }
