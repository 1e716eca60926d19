/* Pointer chasing: a balanced search tree, with recursive insertion. */
#include "libc.h"

struct node {
  struct node *child[2];
  uint32_t key;
  int height;
};

static struct node pool[2048], *unused = pool;

static int height(const struct node *n) { return n ? n->height : 0; }

static struct node *measure(struct node *n) {
  int left = height(n->child[0]), right = height(n->child[1]);
  n->height = 1 + (left > right ? left : right);
  return n;
}

static struct node *lift(struct node *n, int side) {
  struct node *top = n->child[side];
  n->child[side] = top->child[!side];
  top->child[!side] = measure(n);
  return measure(top);
}

static struct node *insert(struct node *n, uint32_t key) {
  if (!n) return *unused = (struct node){.key = key, .height = 1}, unused++;
  if (key == n->key) return n;
  int side = key > n->key;
  struct node *child = n->child[side] = insert(n->child[side], key);
  if (child->height - height(n->child[!side]) < 2) return measure(n);
  if (height(child->child[!side]) > height(child->child[side])) n->child[side] = lift(child, !side);
  return lift(n, side);
}

static int contains(const struct node *n, uint32_t key) {
  while (n && n->key != key) n = n->child[key > n->key];
  return n != NULL;
}

static uint32_t fold(const struct node *n, uint32_t sum) {
  return n ? fold(n->child[1], fold(n->child[0], sum) * 31 + n->key) : sum;
}

int main(void) {
  struct node *root = NULL;
  uint32_t sum = 0;
  for (int i = 0; i < 2048; i++) root = insert(root, next_random() % 8192);
  for (int i = 0; i < 6000; i++) sum += contains(root, next_random() % 8192);
  return report(fold(root, sum));
}
