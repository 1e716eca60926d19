/* Compression: builds a Huffman code, packs text with it, and unpacks it bit by bit. */
#include "libc.h"

enum { LENGTH = 6000 };

struct node {
  uint32_t weight;
  int16_t child[2];
};

static char text[LENGTH], unpacked[LENGTH];
static uint8_t packed[LENGTH], lengths[256];
static uint32_t codes[256];
static struct node nodes[512];

static int take_lightest(int count, uint32_t *total) {
  int best = -1;
  for (int i = 0; i < count; i++)
    if (nodes[i].weight && (best < 0 || nodes[i].weight < nodes[best].weight)) best = i;
  *total += nodes[best].weight;
  nodes[best].weight = 0;
  return best;
}

static int build_tree(int length) {
  memset(nodes, 0, sizeof nodes);
  for (int i = 0; i < length; i++) nodes[(uint8_t)text[i]].weight++;
  for (int count = 256;; count++) {
    uint32_t total = 0;
    for (int side = 0; side < 2; side++) nodes[count].child[side] = take_lightest(count, &total);
    if ((nodes[count].weight = total) == (uint32_t)length) return count;
  }
}

static void assign(int node, uint32_t code, int length) {
  if (node < 256)
    codes[node] = code, lengths[node] = length;
  else
    for (int side = 0; side < 2; side++) assign(nodes[node].child[side], code << 1 | side, length + 1);
}

static void pack(int length) {
  uint32_t bits = 0, count = 0;
  uint8_t *out = packed;
  for (int i = 0; i < length; i++) {
    uint8_t symbol = text[i];
    bits = bits << lengths[symbol] | codes[symbol];
    for (count += lengths[symbol]; count >= 8; count -= 8) *out++ = bits >> (count - 8);
  }
  *out = bits << (8 - count);
}

static void unpack(int root, int length) {
  for (int i = 0, at = 0; i < length; i++) {
    int node = root;
    for (; node >= 256; at++) node = nodes[node].child[packed[at >> 3] >> (~at & 7) & 1];
    unpacked[i] = node;
  }
}

int main(void) {
  uint32_t hash = 0;
  fill_text(text, LENGTH);
  for (int round = 0; round < 3; round++) {
    int length = LENGTH - next_random() % 500, root = build_tree(length);
    assign(root, 0, 0);
    pack(length);
    unpack(root, length);
    if (memcmp(text, unpacked, length)) return 1;
    hash = hash_bytes(hash, packed, 1000);
  }
  return report(hash);
}
