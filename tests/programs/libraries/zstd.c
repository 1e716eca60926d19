/* Compresses text with Zstandard at two levels, and expands it again. */
#include "libc.h"
#include "zstd.h"

enum { LENGTH = 40000 };

static char text[LENGTH], packed[LENGTH], unpacked[LENGTH];

int main(void) {
  uint32_t hash = 0;
  fill_text(text, LENGTH);
  for (int level = 1; level <= 3; level += 2) {
    size_t length = ZSTD_compress(packed, LENGTH, text, LENGTH, level);
    if (ZSTD_isError(length)) return 1;
    if (ZSTD_decompress(unpacked, LENGTH, packed, length) != LENGTH) return 2;
    hash = hash_bytes(hash, packed, length);
  }
  return memcmp(text, unpacked, LENGTH) ? 3 : report(hash);
}
