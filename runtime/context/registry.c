/* Completing the joins and leaves that are waiting. */
#include "runtime/context/registry.h"

void rota__registry_admit(struct registry *registry) {
  for (struct inbox_link *link = inbox_take_all(&registry->joining); link; link = link->next)
    list_append(&registry->entries, &container_of(link, struct registry_entry, joining)->link);
}

void rota__registry_update_and_unlock(struct registry *registry) {
  void (*release)(struct registry_entry *) = registry->release;
  struct list gone;
  list_init(&gone);
  do {
    /* In this order, so that each entry that leaves has joined. */
    struct inbox_link *leaving = inbox_take_all(&registry->leaving);
    rota__registry_admit(registry);
    for (; leaving; leaving = leaving->next) {
      struct list *link = &container_of(leaving, struct registry_entry, leaving)->link;
      list_remove(link);
      list_append(&gone, link);
    }
  } while (!unlock_unless_requested(&registry->lock));

  for (struct list *link = gone.next, *next; link != &gone; link = next) {
    next = link->next;
    release(container_of(link, struct registry_entry, link));
  }
}

static void change(struct registry *registry, struct inbox *inbox, struct inbox_link *link) {
  inbox_push(inbox, link);
  if (lock_or_request(&registry->lock))
    rota__registry_update_and_unlock(registry);
}

void rota__registry_join(struct registry *registry, struct registry_entry *entry) {
  change(registry, &registry->joining, &entry->joining);
}

void rota__registry_leave(struct registry *registry, struct registry_entry *entry) {
  change(registry, &registry->leaving, &entry->leaving);
}
