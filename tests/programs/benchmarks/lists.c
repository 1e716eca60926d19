/* Pointer chasing: counts words in a chained hash table, and merge-sorts linked lists. */
#include "libc.h"

enum { LENGTH = 16000, BUCKETS = 61 };

struct entry {
  struct entry *next;
  const char *word;
  uint32_t length, count;
};

static char text[LENGTH + 1];
static struct entry *buckets[BUCKETS];

static void count_word(const char *word, uint32_t length) {
  struct entry **link = &buckets[hash_bytes(1, word, length) % BUCKETS];
  while (*link && ((*link)->length != length || memcmp((*link)->word, word, length)))
    link = &(*link)->next;
  if (!*link) *(*link = malloc(sizeof **link)) = (struct entry){NULL, word, length, 0};
  (*link)->count++;
}

static struct entry *sort(struct entry *list) {
  if (!list || !list->next) return list;
  struct entry *middle = list, *merged, **tail = &merged;
  for (struct entry *fast = list->next; fast && fast->next; fast = fast->next->next)
    middle = middle->next;
  struct entry *second = middle->next;
  middle->next = NULL;
  for (list = sort(list), second = sort(second); list && second; tail = &(*tail)->next) {
    if (list->count <= second->count)
      *tail = list, list = list->next;
    else
      *tail = second, second = second->next;
  }
  *tail = list ? list : second;
  return merged;
}

int main(void) {
  struct entry *all = NULL;
  uint32_t sum = 0;
  fill_text(text, LENGTH);
  for (const char *at = text; *at; at += *at != 0) {
    const char *word = at;
    while (isalnum(*at)) at++;
    if (at > word) count_word(word, at - word);
  }
  for (int i = 0; i < BUCKETS; i++)
    for (struct entry *e; (e = buckets[i]); all = e) buckets[i] = e->next, e->next = all;
  for (int round = 0; round < 60; round++) {
    all = sort(all);
    for (struct entry *e = all; e; e = e->next) sum = sum * 3 + e->count, e->count = sum % 1000;
  }
  return report(sum);
}
