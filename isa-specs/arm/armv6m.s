@ Start-up code and host calls for Linux, which is what qemu-user provides. The number of a call goes
@ in r7, which a callee must keep. Each entry has its type, as that sets bit 0 of its address.

    .text
    .globl _start
    .type _start, %function
_start:
    mov r0, sp
    ldr r1, .Lstack
    mov sp, r1
    bl __ccgen_main

    .globl __ccgen_exit
    .type __ccgen_exit, %function
__ccgen_exit:
    movs r7, #248               @ exit_group
    svc #0
    .balign 4
.Lstack:
    .word __stack_top

    .section .text.write, "ax"
    .globl __ccgen_write
    .type __ccgen_write, %function
__ccgen_write:
    push {r7, lr}
    movs r7, #4                 @ write
    svc #0
    pop {r7, pc}

    .section .text.read, "ax"
    .globl __ccgen_read
    .type __ccgen_read, %function
__ccgen_read:
    push {r7, lr}
    movs r7, #3                 @ read
    svc #0
    pop {r7, pc}

    .section .text.random, "ax"
    .globl __ccgen_random
    .type __ccgen_random, %function
__ccgen_random:
    push {r7, lr}
    movs r2, #0
    movs r7, #192
    adds r7, #192               @ getrandom
    svc #0
    pop {r7, pc}

    .section .text.clock, "ax"
    .globl __ccgen_clock
    .type __ccgen_clock, %function
__ccgen_clock:
    push {r4, r5, r6, r7, lr}
    sub sp, #20
    mov r6, r1
    mov r1, sp
    movs r7, #203
    adds r7, #200               @ clock_gettime64
    svc #0
    ldr r2, [sp, #0]            @ seconds, low and high
    ldr r3, [sp, #4]
    movs r1, #9
.Lscale:                        @ times ten: twice, plus eight times
    adds r2, r2, r2
    adcs r3, r3
    mov r4, r2
    mov r5, r3
    adds r2, r2, r2
    adcs r3, r3
    adds r2, r2, r2
    adcs r3, r3
    adds r2, r2, r4
    adcs r3, r5
    subs r1, #1
    bne .Lscale
    ldr r4, [sp, #8]            @ nanoseconds
    adds r2, r2, r4
    adcs r3, r1
    stm r6!, {r2, r3}
    add sp, #20
    pop {r4, r5, r6, r7, pc}

    .section .text.is_terminal, "ax"
    .globl __ccgen_is_terminal
    .type __ccgen_is_terminal, %function
__ccgen_is_terminal:
    push {r7, lr}
    sub sp, #64
    movs r1, #0x54
    lsls r1, r1, #8
    adds r1, #1                 @ TCGETS, which only a terminal answers
    mov r2, sp
    movs r7, #54                @ ioctl
    svc #0
    rsbs r1, r0, #0             @ carries only for zero
    adcs r0, r1
    add sp, #64
    pop {r7, pc}

    .section .text.sleep, "ax"
    .balign 4
    .globl __ccgen_sleep
    .type __ccgen_sleep, %function
__ccgen_sleep:
    push {r4, r5, r7, lr}
    ldm r0!, {r2, r3}
    ldr r1, .Lsecond
    movs r4, #0
    movs r5, #64
.Ldivide:                       @ a bit at a time: the quotient enters r3:r2, and the rest is r4
    adds r2, r2, r2
    adcs r3, r3
    adcs r4, r4
    cmp r4, r1
    blo .Lnext
    subs r4, r4, r1
    adds r2, #1
.Lnext:
    subs r5, #1
    bne .Ldivide
    push {r2, r3, r4, r5}       @ seconds and nanoseconds, each low and high
    movs r0, #1                 @ the monotonic clock
    movs r1, #0
    mov r2, sp
    movs r3, #0
    movs r7, #207
    adds r7, #200               @ clock_nanosleep_time64
    svc #0
    add sp, #16
    pop {r4, r5, r7, pc}
    .balign 4
.Lsecond:
    .word 1000000000
