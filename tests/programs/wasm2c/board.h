#include <stdint.h>

/* Instantiates the module and calls `_start`. Gives its exit status, and survives a trap. */
__attribute__((used)) int run(void);

intptr_t __ccgen_write(uintptr_t fd, uintptr_t address, uintptr_t length);
