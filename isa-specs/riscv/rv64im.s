# Start-up code and host calls for Linux, which is what qemu-user provides.

    .text
    .globl _start
_start:
    mv a0, sp
    la sp, __stack_top
    call __ccgen_main

    .globl __ccgen_exit
__ccgen_exit:
    li a7, 94                   # exit_group
    ecall

    .section .text.write, "ax"
    .globl __ccgen_write
__ccgen_write:
    li a7, 64                   # write
    ecall
    ret

    .section .text.read, "ax"
    .globl __ccgen_read
__ccgen_read:
    li a7, 63                   # read
    ecall
    ret

    .section .text.random, "ax"
    .globl __ccgen_random
__ccgen_random:
    li a2, 0
    li a7, 278                  # getrandom
    ecall
    ret

    .section .text.clock, "ax"
    .globl __ccgen_clock
__ccgen_clock:
    addi sp, sp, -16
    mv a2, a1
    mv a1, sp
    li a7, 113                  # clock_gettime
    ecall
    li t0, 1000000000
    ld t1, 0(sp)                # seconds
    ld t2, 8(sp)                # nanoseconds
    mul t1, t1, t0
    add t1, t1, t2
    sd t1, 0(a2)
    addi sp, sp, 16
    ret
