/* Faulting a large block in page by page costs more than filling it does. */
#ifndef ROTA_GROUPS_HUGE_PAGES_H
#define ROTA_GROUPS_HUGE_PAGES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

/* It is only advice. */
static inline void prefer_huge_pages(void *memory, size_t size) {
  size_t unaligned = -(uintptr_t)memory % HUGE_PAGE;
  if (size >= unaligned + HUGE_PAGE)
    (void)madvise((char *)memory + unaligned, (size - unaligned) / HUGE_PAGE * HUGE_PAGE,
                  MADV_HUGEPAGE);
}

#endif
