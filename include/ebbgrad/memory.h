/* Where memory comes from, and how much is in use. */
#ifndef EBBGRAD_MEMORY_H
#define EBBGRAD_MEMORY_H

#include "error.h"

#define EBB_ALIGNMENT 64

/* A source of memory. A context calls it only from the thread that is using the context. */
typedef struct ebb_allocator {
    const char *name;
    void *state;
    /* Returns a block aligned to EBB_ALIGNMENT, or NULL. `bytes` is never 0. */
    void *(*allocate)(void *state, size_t bytes);
    /* Gets the size that the block was asked for with. */
    void (*release)(void *state, void *block, size_t bytes);
    /* Optional: gives unused memory back to the system. */
    void (*trim)(void *state);
    /* Optional: runs last, when the context is freed. */
    void (*close)(void *state);
} ebb_allocator;

/* The name of the allocator in use: "jemalloc", "pages", "malloc" or the caller's own. */
EBB_API const char *ebb_allocator_name(const ebb_context *context);

/* Bytes are as requested, and cover tensors, grad nodes and our kernels' scratch. Wrapped buffers
 * and BLAS's own are not counted. */
typedef struct ebb_memory_stats {
    size_t live_bytes;
    size_t peak_bytes; /* the most live_bytes since the last ebb_reset_peak */
    size_t live_nodes;
    size_t live_handles;
    size_t rebuilt_bytes; /* all the data that was dropped and made again, so far */
    /* File-backed tensors (see files.h): their size, and the part of that which is live; what was
     * read from their files so far, and the part of that which had been read before. */
    size_t file_backed_bytes, resident_file_bytes;
    size_t read_bytes, reread_bytes;
} ebb_memory_stats;

/* The current counts. Cannot fail. */
EBB_API ebb_memory_stats ebb_get_memory_stats(const ebb_context *context);

/* Lowers peak_bytes to live_bytes. */
EBB_API void ebb_reset_peak(ebb_context *context);

/* Returns the memory that is retained for reuse to the system. Live tensors are untouched. */
EBB_API void ebb_trim(ebb_context *context);

/* Runs when an allocation of `bytes` has failed or would pass the budget, before anything else is
 * tried. It may call ebb_free, and nothing else on this context. */
typedef void ebb_pressure_callback(size_t bytes, void *user_data);

/* Sets the context's one pressure callback; NULL removes it. The caller owns `user_data`. */
EBB_API void ebb_set_pressure_callback(ebb_context *context, ebb_pressure_callback *callback,
                                       void *user_data);

/* Likewise, for a callback that runs only after eviction: when the allocation would else fail, or
 * with 0 bytes when a budget thrashes. It suits slow work, such as a full garbage collection. */
EBB_API void ebb_set_last_resort_callback(ebb_context *context, ebb_pressure_callback *callback,
                                          void *user_data);

/* What a grad node keeps. Every mode gives the same results, bit for bit, and the same errors. */
typedef enum ebb_memory_mode {
    EBB_MEMORY_KEEP,  /* all of its inputs and outputs: the baseline */
    EBB_MEMORY_FLAGS, /* only what its flags and the wanted gradients call for */
    EBB_MEMORY_LEAN,  /* that, as bits or as a recipe where those will do: the default */
} ebb_memory_mode;

/* "keep", "flags" or "lean"; NULL past the last mode. */
EBB_API const char *ebb_memory_mode_name(ebb_memory_mode mode);

/* Sets the mode for the nodes that are recorded from now on. Fails for an unknown mode. */
EBB_API ebb_status ebb_set_memory_mode(ebb_context *context, ebb_memory_mode mode);

/* The mode in use. */
EBB_API ebb_memory_mode ebb_get_memory_mode(const ebb_context *context);

/* Caps live_bytes, and returns the old cap; 0 means none. To stay within it, the runtime drops
 * results that were computed under a budget, and computes them again when they are needed. What
 * does not fit even so fails with EBB_ERROR_MEMORY. */
EBB_API size_t ebb_set_memory_budget(ebb_context *context, size_t bytes);
EBB_API size_t ebb_get_memory_budget(const ebb_context *context);

/* A size such as "4096", "512M" or "1.5GiB", in powers of 1024. 0 if the text is none. */
EBB_API size_t ebb_parse_bytes(const char *text);

/* A budget of what this process may really use, less a margin: the least room under its container's
 * limit, `ulimit -v` and the machine's available memory, and what is live now. */
EBB_API size_t ebb_auto_memory_budget(ebb_context *context);

/* The budget under which the whole process's resident size stays within `bytes`, if what is no
 * tensor stays as it is now. Fails, with 0, if the process has been larger, or would have no room.
 */
EBB_API size_t ebb_budget_for_process(ebb_context *context, size_t bytes);

/* ebb_auto_memory_budget for the text "auto", and else ebb_parse_bytes. */
EBB_API size_t ebb_parse_budget(ebb_context *context, const char *text);

/* Data of fewer bytes is never packed or dropped: 16 KiB at first. Under a budget, an eighth of it
 * counts. Returns the old threshold. */
EBB_API size_t ebb_set_memory_threshold(ebb_context *context, size_t bytes);

#endif
