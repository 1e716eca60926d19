/* Deflates text and inflates it again. */
#include "libc.h"
#include "zlib.h"

enum { LENGTH = 40000 };

static char text[LENGTH];
static uint8_t packed[LENGTH], unpacked[LENGTH];

int main(void) {
  uLongf packed_length = LENGTH, length = LENGTH;
  fill_text(text, LENGTH);
  if (compress2(packed, &packed_length, (uint8_t *)text, LENGTH, 4) != Z_OK) return 1;
  if (uncompress(unpacked, &length, packed, packed_length) != Z_OK) return 2;
  if (length != LENGTH || memcmp(text, unpacked, LENGTH)) return 3;
  return report(crc32(0, packed, packed_length));
}
