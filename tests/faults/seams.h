/* Makes the system refuse the library's requests. The linker's --wrap makes the seams. */
#ifndef ROTA_TESTS_FAULTS_SEAMS_H
#define ROTA_TESTS_FAULTS_SEAMS_H

#include <stddef.h>
#include <stdint.h>

enum resource { MEMORY, STACKS, THREADS, LIBUV_OBJECTS, PLACEMENT };

/* Refuses request `number` for `resource`, counting from 0 now, and all others for it in the
 * `duration_ms` that follow. Call while Rota is not running. */
void seams_refuse(enum resource resource, size_t number, uint64_t duration_ms);

/* Prints the blocks and stacks that have been allocated and not freed, and returns how many there
 * are. */
size_t seams_list_leaks(void);

#endif
