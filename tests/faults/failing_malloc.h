/* Takes the place of malloc for the whole process, so that failures reach the library's own small
 * structs, and the C library, Jansson and zlib, as well as tensors. For one thread. */
#ifndef TESTS_FAULTS_FAILING_MALLOC_H
#define TESTS_FAULTS_FAILING_MALLOC_H

#include <stdbool.h>

/* Lets `count` allocations succeed, and then fails one, or all. */
void fail_malloc_after(long count, bool for_good);

/* Ends that, and returns whether any failed. */
bool restore_malloc(void);

/* Allocated and not freed. Always 0 under AddressSanitizer, which looks for leaks itself. */
long live_blocks(void);

#endif
