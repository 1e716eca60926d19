// Start-up code and host calls for Linux, which is what qemu-user provides.

    .text
    .globl _start
_start:
    mov x0, sp
    adrp x1, __stack_top
    add x1, x1, #:lo12:__stack_top
    mov sp, x1
    bl __ccgen_main

    .globl __ccgen_exit
__ccgen_exit:
    mov x8, #94                 // exit_group
    svc #0

    .section .text.write, "ax"
    .globl __ccgen_write
__ccgen_write:
    mov x8, #64                 // write
    svc #0
    ret

    .section .text.read, "ax"
    .globl __ccgen_read
__ccgen_read:
    mov x8, #63                 // read
    svc #0
    ret

    .section .text.random, "ax"
    .globl __ccgen_random
__ccgen_random:
    mov x2, #0
    mov x8, #278                // getrandom
    svc #0
    ret

    .section .text.clock, "ax"
    .globl __ccgen_clock
__ccgen_clock:
    mov x2, x1
    sub sp, sp, #16
    mov x1, sp
    mov x8, #113                // clock_gettime
    svc #0
    ldp x3, x4, [sp], #16       // seconds and nanoseconds
    movz x5, #51712             // a thousand million
    movk x5, #15258, lsl #16
    madd x3, x3, x5, x4
    str x3, [x2]
    ret
