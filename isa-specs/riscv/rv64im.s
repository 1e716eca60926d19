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

    .section .text.is_terminal, "ax"
    .globl __ccgen_is_terminal
__ccgen_is_terminal:
    addi sp, sp, -64
    li a1, 0x5401               # TCGETS, which only a terminal answers
    mv a2, sp
    li a7, 29                   # ioctl
    ecall
    seqz a0, a0
    addi sp, sp, 64
    ret

    .section .text.sleep, "ax"
    .globl __ccgen_sleep
__ccgen_sleep:
    addi sp, sp, -16
    ld t1, 0(a0)
    li t0, 1000000000
    divu t2, t1, t0
    remu t1, t1, t0
    sd t2, 0(sp)                # seconds
    sd t1, 8(sp)                # nanoseconds
    mv a0, sp
    li a1, 0
    li a7, 101                  # nanosleep
    ecall
    addi sp, sp, 16
    ret
