; Start-up code and host calls for mspdebug's simulator, whose console is the byte at 0xff. That is
; one stream of text with no exit status, so all goes out in records: `<1:6869>` is "hi" on
; standard output, and `<0:07>` is the exit status 7.

    .section .at.0xfffe, "a"        ; the reset vector
    .short _start

    .text
    .globl _start
    .type _start, %function
_start:
    mov #__stack_top, r1
    mov #__data_load, r13
    mov #__data_start, r12
.Lcopy:
    cmp #__data_end, r12
    jeq .Lcopied
    mov @r13+, r14
    mov r14, 0(r12)
    incd r12
    jmp .Lcopy
.Lcopied:
    mov #__bss_start, r12
.Lclear:
    cmp #__bss_end, r12
    jeq .Lcleared
    clr 0(r12)
    incd r12
    jmp .Lclear
.Lcleared:
    mov #.Larguments, r12
    call #__ccgen_main

    .globl __ccgen_exit
    .type __ccgen_exit, %function
__ccgen_exit:
    push r12
    clr r12
    mov r1, r13
    mov #1, r14
    call #.Lsend
    .short 0                        ; no instruction, at which the simulator stops

    .globl __ccgen_write
    .type __ccgen_write, %function
__ccgen_write:
    mov r12, r11
    dec r11
    cmp #2, r11
    jlo .Lsend
    mov #-9, r12                    ; a bad descriptor
    ret
.Lsend:
    push r14
    add #'0', r12
.Lrecord:
    tst r14
    jeq .Lsent
    mov.b #'<', &0xff
    mov.b r12, &0xff
    mov.b #':', &0xff
.Lbyte:
    mov.b @r13, r11
    rra r11
    rra r11
    rra r11
    rra r11
    mov.b .Ldigits(r11), &0xff
    mov.b @r13+, r11
    and #15, r11
    mov.b .Ldigits(r11), &0xff
    dec r14
    bit #63, r14                    ; a record has at most 64 bytes
    jne .Lbyte
    mov.b #'>', &0xff
    mov.b #10, &0xff
    jmp .Lrecord
.Lsent:
    pop r12
    ret

; There is no input, clock or source of randomness.
    .section .text.read, "ax"
    .globl __ccgen_read
    .type __ccgen_read, %function
__ccgen_read:
    clr r12
    ret

    .section .text.missing, "ax"
    .globl __ccgen_clock
    .type __ccgen_clock, %function
__ccgen_clock:
    mov #-1, r12
    ret

    .globl __ccgen_random
    .type __ccgen_random, %function
__ccgen_random:
    mov #-1, r12
    ret

    .section .rodata
    .balign 2
.Larguments:
    .short 1, .Lname, 0, 0
.Lname:
    .asciz "program"
.Ldigits:
    .ascii "0123456789abcdef"
