/* An intrusive, circular, doubly linked list. A link that is in no list points to itself.
 *
 * The `next` pointers are whole at every instant, so the child of a fork() can mend a list that
 * another thread of its parent was changing. */
#ifndef ROTA_GROUPS_BASE_LIST_H
#define ROTA_GROUPS_BASE_LIST_H

#include "groups/base/common.h"

struct list {
  struct list *next, *prev;
};

static inline void list_init(struct list *list) {
  list->next = list->prev = list;
}

static inline bool list_is_empty(const struct list *list) {
  return list->next == list;
}

static inline bool list_is_linked(const struct list *link) {
  return link->next != link;
}

static inline void list_append(struct list *list, struct list *link) {
  link->next = list;
  link->prev = list->prev;
  compiler_barrier();
  list->prev->next = link;
  list->prev = link;
}

static inline void list_remove(struct list *link) {
  link->prev->next = link->next;
  link->next->prev = link->prev;
  compiler_barrier();
  list_init(link);
}

/* Rebuilds the `prev` pointers. */
static inline void list_mend(struct list *list) {
  struct list *link = list;
  do {
    link->next->prev = link;
    link = link->next;
  } while (link != list);
}

#define LIST_FOR_EACH(link, head)                                                                  \
  for (struct list * (link) = (head)->next; (link) != (head); (link) = (link)->next)

#endif
