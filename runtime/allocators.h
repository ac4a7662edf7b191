/* The built-in allocators. Each opener fills the table, or returns false if it is not available. */
#ifndef RUNTIME_ALLOCATORS_H
#define RUNTIME_ALLOCATORS_H

#include "ebbgrad/memory.h"

/* An arena of our own, if the program has linked jemalloc. */
bool ebbi_open_jemalloc(ebb_allocator *allocator);

/* Mapped pages that are kept for reuse, for processes without jemalloc. */
bool ebbi_open_pages(ebb_allocator *allocator);

/* One malloc per block, which sanitizers and valgrind can watch. */
bool ebbi_open_malloc(ebb_allocator *allocator);

/* An aligned block from malloc, or NULL. */
void *ebbi_aligned_malloc(size_t bytes);

/* Freed pages stay resident, since faulting them in afresh costs more than most ops do. This bounds
 * what an allocator holds, in use or not, by the most that was ever in use at once. */
static inline size_t resident_limit(size_t high_water)
{
    return high_water + high_water / 2 + ((size_t)8 << 20);
}

#endif
