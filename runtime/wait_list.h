/* The waiters of one object, first come first served.
 *
 * The lock is one of a fixed table, chosen by the list's address. So a list of all zeros is ready
 * for use and needs no clean-up, and a forked child, in which the parent's waiters and lock holders
 * are gone, can reset every list at once. Two lists may share a lock: never hold two. */
#ifndef ROTA_RUNTIME_WAIT_LIST_H
#define ROTA_RUNTIME_WAIT_LIST_H

#include "runtime/waiter.h"

/* A waiter's place in one list. Under the list's lock. */
struct wait_node {
  struct wait_node *next, *prev; /* NULL when it is in no list */
  struct waiter *waiter;
  int outcome; /* what the waiter gets if it is claimed through this node */
  unsigned forks;
};

/* Under its lock. */
struct wait_list {
  struct wait_node *first;
  unsigned forks; /* rota__forks when it was last locked */
};

void rota__wait_list_lock(struct wait_list *list);
void rota__wait_list_unlock(struct wait_list *list);

/* Locks, removes the node and unlocks. */
void rota__wait_list_leave(struct wait_list *list, struct wait_node *node);

/* The rest need the lock. */

void rota__wait_list_add(struct wait_list *list, struct wait_node *node, struct waiter *waiter,
                         int outcome);

/* Does nothing if the node has already been taken out. */
void rota__wait_list_remove(struct wait_list *list, struct wait_node *node);

/* Takes nodes out, oldest first, until `most` waiters are claimed. Pass the result to
 * rota__waiter_wake after unlocking. */
struct waiter *rota__wait_list_claim(struct wait_list *list, size_t most);

#endif
