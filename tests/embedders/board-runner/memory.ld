MEMORY {
  ROM (rx) : ORIGIN = 0x80000000, LENGTH = 8M
  RAM (rw) : ORIGIN = 0x80800000, LENGTH = 1784M
}
stack_bytes = 2M;
INCLUDE board/sections.ld
