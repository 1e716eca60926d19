/* Passes vectors to the functions of calls.clif, which pass them back. */
typedef int i32x4 __attribute__((vector_size(16)));
typedef short i16x4 __attribute__((vector_size(8)));
typedef int i32x8 __attribute__((vector_size(32)));

#define MANY i32x4 a, double x, i16x4 b, i32x4 c, i32x4 d, i32x4 e, i32x4 f, i32x4 g, i16x4 h, int y, i32x4 i

i32x4 many_through_clif(MANY);
int wide_through_clif(int, i32x8);

i32x4 many(MANY) {
  i32x4 widened = __builtin_convertvector(b + 2 * h, i32x4);
  return a + widened + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * i + y + ((union { double d; long long n; }){x}.n == 1LL << 62);
}

int wide(int at, i32x8 v) { return v[at]; }

/* Overwrites what a callee may: all vector registers, but for the low halves of some. */
void clobber(void) {
#ifdef __aarch64__
  asm volatile("movi v8.2d, #0; movi v9.2d, #0; movi v15.2d, #0; movi v16.2d, #0; movi v0.2d, #0" ::: "v8", "v9", "v15", "v16", "v0");
#endif
}

void *memcpy(void *to, const void *from, __SIZE_TYPE__ count) {
  for (__SIZE_TYPE__ n = 0; n < count; n++) ((volatile char *)to)[n] = ((const char *)from)[n];
  return to;
}

static int failures(void) {
  i32x4 v = {1, 20, 300, 4000}, (*volatile direct)(MANY) = many;
  i16x4 w = {5, 60, 700, -8};
  i32x4 ours = many_through_clif(v, 2.0, w, v + 1, v + 2, v + 3, v + 4, v + 5, w + 6, 7, v + 8);
  i32x4 differences = ours - direct(v, 2.0, w, v + 1, v + 2, v + 3, v + 4, v + 5, w + 6, 7, v + 8) - v;
  return (differences[0] | differences[1] | differences[2] | differences[3] ? 1 : 0) +
         2 * (wide_through_clif(6, (i32x8){0, 1, 2, 3, 4, 5, 21, 7}) != 42);
}

void _start(void) {
  long status = failures();
#ifdef __aarch64__
  asm volatile("mov x0, %0; mov x8, 93; svc 0" ::"r"(status) : "x0", "x8");
#else
  asm volatile("mv a0, %0; li a7, 93; ecall" ::"r"(status) : "a0", "a7");
#endif
}
