/* The run-time helpers that clang's code for MSP430 calls. Each loop takes one bit a turn, and stops as
   soon as it can. */
#include <stdint.h>

#define HELPERS(unsigned_type, signed_type, multiply, divide_unsigned, remainder_unsigned, divide, remainder) \
  unsigned_type multiply(unsigned_type x, unsigned_type y) {                                                  \
    unsigned_type product = 0;                                                                                \
    for (; y; y >>= 1, x <<= 1)                                                                               \
      if (y & 1) product += x;                                                                                \
    return product;                                                                                           \
  }                                                                                                           \
  static inline __attribute__((always_inline))                                                                \
  unsigned_type both_##divide(unsigned_type x, unsigned_type y, int wants_remainder) {                        \
    unsigned_type quotient = 0;                                                                               \
    uint16_t places = 1;                                                                                      \
    for (; y < x && (signed_type)y >= 0; y <<= 1) places++;                                                   \
    for (; places; places--, y >>= 1) {                                                                       \
      quotient <<= 1;                                                                                         \
      if (x >= y) x -= y, quotient++;                                                                         \
    }                                                                                                         \
    return wants_remainder ? x : quotient;                                                                    \
  }                                                                                                           \
  unsigned_type divide_unsigned(unsigned_type x, unsigned_type y) { return both_##divide(x, y, 0); }          \
  unsigned_type remainder_unsigned(unsigned_type x, unsigned_type y) { return both_##divide(x, y, 1); }       \
  signed_type divide(signed_type x, signed_type y) {                                                          \
    unsigned_type size = divide_unsigned(x < 0 ? -(unsigned_type)x : x, y < 0 ? -(unsigned_type)y : y);       \
    return (x ^ y) < 0 ? -size : size;                                                                        \
  }                                                                                                           \
  signed_type remainder(signed_type x, signed_type y) {                                                       \
    unsigned_type size = remainder_unsigned(x < 0 ? -(unsigned_type)x : x, y < 0 ? -(unsigned_type)y : y);    \
    return x < 0 ? -size : size;                                                                              \
  }

HELPERS(uint16_t, int16_t, __mspabi_mpyi, __mspabi_divu, __mspabi_remu, __mspabi_divi, __mspabi_remi)
HELPERS(uint32_t, int32_t, __mspabi_mpyl, __mspabi_divul, __mspabi_remul, __mspabi_divli, __mspabi_remli)
