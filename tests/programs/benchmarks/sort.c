/* Sorting: quicksort of records through a callback, heapsort, and radix sort. */
#include "libc.h"

enum { COUNT = 1500 };

struct record {
  int32_t key;
  uint16_t group, serial;
};

typedef int order(const struct record *, const struct record *);

static struct record records[COUNT];
static uint32_t numbers[COUNT], spare[COUNT];

static int by_key(const struct record *x, const struct record *y) {
  return (x->key > y->key) - (x->key < y->key);
}

static int by_group(const struct record *x, const struct record *y) {
  return x->group != y->group ? x->group - y->group : x->serial - y->serial;
}

void quicksort(struct record *r, int count, order *compare) {
  while (count > 1) {
    struct record pivot = r[count / 2], kept;
    int low = 0, high = count - 1;
    while (low <= high) {
      while (compare(&r[low], &pivot) < 0) low++;
      while (compare(&r[high], &pivot) > 0) high--;
      if (low <= high) kept = r[low], r[low++] = r[high], r[high--] = kept;
    }
    quicksort(r, high + 1, compare);
    r += low, count -= low;
  }
}

static void sift(uint32_t *heap, int at, int count) {
  uint32_t value = heap[at];
  for (int child; (child = 2 * at + 1) < count; at = child) {
    if (child + 1 < count && heap[child + 1] > heap[child]) child++;
    if (heap[child] <= value) break;
    heap[at] = heap[child];
  }
  heap[at] = value;
}

void heapsort(uint32_t *heap, int count) {
  for (int at = count / 2; at--;) sift(heap, at, count);
  while (--count > 0) {
    uint32_t largest = heap[0];
    heap[0] = heap[count], heap[count] = largest;
    sift(heap, 0, count);
  }
}

void radix_pass(uint32_t *to, const uint32_t *from, int count, int shift) {
  uint16_t starts[257] = {0};
  for (int i = 0; i < count; i++) starts[(from[i] >> shift & 255) + 1]++;
  for (int i = 0; i < 256; i++) starts[i + 1] += starts[i];
  for (int i = 0; i < count; i++) to[starts[from[i] >> shift & 255]++] = from[i];
}

int main(void) {
  for (int i = 0; i < COUNT; i++) records[i] = (struct record){next_random(), next_random() % 50, i};
  quicksort(records, COUNT, by_key);
  for (int i = 0; i < COUNT; i++) numbers[i] = records[i].key * 2654435761u;
  quicksort(records, COUNT, by_group);
  heapsort(numbers, COUNT);
  for (int shift = 24; shift >= 0; shift -= 4) {
    radix_pass(spare, numbers, COUNT, shift);
    radix_pass(numbers, spare, COUNT, 24 - shift);
  }
  return report(hash_bytes(hash_bytes(0, numbers, sizeof numbers), records, sizeof records));
}
