/* The firmware's own script gives ROM, RAM and stack_bytes, and then includes this. */
ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.reset)) *(.text*) *(.rodata* .srodata*) . = ALIGN(4); } > ROM
  /* It comes first, so that an overflow would fault. */
  .stack (NOLOAD) : { . += stack_bytes; stack_top = .; } > RAM
  .data : { data_start = .; *(.data* .sdata*) . = ALIGN(4); data_end = .; } > RAM AT > ROM
  data_load = LOADADDR(.data);
  .bss : { *(.bss* .sbss*) . = ALIGN(4); bss_end = .; } > RAM
  heap_end = ORIGIN(RAM) + LENGTH(RAM);
  /DISCARD/ : { *(.eh_frame) }
}
