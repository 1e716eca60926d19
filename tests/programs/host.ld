SECTIONS {
  .memory 0 : { *(.bss.memory) }
  .text 0x10000000 : { *(.text*) }
  .rodata : { *(.rodata*) }
  .data ALIGN(0x10000) : { *(.data*) }
  .bss : { *(.bss*) }
}
