# Start-up code for Linux. A call that fails sets the summary bit, which these ignore.
    .text
    .globl _start, __ccgen_exit, __ccgen_write, __ccgen_read
_start:
    or %r3, %r1, %r1
    lis %r1, __stack_top@ha
    addi %r1, %r1, __stack_top@l
    addi %r1, %r1, -16
    bl __ccgen_main
__ccgen_exit:
    li %r0, 234
    sc
__ccgen_write:
    li %r0, 4
    sc
    blr
__ccgen_read:
    li %r0, 3
    sc
    blr
