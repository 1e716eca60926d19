/* Each program here has its kernels twice: with explicit vectors if EXPLICIT is defined, and otherwise as
   plain loops for clang to vectorise. Both print the same. */
#include "libc.h"

#define VECTOR(name, lane, count) \
  typedef lane name __attribute__((vector_size(sizeof(lane) * count), aligned(sizeof(lane)), may_alias))

VECTOR(u8x16, uint8_t, 16);
VECTOR(u8x8, uint8_t, 8);
VECTOR(i8x8, int8_t, 8);
VECTOR(u16x8, uint16_t, 8);
VECTOR(i16x8, int16_t, 8);
VECTOR(u32x4, uint32_t, 4);
VECTOR(i32x4, int32_t, 4);
VECTOR(u16x16, uint16_t, 16);
VECTOR(i32x8, int32_t, 8);

/* The vector at an address. */
#define AT(type, address) (*(type *)(address))
#define AS(type, vector) __builtin_convertvector(vector, type)
#define KERNEL __attribute__((noinline))
#define ALIGNED __attribute__((aligned(16)))
