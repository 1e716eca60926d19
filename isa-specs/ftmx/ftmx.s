; Start-up code. No board is public: the simulator answers the host calls, and elsewhere they fail.

    .text
    .globl _start
_start:
    smvaag.M2 ar9, r10                  ; the argument block
    | smovi.M1 __stack_top - 16, r11    ; the word at the stack pointer is the callee's
    smvaga.M2 r11, ar9
    | smovi.M1 __ccgen_exit, r63
    sbr __ccgen_main
    snop 6

    .globl __ccgen_exit
__ccgen_exit:
    sbr __ccgen_exit
    snop 6

    .section .text.write, "ax"
    .globl __ccgen_write
__ccgen_write:
    sbr r63
    | smovi24 -1, r10
    snop 6

    .section .text.read, "ax"
    .globl __ccgen_read
__ccgen_read:
    sbr r63
    | smovi24 -1, r10
    snop 6

    .section .text.clock, "ax"
    .globl __ccgen_clock
__ccgen_clock:
    sbr r63
    | smovi24 -1, r10
    snop 6

    .section .text.random, "ax"
    .globl __ccgen_random
__ccgen_random:
    sbr r63
    | smovi24 -1, r10
    snop 6
