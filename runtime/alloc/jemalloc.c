/* The allocator over a private jemalloc arena, with timed decay off.
 *
 * Debian's jemalloc cannot be loaded by dlopen, so a library that hosts load must not link it. Its
 * functions are looked up in the process, which has them if the program linked jemalloc. */
#include "runtime/alloc/allocators.h"

#if EBB_HAVE_JEMALLOC

#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reading the arena's statistics takes about as long as writing 1 MiB, so it is done rarely. */
#define BYTES_BETWEEN_CHECKS ((size_t)128 << 20)
#define LEAST_BETWEEN_CHECKS ((size_t)8 << 20) /* under a small budget */

struct arena {
    void *(*mallocx)(size_t, int);
    void (*sdallocx)(void *, size_t, int);
    int (*mallctl)(const char *, void *, size_t *, void *, size_t);
    const size_t *cap;
    unsigned index;
    int flags;
    size_t in_use, high_water, allocated_since_check, released_over_cap;
};

static bool find_function(void *function_pointer, const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    memcpy(function_pointer, &address, sizeof address);
    return address != NULL;
}

static bool command(const struct arena *arena, const char *name, void *value, size_t bytes)
{
    char path[64];
    snprintf(path, sizeof path, "arena.%u.%s", arena->index, name);
    return arena->mallctl(path, NULL, NULL, value, bytes) == 0;
}

static size_t unused_resident_bytes(const struct arena *arena)
{
    uint64_t epoch = 1;
    arena->mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    char path[64];
    snprintf(path, sizeof path, "stats.arenas.%u.pdirty", arena->index);
    size_t pages = 0, bytes = sizeof pages;
    arena->mallctl(path, &pages, &bytes, NULL, 0);
    return pages * (size_t)sysconf(_SC_PAGESIZE);
}

void ebbi_bound_jemalloc(void *state)
{
    struct arena *arena = state;
    arena->allocated_since_check = arena->released_over_cap = 0;
    if (arena->in_use + unused_resident_bytes(arena) >
        resident_limit(arena->high_water, *arena->cap))
        command(arena, "purge", NULL, 0);
}

static void *allocate(void *state, size_t bytes)
{
    struct arena *arena = state;
    void *block = arena->mallocx(bytes, arena->flags);
    if (!block)
        return NULL;
    arena->in_use += bytes;
    if (arena->in_use > arena->high_water)
        arena->high_water = arena->in_use;
    arena->allocated_since_check += bytes;
    if (arena->allocated_since_check >= BYTES_BETWEEN_CHECKS ||
        arena->allocated_since_check >= *arena->cap / 8 + LEAST_BETWEEN_CHECKS)
        ebbi_bound_jemalloc(arena);
    return block;
}

static void release(void *state, void *block, size_t bytes)
{
    struct arena *arena = state;
    arena->sdallocx(block, bytes, arena->flags);
    /* Above the cap, where little may be retained, releases count toward a check too. */
    if (arena->in_use > *arena->cap)
        arena->released_over_cap += bytes;
    arena->in_use -= bytes;
    if (arena->released_over_cap >= LEAST_BETWEEN_CHECKS)
        ebbi_bound_jemalloc(arena);
}

static void trim(void *state)
{
    struct arena *arena = state;
    command(arena, "purge", NULL, 0);
    arena->high_water = arena->in_use;
}

void ebbi_purge_jemalloc(void)
{
    struct arena all = {.index = MALLCTL_ARENAS_ALL};
    if (find_function(&all.mallctl, "mallctl"))
        command(&all, "purge", NULL, 0);
}

static void close_arena(void *state)
{
    command(state, "destroy", NULL, 0);
    free(state);
}

bool ebbi_open_jemalloc(ebb_allocator *allocator, const size_t *cap)
{
    struct arena *arena = calloc(1, sizeof *arena);
    size_t index_bytes = sizeof arena->index;
    if (!arena || !find_function(&arena->mallocx, "mallocx") ||
        !find_function(&arena->sdallocx, "sdallocx") ||
        !find_function(&arena->mallctl, "mallctl") ||
        arena->mallctl("arenas.create", &arena->index, &index_bytes, NULL, 0) != 0) {
        free(arena);
        return false;
    }
    arena->cap = cap;
    ssize_t never = -1;
    command(arena, "dirty_decay_ms", &never, sizeof never);
    /* A thread cache would mix our blocks with those of other arenas. */
    arena->flags = MALLOCX_ARENA(arena->index) | MALLOCX_TCACHE_NONE | MALLOCX_ALIGN(EBB_ALIGNMENT);
    *allocator = (ebb_allocator){"jemalloc", arena, allocate, release, trim, close_arena};
    return true;
}

#else

bool ebbi_open_jemalloc(ebb_allocator *allocator, const size_t *cap)
{
    return false;
}

void ebbi_bound_jemalloc(void *state)
{
}

void ebbi_purge_jemalloc(void)
{
}

#endif
