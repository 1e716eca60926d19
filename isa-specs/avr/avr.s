; Start-up code and host calls for an ATmega1284P, as simavr has it. Its serial port is one stream of
; text with no exit status, so all goes out in records: `<1:6869>` is "hi" on standard output, and
; `<0:07>` is the exit status 7. Interrupts stay off, so only the reset vector is there.

    .text
    .globl _start
    .type _start, %function
_start:
    clr r1
    ldi r28, lo8(__stack_top-1)     ; the stack pointer names the next free byte
    ldi r29, hi8(__stack_top-1)
    out 62, r29
    out 61, r28
    ldi r30, lo8(__data_load)
    ldi r31, hi8(__data_load)
    ldi r26, lo8(__data_start)
    ldi r27, hi8(__data_start)
    ldi r24, hi8(__data_end)
    rjmp .Lcopy
.Lcopy_byte:
    lpm r0, Z+
    st X+, r0
.Lcopy:
    cpi r26, lo8(__data_end)
    cpc r27, r24
    brne .Lcopy_byte
    ldi r26, lo8(__bss_start)
    ldi r27, hi8(__bss_start)
    ldi r24, hi8(__bss_end)
    rjmp .Lclear
.Lclear_byte:
    st X+, r1
.Lclear:
    cpi r26, lo8(__bss_end)
    cpc r27, r24
    brne .Lclear_byte
    ldi r24, 2
    sts 0xc0, r24                   ; UCSR0A and UBRR0L: the highest speed
    sts 0xc4, r1
    ldi r24, 8
    sts 0xc1, r24                   ; UCSR0B: the transmitter is on
    ldi r24, lo8(.Larguments)
    ldi r25, hi8(.Larguments)
    call __ccgen_main

    .globl __ccgen_exit
    .type __ccgen_exit, %function
__ccgen_exit:
    push r24
    in r22, 61
    in r23, 62
    subi r22, -1
    sbci r23, -1
    ldi r24, 0
    ldi r20, 1
    ldi r21, 0
    rcall .Lsend
    ldi r24, 1
    out 51, r24                     ; SMCR: sleep is enabled
    cli
.Lhalt:
    sleep                           ; nothing can wake it, so the simulator stops
    rjmp .Lhalt

    .globl __ccgen_write
    .type __ccgen_write, %function
__ccgen_write:
    movw r26, r24
    sbiw r26, 1
    sbiw r26, 2
    brlo .Lsend
    ldi r24, -9                     ; a bad descriptor
    ldi r25, -1
    ret
.Lsend:
    mov r19, r24
    movw r26, r22
    movw r24, r20
    movw r30, r20
.Lrecord:
    sbiw r30, 0
    breq .Lsent
    ldi r18, '<'
    rcall .Lput
    mov r18, r19
    rcall .Ldigit
    ldi r18, ':'
    rcall .Lput
.Lbyte:
    ld r18, X
    swap r18
    rcall .Ldigit
    ld r18, X+
    rcall .Ldigit
    sbiw r30, 1
    mov r18, r30
    andi r18, 63                    ; a record has at most 64 bytes
    brne .Lbyte
    ldi r18, '>'
    rcall .Lput
    ldi r18, 10
    rcall .Lput
    rjmp .Lrecord
.Ldigit:
    andi r18, 15
    subi r18, -'0'
    cpi r18, '9'+1
    brlo .Lput
    subi r18, '9'+1-'a'
.Lput:
    lds r0, 0xc0                    ; UCSR0A, whose bit 5 says that a byte may be written
    sbrs r0, 5
    rjmp .Lput
    sts 0xc6, r18                   ; UDR0
.Lsent:
    ret

; There is no input, clock or source of randomness.
    .section .text.read, "ax"
    .globl __ccgen_read
    .type __ccgen_read, %function
__ccgen_read:
    ldi r24, 0
    ldi r25, 0
    ret

    .section .text.missing, "ax"
    .globl __ccgen_clock
    .type __ccgen_clock, %function
    .globl __ccgen_random
    .type __ccgen_random, %function
__ccgen_clock:
    ldi r24, -1
    ldi r25, -1
    ret
__ccgen_random:
    rjmp __ccgen_clock

    .section .rodata
.Larguments:
    .short 1, .Lname, 0, 0
.Lname:
    .asciz "program"
