/* Runs a benchmark, and writes the four bytes of its checksum. No figure counts this file's code. */
#include <stddef.h>
#include <stdint.h>

uint32_t benchmark(uint16_t seed);

static volatile uint16_t seed = 12345;
static uint32_t checksum;

#if defined __wasm__
__attribute__((import_module("wasi_snapshot_preview1"), import_name("fd_write")))
int fd_write(int file, const void *vectors, size_t count, size_t *done);

void _start(void) {
  static struct {
    const void *bytes;
    size_t count;
  } vector = {&checksum, sizeof checksum};
  checksum = benchmark(seed);
  fd_write(1, &vector, 1, &vector.count);
}
#elif defined __AVR__ || defined __MSP430__
intptr_t __ccgen_write(uintptr_t file, const void *bytes, size_t count);
void __ccgen_exit(uintptr_t status);

void __ccgen_main(void) {
  checksum = benchmark(seed);
  __ccgen_write(1, &checksum, sizeof checksum);
  __ccgen_exit(0);
}

/* clang asks for libgcc's start-up code on AVR, whose work ours does. */
void __do_copy_data(void) {}
void __do_clear_bss(void) {}
#else
#include <stdio.h>

int main(void) {
  checksum = benchmark(seed);
  return !fwrite(&checksum, sizeof checksum, 1, stdout);
}
#endif
