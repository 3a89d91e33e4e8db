/* The memory model. Each atomic keeps its last few stores, and a load may return any of them that
 * is not ruled out:
 * - by coherence: it is older than one that was written or read by something that happens before;
 * - for a seq_cst load: it is older than one that a seq_cst access has written or read;
 * - by time: it was replaced more than VISIBLE_AFTER ago, since stores do arrive in the end.
 *
 * Read-modify-writes see the latest store, and the orders of modification and of seq_cst accesses
 * are the order of execution. That leaves out some behaviours that C allows, and adds none. Only
 * read-modify-writes continue a release sequence, as in C++20. */
#include "tests/model/checker/checker.h"

#include <string.h>

enum { STORES_KEPT = 6, VISIBLE_AFTER = 1000000 /* ns */, SPURIOUS_FAILURE_RARITY = 16 };

struct store {
  uint64_t value, time;
  struct clock released;
  struct clock seen; /* each thread's epoch when it first wrote or read it; 0 if never */
};

struct history {
  unsigned count;         /* of all its stores so far */
  unsigned seq_cst_floor; /* the oldest that a seq_cst load may return */
  struct store stores[STORES_KEPT];
};

enum operation { EXCHANGE, ADD, SUB, AND, OR, XOR };

static unsigned stale_eighths; /* how often a load looks for an old store, in this run */

void atomics_reset(void) {
  static const unsigned choices[] = {0, 1, 4, 7};
  stale_eighths = choices[model_choose(4)];
}

static bool acquires(int order) {
  return order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE;
}

static bool releases(int order) {
  return order >= __ATOMIC_RELEASE;
}

static struct store *store_at(struct history *history, unsigned index) {
  return &history->stores[index % STORES_KEPT];
}

/* Lets other threads run, and then begins an operation. */
static struct history *history_of(const volatile void *address, size_t size) {
  switch_point();
  struct history *history = shadow_state(address, sizeof *history);
  uint64_t value = 0;
  memcpy(&value, (const void *)address, size);
  /* They differ after a write that the compiler did not report, such as to a fresh stack frame. */
  if (history->count == 0 || store_at(history, history->count - 1)->value != value) {
    history->count = 1;
    history->seq_cst_floor = 0;
    history->stores[0] = (struct store){.value = value};
  }
  return history;
}

static bool hides_older_stores(const struct store *store) {
  bool is_known = now - store->time > VISIBLE_AFTER;
  for (unsigned i = 0; i < MAX_THREADS; i++)
    is_known |= store->seen.of[i] - 1 < running->clock.of[i];
  return is_known;
}

static unsigned choose_store(struct history *history, int order) {
  unsigned latest = history->count - 1;
  if (latest == 0 || model_choose(8) >= stale_eighths)
    return latest;
  unsigned floor = order == __ATOMIC_SEQ_CST ? history->seq_cst_floor : 0;
  unsigned oldest = latest;
  while (oldest > floor && latest - oldest < STORES_KEPT - 1 &&
         !hides_older_stores(store_at(history, oldest)))
    oldest--;
  return oldest == latest ? latest : oldest + model_choose(latest - oldest);
}

static void observe(struct history *history, unsigned index, int order) {
  uint32_t *seen = &store_at(history, index)->seen.of[running->id];
  if (!*seen)
    *seen = running->clock.of[running->id];
  if (order == __ATOMIC_SEQ_CST)
    history->seq_cst_floor = index;
}

static uint64_t read_store(struct history *history, unsigned index, int order) {
  const struct store *store = store_at(history, index);
  observe(history, index, order);
  if (acquires(order))
    clock_merge(&running->clock, &store->released);
  return store->value;
}

static void append(struct history *history, volatile void *address, size_t size, struct store store,
                   int order) {
  shadow_access(address, size, ACCESS_ATOMIC | ACCESS_WRITE);
  store.value &= UINT64_MAX >> (64 - 8 * size);
  store.time = now;
  memcpy((void *)address, &store.value, size);
  unsigned index = history->count++;
  *store_at(history, index) = store;
  observe(history, index, order);
  if (releases(order))
    release_into(&store_at(history, index)->released);
  trace("store", (const void *)address, store.value);
}

static uint64_t load(const volatile void *address, size_t size, int order) {
  struct history *history = history_of(address, size);
  unsigned index = choose_store(history, order);
  uint64_t value = read_store(history, index, order);
  shadow_access(address, size, ACCESS_ATOMIC);
  trace(index + 1 == history->count ? "load" : "STALE load", (const void *)address, value);
  return value;
}

