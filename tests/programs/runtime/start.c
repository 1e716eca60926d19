/* Entry, output and exit: by WASI, or by Linux's system calls. */
#include "libc.h"

int main(void);

#ifdef __wasm__
#define WASI(name) __attribute__((import_module("wasi_snapshot_preview1"), import_name(name)))

struct vector {
  const char *bytes;
  size_t count;
};
WASI("fd_write") int fd_write(int file, const struct vector *vectors, size_t count, size_t *done);
WASI("proc_exit") _Noreturn void proc_exit(int status);

void write_out(const char *bytes, size_t count) {
  size_t done;
  fd_write(1, &(struct vector){bytes, count}, 1, &done);
}

void exit(int status) { proc_exit(status); }
#else
#ifdef __mips__
enum { WRITE = 4004, EXIT = 4001 };
#elif defined __powerpc__ || defined __arm__
enum { WRITE = 4, EXIT = 1 };
#else
enum { WRITE = 64, EXIT = 93 };
#endif

static void system_call(long number, long x, long y, long z) {
#ifdef __riscv
  register long n __asm__("a7") = number, a __asm__("a0") = x;
  register long b __asm__("a1") = y, c __asm__("a2") = z;
  __asm__ volatile("ecall" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
#elif defined __mips__
  register long n __asm__("$2") = number, a __asm__("$4") = x;
  register long b __asm__("$5") = y, c __asm__("$6") = z;
  __asm__ volatile("syscall"
                   : "+r"(n)
                   : "r"(a), "r"(b), "r"(c)
                   : "memory", "$1", "$3", "$7", "$8", "$9", "$10", "$11", "$12", "$13", "$14", "$15",
                     "$24", "$25", "hi", "lo");
#elif defined __powerpc__
  register long n __asm__("r0") = number, a __asm__("r3") = x;
  register long b __asm__("r4") = y, c __asm__("r5") = z;
  __asm__ volatile("sc"
                   : "+r"(n), "+r"(a), "+r"(b), "+r"(c)
                   :
                   : "memory", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "cr0", "ctr");
#elif defined __arm__
  register long n __asm__("r7") = number, a __asm__("r0") = x;
  register long b __asm__("r1") = y, c __asm__("r2") = z;
  __asm__ volatile("svc 0" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
#else
  register long n __asm__("x8") = number, a __asm__("x0") = x;
  register long b __asm__("x1") = y, c __asm__("x2") = z;
  __asm__ volatile("svc 0" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
#endif
}

void write_out(const char *bytes, size_t count) { system_call(WRITE, 1, (long)bytes, count); }

void exit(int status) {
  for (;;) system_call(EXIT, status, 0, 0);
}
#endif

void abort(void) { exit(134); }

void _start(void) {
#ifdef RUNS
  for (int run = 1; run < RUNS; run++) main();
#endif
  exit(main());
}
