# Start-up code and host calls for Linux, which is what qemu-user provides.
# A call that fails sets $a3, and gives a positive number in $v0.

    .set noreorder

    .macro function name
    .section .text.\name, "ax"
    .globl __ccgen_\name
__ccgen_\name:
    .endm

    # Makes a system call, and returns its result or its error negated.
    .macro finish number
    li $v0, \number
    syscall
    negu $v1, $v0
    jr $ra
    movn $v0, $v1, $a3
    .endm

    .text
    .globl _start
_start:
    move $a0, $sp
    la $sp, __stack_top
    jal __ccgen_main
    addiu $sp, $sp, -16         # the home area
    move $a0, $v0

    .globl __ccgen_exit
__ccgen_exit:
    li $v0, 4246                # exit_group
    syscall

    function write
    finish 4004

    function read
    finish 4003

    function random
    li $a2, 0
    finish 4353                 # getrandom

    # The home area holds the time: seconds and nanoseconds, of 64 bits each.
    function clock
    move $a2, $a1
    move $a1, $sp
    li $v0, 4403                # clock_gettime64
    syscall
    bnez $a3, .Lfailed
    negu $v0, $v0
    li $t0, 1000000000
    lw $t1, 0($sp)
    lw $t2, 4($sp)
    lw $t3, 12($sp)
    mul $t1, $t1, $t0
    mthi $t1
    mtlo $t3
    maddu $t2, $t0
    mfhi $t1
    mflo $t2
    sw $t1, 0($a2)
    sw $t2, 4($a2)
.Lfailed:
    jr $ra
    nop

    function is_terminal
    addiu $sp, $sp, -64
    li $a1, 0x540d              # TCGETS, which only a terminal answers
    move $a2, $sp
    li $v0, 4054                # ioctl
    syscall
    sltiu $v0, $a3, 1
    jr $ra
    addiu $sp, $sp, 64

    function sleep
    lw $t2, 0($a0)
    lw $t1, 4($a0)
    li $t0, 1000000000
    li $t3, 0
    li $t4, 64
.Ldivide:                       # a bit at a time: the quotient enters $t2:$t1, and the rest is $t3
    srl $t5, $t2, 31
    sll $t3, $t3, 1
    or $t3, $t3, $t5
    srl $t5, $t1, 31
    sll $t2, $t2, 1
    or $t2, $t2, $t5
    sltu $t5, $t3, $t0
    bnez $t5, .Lnext
    sll $t1, $t1, 1
    subu $t3, $t3, $t0
    addiu $t1, $t1, 1
.Lnext:
    addiu $t4, $t4, -1
    bnez $t4, .Ldivide
    li $a0, 1                   # the monotonic clock
    sw $t2, 0($sp)
    sw $t1, 4($sp)
    sw $zero, 8($sp)
    sw $t3, 12($sp)
    li $a1, 0
    move $a2, $sp
    li $a3, 0
    finish 4407                 # clock_nanosleep_time64
