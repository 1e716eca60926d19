/* An allocator with one free list for each power of two. */
#include "libc.h"

enum { HEADER = 8, PAGE = 65536, SMALLEST_CLASS = 5 };

static void *free_lists[32];

#ifdef __wasm__
/* The memory grows, as it does under the usual C library. */
static char *take(size_t bytes) {
  extern char __heap_base[];
  static char *top = __heap_base;
  size_t pages = ((uintptr_t)top + bytes) / PAGE + 1, present = __builtin_wasm_memory_size(0);
  if (pages > present && __builtin_wasm_memory_grow(0, pages - present) == (size_t)-1) abort();
  return (top += bytes) - bytes;
}
#else
static char *take(size_t bytes) {
  static _Alignas(16) char heap[512 * PAGE];
  static size_t used;
  if (bytes > sizeof heap - used) abort();
  return heap + (used += bytes) - bytes;
}
#endif

static uint32_t *class_of(void *block) { return (uint32_t *)((char *)block - HEADER); }

void *malloc(size_t bytes) {
  uint32_t class = SMALLEST_CLASS;
  while (((size_t)1 << class) < bytes + HEADER) class++;
  void *block = free_lists[class];
  if (block)
    free_lists[class] = *(void **)block;
  else
    *class_of(block = take((size_t)1 << class) + HEADER) = class;
  return block;
}

void free(void *block) {
  if (!block) return;
  *(void **)block = free_lists[*class_of(block)];
  free_lists[*class_of(block)] = block;
}

void *calloc(size_t count, size_t bytes) { return memset(malloc(count * bytes), 0, count * bytes); }

void *realloc(void *block, size_t bytes) {
  if (!block) return malloc(bytes);
  size_t room = ((size_t)1 << *class_of(block)) - HEADER;
  if (bytes <= room) return block;
  void *larger = memcpy(malloc(bytes), block, room);
  free(block);
  return larger;
}
