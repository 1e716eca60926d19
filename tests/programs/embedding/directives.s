# RISC-V source that GNU as and ccgen must link to the same bytes.
    .equ STEP, 3 * (2 + 2)
    COUNT = 1 << 2 | 1
    .macro bump reg, by=1
    addi \reg, \reg, \by
    .endm

    .text
    .globl _start
    .type _start, @function
_start:
    li a0, STEP; LI t0, 0x12345678     /* two statements */
    lui a1, %hi(table + 4)
    lw a2, %lo(table + 4)(a1)
    sw a2, %lo(counter)(a1)
1:  auipc a3, %pcrel_hi(message)
    bump a0
    addi a3, a3, %pcrel_lo(1b)
    lw a4, (a3)
    la a5, counter
2:  bump a0, -COUNT
    bgtz a0, 2b
    beqz a0, 2f
    call far
    j .+8
2:  addi a1, zero, STEP % 5 - 1
    andi a1, x11, 'a' & ~0xf
    lui a1, %hi(0x12345fff)
    .rept 2
    .if STEP > 20
    ebreak
    .elseif STEP == 12
    nop
    .else
    ecall
    .endif
    .endr
    .irp reg, s0, s1
    mv \reg, zero
    .endr
    .p2align 2
far:
    tail _start
    .size _start, . - _start

    .section .rodata
message:
    .ascii "a;b#c\t\"", "\101\x42"
    .asciz "end"
.Lend:
    .byte 1, -1, 0b101, 017, 255
    .balign 4, 0xee
    .half 0x1234, -2
    .word far, .Lend - message, 7 % 4, 10 / 3
    .quad -1, 0x0123456789abcdef
    .float 1.5
    .double -0.1
    .fill 3, 2, 0x0102
    .skip 2, 9

    .data
table:
    .long message, table + 8, last - table
    .zero 4
    .pushsection .rodata
    .byte 0x77
    .popsection
    .org 24
counter:
    .4byte 5
last:
