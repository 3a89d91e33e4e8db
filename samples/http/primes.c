/* The server's heavy work, and the cache of its answers. */
#include "server.h"

enum { CACHE_SIZE = 1021 };

static rota_rwlock cache_lock;

/* Protected by `cache_lock`. An unused entry is true as well: no prime is below 0. */
static struct question cache[CACHE_SIZE];

bool find_in_cache(struct question *question) {
  CHECK(rota_rwlock_read(&cache_lock, ROTA_FOREVER, NULL));
  struct question cached = cache[question->limit % CACHE_SIZE];
  CHECK(rota_rwlock_unlock(&cache_lock));
  if (cached.limit != question->limit)
    return false;
  question->answer = cached.answer;
  return true;
}

static void add_to_cache(const struct question *question) {
  CHECK(rota_rwlock_write(&cache_lock, ROTA_FOREVER, NULL));
  cache[question->limit % CACHE_SIZE] = *question;
  CHECK(rota_rwlock_unlock(&cache_lock));
}

static bool is_prime(uint32_t number) {
  for (uint32_t divisor = 2; divisor <= number / divisor; divisor++)
    if (number % divisor == 0)
      return false;
  return true;
}

int count_primes(void *arg) {
  struct question *question = arg;
  question->answer = 0;
  for (uint32_t number = 2; number < question->limit; number++) {
    if (rota_is_canceled())
      return ROTA_ECANCELED;
    question->answer += is_prime(number);
  }
  add_to_cache(question);
  return 0;
}
