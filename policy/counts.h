/* Arithmetic on counts of slots and threads. */
#ifndef ROTA_POLICY_COUNTS_H
#define ROTA_POLICY_COUNTS_H

static inline unsigned least(unsigned a, unsigned b) {
  return a < b ? a : b;
}

static inline unsigned most(unsigned a, unsigned b) {
  return a > b ? a : b;
}

/* The difference, or 0. */
static inline unsigned minus(unsigned a, unsigned b) {
  return a > b ? a - b : 0;
}

#endif
