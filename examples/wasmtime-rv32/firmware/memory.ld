MEMORY {
  ROM (rx) : ORIGIN = 0x20000000, LENGTH = 512K
  RAM (rw) : ORIGIN = 0x80000000, LENGTH = 128K
}
stack_bytes = 24K;
INCLUDE board/sections.ld
