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

    .section .text.is_terminal, "ax"
    .globl __ccgen_is_terminal
__ccgen_is_terminal:
    sub sp, sp, #64
    mov x1, #21505              // TCGETS, which only a terminal answers
    mov x2, sp
    mov x8, #29                 // ioctl
    svc #0
    cmp x0, #0
    cset x0, eq
    add sp, sp, #64
    ret

    .section .text.sleep, "ax"
    .globl __ccgen_sleep
__ccgen_sleep:
    ldr x3, [x0]
    movz x5, #51712             // a thousand million
    movk x5, #15258, lsl #16
    udiv x4, x3, x5
    msub x3, x4, x5, x3
    stp x4, x3, [sp, #-16]!     // seconds and nanoseconds
    mov x0, sp
    mov x1, #0
    mov x8, #101                // nanosleep
    svc #0
    add sp, sp, #16
    ret