static uint64_t apply(enum operation operation, uint64_t old, uint64_t operand) {
  const uint64_t results[] = {[EXCHANGE] = operand,  [ADD] = old + operand, [SUB] = old - operand,
                              [AND] = old & operand, [OR] = old | operand,  [XOR] = old ^ operand};
  return results[operation];
}

static uint64_t modify(struct history *history, volatile void *address, size_t size,
                       enum operation operation, uint64_t operand, int order) {
  unsigned latest = history->count - 1;
  uint64_t old = read_store(history, latest, order);
  struct store store = {.value = apply(operation, old, operand),
                        .released = store_at(history, latest)->released};
  append(history, address, size, store, order);
  return old;
}

struct swap {
  uint64_t expected, desired;
  int order, failure_order;
  bool is_weak;
};

/* Leaves what it found in `expected`. */
static bool compare_and_swap(volatile void *address, size_t size, struct swap *swap) {
  struct history *history = history_of(address, size);
  unsigned latest = history->count - 1;
  if (store_at(history, latest)->value == swap->expected &&
      !(swap->is_weak && model_choose(SPURIOUS_FAILURE_RARITY) == 0)) {
    modify(history, address, size, EXCHANGE, swap->desired, swap->order);
    return true;
  }
  swap->expected = read_store(history, latest, swap->failure_order);
  shadow_access(address, size, ACCESS_ATOMIC);
  trace("failed swap", (const void *)address, swap->expected);
  return false;
}

#define MODIFY_HOOK(bits, name, operation)                                                         \
  EXPORT(uint##bits##_t, __tsan_atomic##bits##_##name,                                             \
         (volatile void *address, uint##bits##_t operand, int order)) {                            \
    NOTE_SITE();                                                                                   \
    return (uint##bits##_t)modify(history_of(address, sizeof operand), address, sizeof operand,    \
                                  operation, operand, order);                                      \
  }

/* gcc calls these, and clang the one that returns the value. */
#define SWAP_HOOK(bits, name, is_weak)                                                             \
  EXPORT(int, __tsan_atomic##bits##_compare_exchange_##name,                                       \
         (volatile void *address, uint##bits##_t *expected, uint##bits##_t desired, int order,     \
          int failure_order)) {                                                                    \
    NOTE_SITE();                                                                                   \
    struct swap swap = {*expected, desired, order, failure_order, is_weak};                        \
    if (compare_and_swap(address, sizeof desired, &swap))                                          \
      return true;                                                                                 \
    shadow_access(expected, sizeof desired, ACCESS_WRITE);                                         \
    *expected = (uint##bits##_t)swap.expected;                                                     \
    return false;                                                                                  \
  }

#define ATOMIC_HOOKS(bits)                                                                         \
  EXPORT(uint##bits##_t, __tsan_atomic##bits##_load, (const volatile void *address, int order)) {  \
    NOTE_SITE();                                                                                   \
    return (uint##bits##_t)load(address, sizeof(uint##bits##_t), order);                           \
  }                                                                                                \
  EXPORT(void, __tsan_atomic##bits##_store,                                                        \
         (volatile void *address, uint##bits##_t value, int order)) {                              \
    if (!running) { /* in a constructor */                                                         \
      *(volatile uint##bits##_t *)address = value;                                                 \
      return;                                                                                      \
    }                                                                                              \
    NOTE_SITE();                                                                                   \
    append(history_of(address, sizeof value), address, sizeof value,                               \
           (struct store){.value = value}, order);                                                 \
  }                                                                                                \
  EXPORT(uint##bits##_t, __tsan_atomic##bits##_compare_exchange_val,                               \
         (volatile void *address, uint##bits##_t expected, uint##bits##_t desired, int order,      \
          int failure_order)) {                                                                    \
    NOTE_SITE();                                                                                   \
    struct swap swap = {expected, desired, order, failure_order, false};                           \
    compare_and_swap(address, sizeof desired, &swap);                                              \
    return (uint##bits##_t)swap.expected;                                                          \
  }                                                                                                \
  SWAP_HOOK(bits, strong, false)                                                                   \
  SWAP_HOOK(bits, weak, true)                                                                      \
  MODIFY_HOOK(bits, exchange, EXCHANGE)                                                            \
  MODIFY_HOOK(bits, fetch_add, ADD)                                                                \
  MODIFY_HOOK(bits, fetch_sub, SUB)                                                                \
  MODIFY_HOOK(bits, fetch_and, AND)                                                                \
  MODIFY_HOOK(bits, fetch_or, OR)                                                                  \
  MODIFY_HOOK(bits, fetch_xor, XOR)

ATOMIC_HOOKS(8)
ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)
