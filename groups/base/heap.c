/* Melding heaps, which is all that adding and removing need. */
#include "groups/base/heap.h"

static struct heap_node *meld(struct heap_node *a, struct heap_node *b) {
  if (!a || !b)
    return a ? a : b;
  struct heap_node *parent = b->time < a->time ? b : a;
  struct heap_node *child = parent == a ? b : a;
  child->prev = parent;
  child->sibling = parent->child;
  if (child->sibling)
    child->sibling->prev = child;
  parent->child = child;
  return parent;
}

/* In pairs from the left, then the pairs from the right, which is what bounds the cost. */
static struct heap_node *meld_siblings(struct heap_node *next) {
  struct heap_node *pairs = NULL;
  while (next) {
    struct heap_node *left = next;
    struct heap_node *right = left->sibling;
    next = right ? right->sibling : NULL;
    struct heap_node *pair = meld(left, right);
    pair->sibling = pairs;
    pairs = pair;
  }
  struct heap_node *root = NULL;
  while (pairs) {
    struct heap_node *pair = pairs;
    pairs = pair->sibling;
    root = meld(root, pair);
  }
  return root;
}

/* The root's children are then melded like the digits of a binary counter. Otherwise a million
 * additions would leave a million children, for one removal to go through. */
static void add_tree(struct heap *heap, struct heap_node *tree) {
  if (!tree)
    return;
  struct heap_node *root = meld(heap->soonest, tree);
  heap->soonest = root->prev = root;
  if (root->child)
    root->child->melds = 0;
  for (struct heap_node *first;
       (first = root->child) && first->sibling && first->melds == first->sibling->melds;) {
    unsigned melds = first->melds + 1;
    root->child = first->sibling->sibling;
    if (root->child)
      root->child->prev = root;
    struct heap_node *pair = meld(first, first->sibling);
    pair->melds = melds;
    (void)meld(root, pair);
  }
}

void rota__heap_add(struct heap *heap, struct heap_node *node) {
  node->child = NULL;
  add_tree(heap, node);
}

void rota__heap_remove(struct heap *heap, struct heap_node *node) {
  if (!heap_node_is_in(node))
    return;
  if (node == heap->soonest) {
    heap->soonest = NULL;
  } else {
    *(node->prev->child == node ? &node->prev->child : &node->prev->sibling) = node->sibling;
    if (node->sibling)
      node->sibling->prev = node->prev;
  }
  add_tree(heap, meld_siblings(node->child));
  node->prev = NULL;
}
