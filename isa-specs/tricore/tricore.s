# Start-up code and host calls for QEMU's TriCore test board.

    .text
    .globl _start
_start:
    mov.d d4, a10               # the argument block, if a loader left one
    jnz d4, .Lstack
    movh d4, hi:.Larguments
    addi d4, d4, lo:.Larguments
.Lstack:
    movh.a a10, hi:__stack_top
    lea a10, [a10]lo:__stack_top
    mov d0, 3071                # do not count the call depth
    mtcr 0xfe04, d0             # PSW

    # Chains 8,192 context save areas from 0x80000000. The last link stays 0.
    movh.a a2, 32768
    movh d0, 8
    mtcr 0xfe38, d0             # FCX
    mov d1, 8190
    mov.a a3, d1
.Lchain:
    add d0, 1
    st.w [a2+]64, d0
    loop a3, .Lchain
    add d0, -3
    mtcr 0xfe3c, d0             # LCX

    movh d0, hi:.Ltraps
    addi d0, d0, lo:.Ltraps
    mtcr 0xfe24, d0             # BTV
    isync
    call __ccgen_main
    mov d4, d2                  # what it returns is the exit status

    .globl __ccgen_exit
__ccgen_exit:
    movh.a a2, 61440            # the board's exit device
    st.w [a2], d4
    j __ccgen_exit

# The board has no serial port, but QEMU logs the address of each store to nowhere. So up to three
# bytes go in bits 23..0 of an address from 0xe0000000, below their count and the descriptor.
    .globl __ccgen_write
__ccgen_write:
    mov d2, d6
    mov.a a2, d5
    movh d1, 57344
    insert d1, d1, d4, 26, 2
.Lchunk:
    jeq d6, 0, .Lwritten
    min.u d3, d6, 3
    sub d6, d3
    insert d5, d1, d3, 24, 2
    mov d7, 0
.Lbyte:
    ld.bu d0, [a2+]
    sh d0, d0, d7
    or d5, d0
    add d7, d7, 8
    jned d3, 1, .Lbyte
    mov.a a3, d5
    st.b [a3], d0
    j .Lchunk
.Lwritten:
    ret

# The board has no input, clock or source of randomness.
    .globl __ccgen_read
__ccgen_read:
    mov d2, 0
    ret

    .globl __ccgen_clock
__ccgen_clock:
    mov d2, -1
    ret

    .globl __ccgen_random
__ccgen_random:
    mov d2, -1
    ret

# Each of the eight classes of hardware trap ends the program as a compiled trap does.
    .balign 256
.Ltraps:
    j .Ltrapped
    .balign 32
    j .Ltrapped
    .balign 32
    j .Ltrapped
    .balign 32
    j .Ltrapped
    .balign 32
    j .Ltrapped
    .balign 32
    j .Ltrapped
    .balign 32
    j .Ltrapped
    .balign 32
.Ltrapped:
    mov d4, 134
    j __ccgen_exit

    .section .rodata
    .balign 4
.Larguments:
    .long 1, .Lname, 0, 0
.Lname:
    .asciz "program"
