/* A list of all the threads, schedulers or groups, for dumps and stats. Whoever reads it may have a
 * low priority, so joining and leaving never wait: if the list is locked, they are left for its
 * holder to complete. */
#ifndef ROTA_RUNTIME_CONTEXT_REGISTRY_H
#define ROTA_RUNTIME_CONTEXT_REGISTRY_H

#include "groups/base/inbox.h"
#include "groups/base/list.h"
#include "runtime/os/lock.h"

/* The registry's. */
struct registry_entry {
  struct list link;
  struct inbox_link joining, leaving;
};

struct registry {
  struct lock lock;
  struct list entries; /* under `lock` */
  struct inbox joining, leaving;
  void (*release)(struct registry_entry *entry); /* fixed; gets each entry once it is out */
};

#define REGISTRY_INIT(registry, release_fn)                                                        \
  { .entries = {&(registry).entries, &(registry).entries}, .release = (release_fn) }

/* The caller keeps the registry itself alive, in case releasing an entry would free it. */
void rota__registry_join(struct registry *registry, struct registry_entry *entry);
void rota__registry_leave(struct registry *registry, struct registry_entry *entry);

/* A reader takes `lock`, and then calls this to bring the entries up to date. */
void rota__registry_admit(struct registry *registry);
/* It lets go with this. */
void rota__registry_update_and_unlock(struct registry *registry);

#endif
