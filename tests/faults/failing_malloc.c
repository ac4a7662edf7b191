#include "failing_malloc.h"

#include <errno.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
enum { COUNTS = 0 };
#else
#define REAL(name) __libc_##name
enum { COUNTS = 1 };
#endif

void *REAL(malloc)(size_t bytes);
void *REAL(calloc)(size_t count, size_t bytes);
void *REAL(realloc)(void *block, size_t bytes);
void *REAL(memalign)(size_t alignment, size_t bytes);
void REAL(free)(void *block);

/* The loader calls these before a sanitizer is ready. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

static long successes_left = -1, blocks;
static bool keeps_failing, has_failed;

void fail_malloc_after(long count, bool for_good)
{
    successes_left = count;
    keeps_failing = for_good;
    has_failed = false;
}

bool restore_malloc(void)
{
    successes_left = -1;
    return has_failed;
}

long live_blocks(void)
{
    return blocks * COUNTS;
}

UNCHECKED static bool fails(void)
{
    if (successes_left != 0) {
        successes_left -= successes_left > 0;
        return false;
    }
    successes_left = keeps_failing ? 0 : -1;
    errno = ENOMEM;
    return has_failed = true;
}

UNCHECKED static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

UNCHECKED void *malloc(size_t bytes)
{
    return fails() ? NULL : counted(REAL(malloc)(bytes));
}

UNCHECKED void *calloc(size_t count, size_t bytes)
{
    return fails() ? NULL : counted(REAL(calloc)(count, bytes));
}

UNCHECKED void *realloc(void *block, size_t bytes)
{
    if (fails())
        return NULL;
    blocks -= block != NULL;
    return counted(REAL(realloc)(block, bytes));
}

UNCHECKED void *reallocarray(void *block, size_t count, size_t bytes)
{
    return __builtin_mul_overflow(count, bytes, &bytes) ? NULL : realloc(block, bytes);
}

UNCHECKED void *aligned_alloc(size_t alignment, size_t bytes)
{
    return fails() ? NULL : counted(REAL(memalign)(alignment, bytes));
}

UNCHECKED int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    return (*block = aligned_alloc(alignment, bytes)) ? 0 : ENOMEM;
}

UNCHECKED void free(void *block)
{
    blocks -= block != NULL;
    REAL(free)(block);
}
