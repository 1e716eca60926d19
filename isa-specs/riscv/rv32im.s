# Start-up code and host calls for Linux, which is what qemu-user provides.
# They need neither multiplication nor, but for the number of a call, a register past x15.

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
    li a7, 403                  # clock_gettime64
    ecall
    lw t1, 0(sp)                # seconds, low and high
    lw t2, 4(sp)
    li t0, 9
.Lscale:                        # times five, then times two
    srli a3, t1, 30
    slli a4, t2, 2
    add t2, t2, a3
    add t2, t2, a4
    slli a3, t1, 2
    add t1, t1, a3
    sltu a3, t1, a3
    add t2, t2, a3
    srli a3, t1, 31
    slli t2, t2, 1
    or t2, t2, a3
    slli t1, t1, 1
    addi t0, t0, -1
    bnez t0, .Lscale
    lw a3, 8(sp)                # nanoseconds
    add t1, t1, a3
    sltu a3, t1, a3
    add t2, t2, a3
    sw t1, 0(a2)
    sw t2, 4(a2)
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
    lw t1, 0(a0)
    lw t2, 4(a0)
    li t0, 1000000000
    li a3, 0
    li a4, 64
.Ldivide:                       # a bit at a time: the quotient enters t2:t1, and the rest is a3
    srli a5, t2, 31
    slli a3, a3, 1
    or a3, a3, a5
    srli a5, t1, 31
    slli t2, t2, 1
    or t2, t2, a5
    slli t1, t1, 1
    bltu a3, t0, .Lnext
    sub a3, a3, t0
    addi t1, t1, 1
.Lnext:
    addi a4, a4, -1
    bnez a4, .Ldivide
    sw t1, 0(sp)                # seconds, low and high
    sw t2, 4(sp)
    sw a3, 8(sp)                # nanoseconds
    sw zero, 12(sp)
    li a0, 1                    # the monotonic clock
    li a1, 0
    mv a2, sp
    li a3, 0
    li a7, 407                  # clock_nanosleep_time64
    ecall
    addi sp, sp, 16
    ret
