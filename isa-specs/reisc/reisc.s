; Start-up code. No board is public: the simulator answers the host calls, and elsewhere they fail.

    .text
    .globl _start
_start:
    movw %r0, %r15              ; the argument block
    movw %r15, #__stack_top
    jlia __ccgen_main

    .globl __ccgen_exit
__ccgen_exit:
    jpda __ccgen_exit

    .section .text.write, "ax"
    .globl __ccgen_write
__ccgen_write:
    movw %r0, #-1
    jpra %r14

    .section .text.read, "ax"
    .globl __ccgen_read
__ccgen_read:
    movw %r0, #-1
    jpra %r14

    .section .text.clock, "ax"
    .globl __ccgen_clock
__ccgen_clock:
    movw %r0, #-1
    jpra %r14

    .section .text.random, "ax"
    .globl __ccgen_random
__ccgen_random:
    movw %r0, #-1
    jpra %r14
