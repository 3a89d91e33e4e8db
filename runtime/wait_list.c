/* Circular lists of waiters, and the table of locks that they share. */
#include "runtime/wait_list.h"

#include "groups/short_lock.h"
#include "runtime/os/forks.h"

enum { LOCK_BITS = 8 };

/* All zeros is PTHREAD_MUTEX_INITIALIZER on Linux. */
static struct { _Alignas(CACHE_LINE) uv_mutex_t mutex; } locks[1 << LOCK_BITS];

static void reset_in_child(void) {
  for (size_t i = 0; i < 1 << LOCK_BITS; i++)
    locks[i].mutex = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

AT_FORK(NULL, NULL, reset_in_child)

/* Multiplying by 2^64 over the golden ratio spreads addresses of any stride. */
static uv_mutex_t *lock_of(const struct wait_list *list) {
  return &locks[(uintptr_t)list * UINT64_C(0x9E3779B97F4A7C15) >> (64 - LOCK_BITS)].mutex;
}

void rota__wait_list_lock(struct wait_list *list) {
  short_lock(lock_of(list));
  if (unlikely(list->forks != rota__forks))
    *list = (struct wait_list){.forks = rota__forks};
}

void rota__wait_list_unlock(struct wait_list *list) {
  uv_mutex_unlock(lock_of(list));
}

void rota__wait_list_add(struct wait_list *list, struct wait_node *node, struct waiter *waiter,
                         int outcome) {
  if (!list->first)
    list->first = node->prev = node;
  *node = (struct wait_node){list->first, list->first->prev, waiter, outcome, rota__forks};
  node->prev->next = node;
  list->first->prev = node;
}

void rota__wait_list_remove(struct wait_list *list, struct wait_node *node) {
  if (!node->next || node->forks != rota__forks)
    return;
  node->prev->next = node->next;
  node->next->prev = node->prev;
  if (list->first == node)
    list->first = node->next == node ? NULL : node->next;
  node->next = node->prev = NULL;
}

void rota__wait_list_leave(struct wait_list *list, struct wait_node *node) {
  rota__wait_list_lock(list);
  rota__wait_list_remove(list, node);
  rota__wait_list_unlock(list);
}

struct waiter *rota__wait_list_claim(struct wait_list *list, size_t most) {
  struct waiter *claimed = NULL;
  struct waiter **end = &claimed;
  while (list->first && most > 0) {
    struct wait_node *node = list->first;
    rota__wait_list_remove(list, node);
    if (waiter_claim(node->waiter, node->outcome)) {
      *end = node->waiter;
      end = &node->waiter->next_claimed;
      most--;
    }
  }
  *end = NULL;
  return claimed;
}
