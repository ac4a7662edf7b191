/* The allocator that calls malloc for each block and caches nothing. */
#include <stdlib.h>

#include "runtime/alloc/allocators.h"

void *ebbi_aligned_malloc(size_t bytes)
{
    /* Not aligned_alloc, whose rounded size would hide a small overrun from a sanitizer. */
    void *block = NULL;
    return posix_memalign(&block, EBB_ALIGNMENT, bytes) == 0 ? block : NULL;
}

static void *allocate(void *state, size_t bytes)
{
    return ebbi_aligned_malloc(bytes);
}

static void release(void *state, void *block, size_t bytes)
{
    free(block);
}

bool ebbi_open_malloc(ebb_allocator *allocator, const size_t *cap)
{
    *allocator = (ebb_allocator){.name = "malloc", .allocate = allocate, .release = release};
    return true;
}
