/* Compresses text with LZ4, and expands it again. */
#include "libc.h"
#include "lz4.h"

enum { LENGTH = 30000 };

static char text[LENGTH], packed[LENGTH], unpacked[LENGTH];

int main(void) {
  uint32_t hash = 0;
  fill_text(text, LENGTH);
  for (int speed = 1; speed <= 5; speed++) {
    int length = LZ4_compress_fast(text, packed, LENGTH, LENGTH, speed);
    if (LZ4_decompress_safe(packed, unpacked, length, LENGTH) != LENGTH) return 1;
    hash = hash_bytes(hash + length, packed, 2000);
  }
  return memcmp(text, unpacked, LENGTH) ? 2 : report(hash);
}
