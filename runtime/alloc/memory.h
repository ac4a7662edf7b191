/* Memory accounting: the counted allocator, from which everything that a step allocates comes. */
#ifndef RUNTIME_ALLOC_MEMORY_H
#define RUNTIME_ALLOC_MEMORY_H

#include "ebbgrad/memory.h"

/* Freed blocks of up to POOL_CLASSES * EBB_ALIGNMENT bytes wait on a free list per size class. */
enum { POOL_CLASSES = 32 };

enum { MOST_HOLDERS = 8 };

/* Who held the live bytes near the peak. The layer that knows the holders takes the census. */
struct peak_watch {
    /* NULL while the watch is off. `arriving` bytes are about to become live. It is called only
     * where an allocation may also be refused, since that error takes a census too. */
    void (*take_census)(ebb_context *context, size_t arriving);
    size_t live_bytes; /* at the last census, or 0 if there was none */
    size_t holders[MOST_HOLDERS];
};

struct memory {
    ebb_allocator allocator;
    bool is_custom; /* the caller's allocator, to which the process's limits may not apply */
    size_t live_bytes, peak_bytes;
    size_t recent_peak; /* as peak_bytes, for a trace to reset */
    /* As in ebb_memory_stats. */
    size_t rebuilt_bytes, file_backed_bytes, resident_file_bytes, read_bytes, reread_bytes;
    size_t budget;    /* SIZE_MAX if there is none */
    size_t threshold; /* see ebb_set_memory_threshold */
    size_t machine_bytes;
    /* What the process's limit left for live bytes when it was last read, or SIZE_MAX; and how much
     * may be allocated before it is read again. */
    size_t ceiling, unchecked_credit;
    size_t retention_cap; /* for the allocator, which keeps little unused memory above this */
    void (*bound_retention)(void *state); /* of a built-in allocator that retains */
    size_t largest_pooled;                /* 0 where the allocator must see every block */
    size_t pooled_bytes;
    struct pooled_block *pools[POOL_CLASSES];
    ebb_pressure_callback *on_pressure, *on_last_resort;
    void *last_resort_data;
    void *pressure_data;
    struct peak_watch peak_watch;
};

/* Uses `custom`, else the built-in allocator called `wanted`, else the best built-in one. */
bool ebbi_memory_open(struct memory *memory, const ebb_allocator *custom, const char *wanted);
void ebbi_memory_close(struct memory *memory);

/* `bytes` is not 0. On failure raises the error and returns NULL. It may run the pressure callback
 * and evict, so the caller must hold every tensor that it still needs, and pin the data that it
 * uses. */
void *ebbi_allocate(ebb_context *context, size_t bytes);

/* Allocates memory that the caller can do without. It may evict, but runs no callback and raises no
 * error. */
void *ebbi_allocate_optional(ebb_context *context, size_t bytes);

/* Allocates the bookkeeping that lets the caller release a larger block at once. So it evicts
 * nothing, raises no error and does not move the peak. */
void *ebbi_allocate_ahead_of_release(ebb_context *context, size_t bytes);

/* Whether `bytes` more would fit if `reclaimable` live ones went: under the budget, or with none,
 * well within what the process can use. */
bool ebbi_has_room(const struct memory *memory, size_t bytes, size_t reclaimable);

/* After a change of the budget: makes the allocator give back what it may no longer retain. */
void ebbi_apply_budget(struct memory *memory);

static inline bool has_budget(const struct memory *memory)
{
    return memory->budget != SIZE_MAX;
}

/* Accepts NULL. */
void ebbi_release(ebb_context *context, void *block, size_t bytes);

#endif
