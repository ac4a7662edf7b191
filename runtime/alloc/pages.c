/* A best-fit caching allocator over mmap.
 *
 * Large blocks are runs of mapped pages. Freed runs stay mapped, coalesce with their neighbours,
 * and are split again by best fit. Any part of a mapping can be unmapped, so a run need not
 * remember the mapping that it came from. When no run is long enough, the pages of the shorter ones
 * are remapped into one, so fragmentation hardly adds to the resident size. Small blocks go to
 * malloc. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "runtime/alloc/allocators.h"

#define SMALLEST_RUN ((size_t)64 << 10)
/* Mappings start and end at multiples of this, so a granule never spans two. Older kernels'
 * mremap refuses a range that does. */
#define GRANULE ((size_t)1 << 20)
#define MOST_FREED_SMALL ((size_t)2 << 20)
enum { MAX_RUNS = 1024 };

struct run {
    char *start;
    size_t bytes;
};

struct pages {
    size_t page_bytes, in_use, unused, high_water;
    size_t small,
        small_peak; /* of the blocks from malloc; the second since it last gave pages back */
    const size_t *cap;
    bool moves_singly; /* the kernel has refused to remap several granules at once */
    int run_count;
    struct run runs[MAX_RUNS]; /* the unused ones, by address */
};

static size_t whole_pages(const struct pages *pages, size_t bytes)
{
    return (bytes + pages->page_bytes - 1) & ~(pages->page_bytes - 1);
}

static void remove_run(struct pages *pages, int index)
{
    pages->run_count--;
    memmove(&pages->runs[index], &pages->runs[index + 1],
            (size_t)(pages->run_count - index) * sizeof(struct run));
}

/* The smallest unused run of at least `bytes`, or -1. */
static int best_fit(const struct pages *pages, size_t bytes)
{
    int best = -1;
    for (int index = 0; index < pages->run_count; index++)
        if (pages->runs[index].bytes >= bytes &&
            (best < 0 || pages->runs[index].bytes < pages->runs[best].bytes))
            best = index;
    return best;
}

static void unmap_smallest(struct pages *pages)
{
    int index = best_fit(pages, 0);
    munmap(pages->runs[index].start, pages->runs[index].bytes);
    pages->unused -= pages->runs[index].bytes;
    remove_run(pages, index);
}

static void *cut_run(struct pages *pages, int index, size_t bytes)
{
    struct run *run = &pages->runs[index];
    char *block = run->start;
    run->start += bytes;
    run->bytes -= bytes;
    pages->unused -= bytes;
    if (run->bytes == 0)
        remove_run(pages, index);
    return block;
}

static void merge_with_next(struct pages *pages, int index)
{
    if (index < 0 || index + 1 >= pages->run_count)
        return;
    struct run *run = &pages->runs[index];
    if (run->start + run->bytes == run[1].start) {
        run->bytes += run[1].bytes;
        remove_run(pages, index + 1);
    }
}

static void add_run(struct pages *pages, char *block, size_t bytes)
{
    if (pages->run_count == MAX_RUNS)
        unmap_smallest(pages);
    int index = pages->run_count++;
    for (; index > 0 && (uintptr_t)pages->runs[index - 1].start > (uintptr_t)block; index--)
        pages->runs[index] = pages->runs[index - 1];
    pages->runs[index] = (struct run){block, bytes};
    pages->unused += bytes;
    merge_with_next(pages, index);
    merge_with_next(pages, index - 1);
}

static void trim_malloc(struct pages *pages)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    ebbi_purge_jemalloc();
    pages->small_peak = pages->small;
}

/* The most that the runs may come to, with `needed` bytes of them in use. Small blocks count
 * against a cap too: with a quarter more for malloc's size classes, and even once they are freed.
 */
static size_t limit_on_runs(const struct pages *pages, size_t needed)
{
    size_t own =
        resident_limit(needed > pages->high_water ? needed : pages->high_water, *pages->cap);
    size_t whole =
        resident_limit(*pages->cap < SIZE_MAX / 2 ? *pages->cap : SIZE_MAX / 2, *pages->cap);
    size_t small = pages->small_peak + pages->small_peak / 4;
    return own + small < whole ? own : whole > small ? whole - small : 0;
}

/* Unmaps unused runs until they and `needed` bytes in use fit under the limit. */
static void shrink_for(struct pages *pages, size_t needed)
{
    if (needed > limit_on_runs(pages, needed) &&
        pages->small_peak - pages->small > MOST_FREED_SMALL)
        trim_malloc(pages);
    size_t limit = limit_on_runs(pages, needed);
    while (pages->unused > 0 && needed + pages->unused > limit)
        unmap_smallest(pages);
}

