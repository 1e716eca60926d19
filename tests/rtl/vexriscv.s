# Start-up code for board.cpp, which has a console and a way to stop in the last words of memory.

    .text
    .globl _start
_start:
    li a0, 0
    la sp, __stack_top
    call __ccgen_main

    .globl __ccgen_exit
__ccgen_exit:
    sw a0, -12(zero)
1:  j 1b

    .globl __ccgen_write
__ccgen_write:
    mv a0, a2
    add a2, a1, a2
    j 2f
1:  lbu t0, 0(a1)
    sw t0, -16(zero)
    addi a1, a1, 1
2:  bne a1, a2, 1b
    ret
