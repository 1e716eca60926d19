/* The board's flash, and as much of its RAM as the firmware may have. */
MEMORY {
  ROM (rx) : ORIGIN = 0x20000000, LENGTH = 16K
  RAM (rw) : ORIGIN = 0x80000000, LENGTH = 4K
}
ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.reset)) *(.text*) *(.rodata* .srodata*) } > ROM
  /* It comes first, so that an overflow would fault. */
  .stack (NOLOAD) : { . += 3K; stack_top = .; } > RAM
  .data : { data_start = .; *(.data* .sdata*) data_end = .; } > RAM AT > ROM
  data_load = LOADADDR(.data);
  .bss : { bss_start = .; *(.bss* .sbss*) bss_end = .; } > RAM
  /* The module's memory, which filter_init clears. */
  .noinit (NOLOAD) : { *(.noinit*) } > RAM
  /DISCARD/ : { *(.eh_frame) }
}
