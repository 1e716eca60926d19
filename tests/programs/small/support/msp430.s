; The run-time helpers that clang's code for MSP430 calls. clang uses no carry flag, so it would
; make helpers in C several times slower than these. Operands come in r12 and r13, or in r12:r13 and r14:r15.

.macro function name
    .section .text.\name, "ax", @progbits
    .globl \name
    .type \name, @function
\name:
.endm

.macro negate low, high
    inv \low
    inv \high
    inc \low
    adc \high
.endm

; Each product stops at the multiplier's highest one.
function __mspabi_mpyi
    mov r12, r14
    clr r12
1:  clrc
    rrc r13
    jnc 2f
    add r14, r12
2:  rla r14
    tst r13
    jnz 1b
    ret

function __mspabi_mpyl
    push r10
    mov r12, r10
    mov r13, r11
    clr r12
    clr r13
    tst r15
    jge 1f
    negate r10, r11
    negate r14, r15
1:  clrc
    rrc r15
    rrc r14
    jnc 2f
    add r10, r12
    addc r11, r13
2:  rla r10
    rlc r11
    tst r14
    jnz 1b
    tst r15
    jnz 1b
    pop r10
    ret

; The dividend moves left into the remainder, and the quotient takes its place. The remainder is left
; in r14, or in r14:r15.
function __mspabi_divu
    clr r14
    mov #16, r15
1:  rla r12
    rlc r14
    cmp r13, r14
    jlo 2f
    sub r13, r14
    inc r12
2:  dec r15
    jnz 1b
    ret

function __mspabi_divul
    push r9
    push r10
    mov r14, r10
    mov r15, r11
    clr r14
    clr r15
    mov #32, r9
1:  rla r12
    rlc r13
    rlc r14
    rlc r15
    cmp r11, r15
    jlo 3f
    jne 2f
    cmp r10, r14
    jlo 3f
2:  sub r10, r14
    subc r11, r15
    inc r12
3:  dec r9
    jnz 1b
    pop r10
    pop r9
    ret

function __mspabi_remul
    call #__mspabi_divul
    mov r14, r12
    mov r15, r13
    ret

function __mspabi_divli
    push r10
    mov r13, r10
    xor r15, r10
    tst r13
    jge 1f
    negate r12, r13
1:  tst r15
    jge 2f
    negate r14, r15
2:  call #__mspabi_divul
    tst r10
    jge 3f
    negate r12, r13
3:  pop r10
    ret
