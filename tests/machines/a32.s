@ Start-up code for Linux. The number of a call goes in r7, which a callee must keep.
    .text
    .globl _start, __ccgen_exit, __ccgen_write, __ccgen_read
_start:
    mov r0, sp
    bl .Lstack
    .word __stack_top
.Lstack:
    ldr r1, [lr, #0]
    mov sp, r1
    bl __ccgen_main
__ccgen_exit:
    movw r7, #248
    svc #0
__ccgen_write:
    mov r12, r7
    movw r7, #4
    b .Lcall
__ccgen_read:
    mov r12, r7
    movw r7, #3
.Lcall:
    svc #0
    mov r7, r12
    bx lr
