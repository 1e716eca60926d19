/* Sorts samples by insertion and by a heap, merges the two runs, and searches the result. */
#include "small.h"

enum { COUNT = 60 };

static int16_t first[COUNT], second[COUNT], merged[2 * COUNT];

static void insertion_sort(int16_t *items, uint8_t count) {
  for (uint8_t i = 1; i < count; i++) {
    int16_t item = items[i];
    uint8_t j = i;
    for (; j > 0 && items[j - 1] > item; j--) items[j] = items[j - 1];
    items[j] = item;
  }
}

static void sift(int16_t *heap, uint16_t root, uint16_t count) {
  int16_t item = heap[root];
  for (uint16_t child; (child = 2 * root + 1) < count; root = child) {
    if (child + 1 < count && heap[child + 1] > heap[child]) child++;
    if (heap[child] <= item) break;
    heap[root] = heap[child];
  }
  heap[root] = item;
}

static void heap_sort(int16_t *items, uint16_t count) {
  for (uint16_t i = count / 2; i-- > 0;) sift(items, i, count);
  while (count > 1) {
    int16_t top = items[0];
    items[0] = items[--count];
    items[count] = top;
    sift(items, 0, count);
  }
}

static void merge(int16_t *to, const int16_t *a, const int16_t *b, uint8_t count) {
  const int16_t *a_end = a + count, *b_end = b + count;
  while (a < a_end && b < b_end) *to++ = *b < *a ? *b++ : *a++;
  while (a < a_end) *to++ = *a++;
  while (b < b_end) *to++ = *b++;
}

static uint16_t rank(const int16_t *items, uint16_t count, int16_t key) {
  uint16_t low = 0, high = count;
  while (low < high) {
    uint16_t middle = low + (uint16_t)(high - low) / 2;
    if (items[middle] < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

uint32_t benchmark(uint16_t seed) {
  uint32_t sum = 0;
  random_state = seed;
  for (uint8_t round = 0; round < 3; round++) {
    uint8_t count = COUNT - (next_random() & 7);
    for (uint8_t i = 0; i < count; i++) {
      first[i] = (int16_t)next_random();
      second[i] = (int16_t)next_random();
    }
    insertion_sort(first, count);
    heap_sort(second, count);
    merge(merged, first, second, count);
    for (uint8_t i = 0; i < 40; i++) sum = (sum << 1 | sum >> 31) + rank(merged, 2 * count, (int16_t)next_random());
  }
  return sum;
}
