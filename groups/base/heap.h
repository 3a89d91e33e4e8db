/* An intrusive pairing heap, ordered by time. Adding to it cannot fail, and takes constant time. */
#ifndef ROTA_GROUPS_BASE_HEAP_H
#define ROTA_GROUPS_BASE_HEAP_H

#include "groups/base/common.h"

/* All zeros is in no heap. */
struct heap_node {
  uint64_t time;
  struct heap_node *child, *sibling;
  struct heap_node *prev; /* a first child's is its parent; the root's is itself */
  unsigned melds;         /* since it became a child of the root */
};

/* All zeros is empty. */
struct heap {
  struct heap_node *soonest;
};

static inline bool heap_node_is_in(const struct heap_node *node) {
  return node->prev;
}

/* UINT64_MAX if it is empty. */
static inline uint64_t heap_soonest_time(const struct heap *heap) {
  return heap->soonest ? heap->soonest->time : UINT64_MAX;
}

/* The caller has set the node's time. */
void rota__heap_add(struct heap *heap, struct heap_node *node);
/* Does nothing if the node is in no heap. */
void rota__heap_remove(struct heap *heap, struct heap_node *node);

#endif