void ebbi_bound_pages(void *state)
{
    shrink_for(state, ((struct pages *)state)->in_use);
}

/* New pages at the start of a granule, or NULL. The highest such place is taken, since the kernel
 * maps downwards, and the result then adjoins the mapping before it. */
static char *map_granules(size_t bytes)
{
    char *start =
        mmap(NULL, bytes + GRANULE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t head = GRANULE - (uintptr_t)start % GRANULE;
    munmap(start, head);
    if (head < GRANULE)
        munmap(start + head + bytes, GRANULE - head);
    return start + head;
}

/* Takes `bytes` out of an unused run, from `offset` on. */
static void cut_within(struct pages *pages, int index, size_t offset, size_t bytes)
{
    const struct run run = pages->runs[index];
    pages->unused -= run.bytes;
    remove_run(pages, index);
    if (offset > 0)
        add_run(pages, run.start, offset);
    if (offset + bytes < run.bytes)
        add_run(pages, run.start + offset + bytes, run.bytes - offset - bytes);
}

/* Fills a new mapping with whole granules of the unused runs, as far as they go. Only page tables
 * change, so nothing is copied or faulted in. If the kernel refuses, the mapping is given up, and
 * this returns false. */
static bool move_unused(struct pages *pages, char *block, size_t bytes)
{
    size_t filled = 0;
    for (int index = 0; index < pages->run_count && filled < bytes;) {
        const struct run run = pages->runs[index];
        size_t offset = -(uintptr_t)run.start % GRANULE;
        if (offset + GRANULE > run.bytes) {
            index++;
            continue;
        }
        size_t length = pages->moves_singly ? GRANULE : (run.bytes - offset) / GRANULE * GRANULE;
        length = length < bytes - filled ? length : bytes - filled;
        bool moved = mremap(run.start + offset, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
                            block + filled) != MAP_FAILED;
        /* EFAULT comes before any page moves. After another error, some may have. */
        if (moved || (errno != EFAULT && length > GRANULE))
            cut_within(pages, index, offset, length);
        if (!moved) {
            /* The kernel may have unmapped the destination, and another thread mapped it since. */
            munmap(block, filled);
            munmap(block + filled + length, bytes - filled - length);
            pages->moves_singly = true;
            return false;
        }
        filled += length;
    }
    return true;
}

static void *map_run(struct pages *pages, size_t bytes)
{
    size_t mapped = (bytes + GRANULE - 1) / GRANULE * GRANULE;
    char *block = map_granules(mapped);
    for (int attempt = 0; block && attempt < 2 && !move_unused(pages, block, mapped); attempt++)
        block = map_granules(mapped);
    if (block && mapped > bytes)
        add_run(pages, block + bytes, mapped - bytes);
    shrink_for(pages, pages->in_use + bytes);
    return block;
}

static void *allocate_small(struct pages *pages, size_t bytes)
{
    void *block = ebbi_aligned_malloc(bytes);
    pages->small += block ? bytes : 0;
    if (pages->small > pages->small_peak) {
        pages->small_peak = pages->small;
        ebbi_bound_pages(pages);
    }
    return block;
}

static void *allocate(void *state, size_t bytes)
{
    struct pages *pages = state;
    if (bytes < SMALLEST_RUN)
        return allocate_small(pages, bytes);
    bytes = whole_pages(pages, bytes);
    int index = best_fit(pages, bytes);
    void *block = index >= 0 ? cut_run(pages, index, bytes) : map_run(pages, bytes);
    if (block)
        pages->in_use += bytes;
    if (pages->in_use > pages->high_water)
        pages->high_water = pages->in_use;
    return block;
}

static void release(void *state, void *block, size_t bytes)
{
    struct pages *pages = state;
    if (bytes < SMALLEST_RUN) {
        pages->small -= bytes;
        free(block);
        return;
    }
    bytes = whole_pages(pages, bytes);
    pages->in_use -= bytes;
    add_run(pages, block, bytes);
    if (pages->in_use + bytes > *pages->cap) /* the block is from before the cap was set */
        ebbi_bound_pages(pages);
}

static void unmap_unused(struct pages *pages)
{
    while (pages->run_count > 0)
        unmap_smallest(pages);
    pages->high_water = pages->in_use;
}

static void trim(void *state)
{
    unmap_unused(state);
    trim_malloc(state);
}

static void close_pages(void *state)
{
    unmap_unused(state);
    free(state);
}

bool ebbi_open_pages(ebb_allocator *allocator, const size_t *cap)
{
    struct pages *pages = calloc(1, sizeof *pages);
    if (!pages)
        return false;
    pages->cap = cap;
    pages->page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    *allocator = (ebb_allocator){"pages", pages, allocate, release, trim, close_pages};
    return true;
}
