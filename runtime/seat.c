/* Making and reusing seats, and keeping the victims and the orphans. */
#include "runtime/seat.h"

#include "runtime/pool.h"

#include <stdlib.h>

void rota__seats_init(struct seats *seats) {
  list_init(&seats->orphans);
  list_init(&seats->vacant);
}

bool rota__seats_have_work(const struct seats *seats) {
  if (atomic_load(&seats->newest_orphan))
    return true;
  struct victims victims = seats_victims(seats);
  for (unsigned i = 0; i < victims.count; i++)
    if (seat_has_jobs(victim_at(victims, i)))
      return true;
  return false;
}

static void publish_newest_orphan(struct seats *seats) {
  atomic_store(&seats->newest_orphan,
               list_is_empty(&seats->orphans)
                   ? NULL
                   : container_of(seats->orphans.prev, struct seat, orphan_link));
}

static void forget_orphan(struct seats *seats, struct seat *seat) {
  if (list_is_linked(&seat->orphan_link)) {
    list_remove(&seat->orphan_link);
    publish_newest_orphan(seats);
  }
}

void rota__seats_prune(struct seats *seats) {
  for (struct seat *seat; (seat = load_relaxed(&seats->newest_orphan)) && !seat_has_jobs(seat);)
    forget_orphan(seats, seat);
}

void rota__seats_trim(struct seats *seats) {
  for (struct list *link = seats->vacant.next; link != &seats->vacant; link = link->next)
    rota__deque_trim(&container_of(link, struct seat, link)->deque);
}

void rota__seats_free(struct seats *seats) {
  for (struct list *link = seats->vacant.next; link != &seats->vacant;) {
    struct seat *seat = container_of(link, struct seat, link);
    link = link->next;
    rota__deque_destroy(&seat->deque);
    free(seat);
  }
  for (struct victim_table *table = atomic_exchange(&seats->victims, NULL); table;) {
    struct victim_table *outgrown = table->outgrown;
    free(table);
    table = outgrown;
  }
  seats->count = 0;
  rota__seats_init(seats);
  publish_newest_orphan(seats);
}

/* The table has a place for every seat, so that enlisting one cannot fail. */
static bool reserve_place(struct seats *seats) {
  struct victim_table *old = load_relaxed(&seats->victims);
  if (old && seats->count < old->capacity)
    return true;
  unsigned capacity = old ? 2 * old->capacity : 8;
  struct victim_table *table = calloc(1, sizeof *table + capacity * sizeof table->seats[0]);
  if (!table)
    return false;
  table->outgrown = old;
  table->capacity = capacity;
  /* Stale places too: a thief may come with an older, larger count. */
  for (unsigned i = 0; old && i < old->capacity; i++)
    store_relaxed(&table->seats[i], load_relaxed(&old->seats[i]));
  atomic_store(&seats->victims, table);
  return true;
}

static struct seat *make_seat(struct pool *pool) {
  size_t size = sizeof(struct seat) + FORK_STACK_DEPTH * sizeof(struct fork);
  struct seat *seat = reserve_place(&pool->seats) ? aligned_alloc(CACHE_LINE, size) : NULL;
  if (!seat)
    return NULL;
  *seat =
      (struct seat){.pool = pool, .victim_index = NOT_A_VICTIM, .next_victim = pool->seats.count};
  rota__deque_init(&seat->deque);
  seat->forks.records = seat->fork_records;
  list_init(&seat->link);
  list_init(&seat->orphan_link);
  pool->seats.count++;
  return seat;
}

struct seat *rota__seat_occupy(struct pool *pool, struct context *context) {
  struct seats *seats = &pool->seats;
  struct seat *seat = list_is_empty(&seats->vacant)
                          ? make_seat(pool)
                          : container_of(seats->vacant.prev, struct seat, link);
  if (!seat)
    return NULL;
  list_remove(&seat->link);
  seats->occupied++;
  seat->context = context;
  rota__seat_enlist(seat);
  return seat;
}

void rota__seat_vacate(struct seat *seat) {
  struct seats *seats = &seat->pool->seats;
  seat->context = NULL;
  seats->occupied--;
  list_append(&seats->vacant, &seat->link);
}

void rota__seat_enlist(struct seat *seat) {
  struct seats *seats = &seat->pool->seats;
  if (seats->lingering == seat)
    seats->lingering = NULL;
  if (seat->victim_index != NOT_A_VICTIM)
    return;
  seat->victim_index = load_relaxed(&seats->victim_count);
  /* Release, twice: pairs with the loads in seats_victims and victim_at. */
  atomic_store_explicit(&load_relaxed(&seats->victims)->seats[seat->victim_index], seat,
                        memory_order_release);
  atomic_store_explicit(&seats->victim_count, seat->victim_index + 1, memory_order_release);
  forget_orphan(seats, seat);
}

void rota__seat_stop_hiding(struct seat *seat) {
  seat->context->fork_floor = UINTPTR_MAX;
  rota__fork_stack_close(&seat->forks, &seat->deque);
}

static void remove_victim(struct seats *seats, struct seat *seat) {
  struct victim_table *table = load_relaxed(&seats->victims);
  unsigned last = load_relaxed(&seats->victim_count) - 1;
  struct seat *moved = load_relaxed(&table->seats[last]);
  moved->victim_index = seat->victim_index;
  /* Release, as in rota__seat_enlist. */
  atomic_store_explicit(&table->seats[seat->victim_index], moved, memory_order_release);
  atomic_store_explicit(&seats->victim_count, last, memory_order_release);
  seat->victim_index = NOT_A_VICTIM;
}

/* An outside thread often comes straight back, and each change to the table costs it a cache miss
 * while a worker searches. So its empty seat stays there until another seat withdraws. */
void rota__seat_withdraw(struct seat *seat) {
  struct seats *seats = &seat->pool->seats;
  if (seat->forks.is_open)
    rota__seat_stop_hiding(seat);
  if (seats->lingering)
    remove_victim(seats, seats->lingering);
  seats->lingering = NULL;
  if (seat_has_jobs(seat)) {
    list_append(&seats->orphans, &seat->orphan_link);
    publish_newest_orphan(seats);
  } else if (!seat->context->is_worker && load_relaxed(&seats->victim_count) > 1) {
    seats->lingering = seat;
    return;
  }
  remove_victim(seats, seat);
}
