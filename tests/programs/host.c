/* The host calls for an object that another linker than ccgen's makes into a benchmark. */
#include "libc.h"

__attribute__((section(".bss.memory"))) char memory_at_zero[32 << 20];

_Noreturn void __ccgen_main(const long *block);

long __ccgen_write(long file, const char *bytes, long count) {
  write_out(bytes, count);
  return count;
}

void __ccgen_exit(long status) { exit(status); }

int main(void) {
  static const long no_arguments[3];
  __ccgen_main(no_arguments);
}
