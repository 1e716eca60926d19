SECTIONS {
  .memory 0 : { *(.bss.memory) }
  .text 0x10000000 : { *(.text*) }
  .rodata ALIGN(0x10000) : { *(.rodata*) }
  .data ALIGN(0x10000) : { *(.data*) }
  .bss ALIGN(0x10000) : { *(.bss*) }
}
