/* An intrusive list that any thread adds to without a lock or an allocation, and that is emptied
 * all at once. Taking everything is what makes it free of the ABA problem. */
#ifndef ROTA_GROUPS_BASE_INBOX_H
#define ROTA_GROUPS_BASE_INBOX_H

#include "groups/base/common.h"

struct inbox_link {
  struct inbox_link *next;
};

struct inbox {
  _Atomic(struct inbox_link *) newest;
};

static inline void inbox_push(struct inbox *inbox, struct inbox_link *link) {
  link->next = load_relaxed(&inbox->newest);
  while (!atomic_compare_exchange_weak(&inbox->newest, &link->next, link)) {
  }
}

/* For an inbox that is emptied once, by exchanging `newest` for `seal`. */
static inline bool inbox_push_unless(struct inbox *inbox, struct inbox_link *link,
                                     const struct inbox_link *seal) {
  link->next = atomic_load(&inbox->newest);
  while (link->next != seal)
    if (atomic_compare_exchange_weak(&inbox->newest, &link->next, link))
      return true;
  return false;
}

static inline struct inbox_link *inbox_reverse(struct inbox_link *link) {
  struct inbox_link *reversed = NULL;
  while (link) {
    struct inbox_link *next = link->next;
    link->next = reversed;
    reversed = link;
    link = next;
  }
  return reversed;
}

/* Returns the links oldest first. */
static inline struct inbox_link *inbox_take_all(struct inbox *inbox) {
  if (!atomic_load(&inbox->newest))
    return NULL;
  return inbox_reverse(atomic_exchange(&inbox->newest, NULL));
}

#endif
