/* The built-in allocators. Each opener fills the table, or returns false if it is not available.
 * `cap` is the context's retention cap, which outlasts the allocator, and is SIZE_MAX while there
 * is none. */
#ifndef RUNTIME_ALLOC_ALLOCATORS_H
#define RUNTIME_ALLOC_ALLOCATORS_H

#include "ebbgrad/memory.h"

/* An arena of our own, if the program has linked jemalloc. */
bool ebbi_open_jemalloc(ebb_allocator *allocator, const size_t *cap);

/* Mapped pages that are kept for reuse, for processes without jemalloc. */
bool ebbi_open_pages(ebb_allocator *allocator, const size_t *cap);

/* One malloc per block, which sanitizers and valgrind can watch. */
bool ebbi_open_malloc(ebb_allocator *allocator, const size_t *cap);

/* These give back what is retained beyond resident_limit. */
void ebbi_bound_jemalloc(void *state);
void ebbi_bound_pages(void *state);

/* Makes malloc itself give its unused pages back, if it is jemalloc. */
void ebbi_purge_jemalloc(void);

/* An aligned block from malloc, or NULL. */
void *ebbi_aligned_malloc(size_t bytes);

/* Freed pages stay resident, since faulting them in afresh costs more than most ops do. This bounds
 * what an allocator holds, in use or not, by the most that was ever in use at once, and by the
 * cap, which follows the budget and the process's limit. */
static inline size_t resident_limit(size_t high_water, size_t cap)
{
    size_t limit = high_water + high_water / 2;
    if (cap < limit && cap + cap / 16 < limit)
        limit = cap + cap / 16;
    return limit + ((size_t)8 << 20);
}

#endif
