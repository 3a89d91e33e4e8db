/* The heap of times, against a sorted array. */
#include "tests/support/support.h"

#include "groups/base/heap.h"

#include <stdlib.h>
#include <string.h>

enum { NODES = 300 };

/* The times of the nodes that are in the heap, soonest first. */
static uint64_t sorted[NODES];
static size_t count;

static size_t position_of(uint64_t time) {
  size_t at = 0;
  while (at < count && sorted[at] < time)
    at++;
  return at;
}

static void add_to_both(struct heap *heap, struct heap_node *node, uint64_t time) {
  size_t at = position_of(time);
  memmove(&sorted[at + 1], &sorted[at], (count++ - at) * sizeof *sorted);
  sorted[at] = node->time = time;
  rota__heap_add(heap, node);
  assert_true(heap_node_is_in(node));
}

static void remove_from_both(struct heap *heap, struct heap_node *node) {
  if (heap_node_is_in(node)) {
    size_t at = position_of(node->time);
    memmove(&sorted[at], &sorted[at + 1], (--count - at) * sizeof *sorted);
  }
  rota__heap_remove(heap, node);
  assert_false(heap_node_is_in(node));
}

static void random_operations_match_a_sorted_array(void **state) {
  (void)state;
  static struct heap_node nodes[NODES];
  struct heap heap = {0};
  struct rng rng = rng_for(0);
  size_t add_percent = 0;
  size_t span = 0; /* a small one gives many equal times */
  for (size_t step = 0; step < scaled(500000); step++) {
    if (step % 1000 == 0) {
      add_percent = 30 + rng_below(&rng, 70);
      span = (size_t)1 << rng_below(&rng, 20);
    }
    struct heap_node *node = &nodes[rng_below(&rng, NODES)];
    if (rng_below(&rng, 100) >= add_percent)
      remove_from_both(&heap, heap.soonest && rng_below(&rng, 2) ? heap.soonest : node);
    else if (!heap_node_is_in(node))
      add_to_both(&heap, node, step + rng_below(&rng, span) - step % span);
    assert_int_equal(heap_soonest_time(&heap), count ? sorted[0] : UINT64_MAX);
  }
}

/* Removing a node goes through its children, and the monitor must never take long over one. */
static void no_node_gathers_many_children(void **state) {
  (void)state;
  enum { MANY = 1 << 16, FEW = 100 };
  struct heap_node *nodes = calloc(MANY, sizeof *nodes);
  assert_non_null(nodes);
  struct rng rng = rng_for(0);
  for (size_t order = 0; order < 4; order++) {
    struct heap heap = {0};
    for (size_t i = 0; i < MANY; i++) {
      nodes[i].time = (uint64_t[]){i, MANY - i, 1, rng_below(&rng, MANY)}[order];
      rota__heap_add(&heap, &nodes[i]);
    }
    size_t removed = 0;
    for (uint64_t last = 0; heap.soonest; removed++) {
      size_t children = 0;
      for (const struct heap_node *child = heap.soonest->child; child; child = child->sibling)
        children++;
      assert_in_range(children, 0, FEW);
      assert_true(heap.soonest->time >= last);
      last = heap.soonest->time;
      rota__heap_remove(&heap, heap.soonest);
    }
    assert_int_equal(removed, MANY);
  }
  free(nodes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_operations_match_a_sorted_array),
      cmocka_unit_test(no_node_gathers_many_children),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
