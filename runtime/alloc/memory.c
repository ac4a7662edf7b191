/* The counted allocator: exact live and peak bytes, the budget and the eviction that enforces it,
 * and size-class free lists in front of the underlying allocator. */
#include "runtime/alloc/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "runtime/alloc/allocators.h"
#include "runtime/context.h"
#include "runtime/deferral.h"
#include "runtime/limits.h"

#define MAX_POOLED_BYTES ((size_t)4 << 20)
/* The process's limit is read after every so many bytes: more often as the room shrinks. */
#define LEAST_CREDIT ((size_t)4 << 20)
#define MOST_CREDIT ((size_t)256 << 20)
#define DEFAULT_THRESHOLD ((size_t)16 << 10)

struct pooled_block {
    struct pooled_block *next;
};

/* In order of preference. Under a sanitizer only malloc will do: the sanitizer sees neither an
 * overrun nor a use after free in memory that we retain. */
static const struct {
    const char *name;
    bool (*open)(ebb_allocator *allocator, const size_t *cap);
    void (*bound_retention)(void *state); /* NULL if it retains nothing */
} built_in[] = {
    {"jemalloc", ebbi_open_jemalloc, ebbi_bound_jemalloc},
    {"pages", ebbi_open_pages, ebbi_bound_pages},
    {"malloc", ebbi_open_malloc},
};

static bool open_built_in(struct memory *memory, const char *name)
{
    for (size_t index = 0; index < sizeof built_in / sizeof *built_in; index++) {
        bool suits = name ? strcmp(name, built_in[index].name) == 0
                          : !(EBB_SANITIZED && built_in[index].bound_retention);
        if (suits && built_in[index].open(&memory->allocator, &memory->retention_cap)) {
            memory->bound_retention = built_in[index].bound_retention;
            memory->largest_pooled =
                built_in[index].bound_retention ? POOL_CLASSES * EBB_ALIGNMENT : 0;
            return true;
        }
    }
    return false;
}

bool ebbi_memory_open(struct memory *memory, const ebb_allocator *custom, const char *wanted)
{
    /* Linux grants more than it has, and kills the process that touches it. So we refuse what could
     * never fit. A custom allocator may have other memory behind it. */
    struct sysinfo machine;
    memory->budget = memory->ceiling = memory->retention_cap = SIZE_MAX;
    memory->unchecked_credit = custom ? SIZE_MAX : LEAST_CREDIT;
    memory->threshold = DEFAULT_THRESHOLD;
    memory->machine_bytes = PTRDIFF_MAX;
    if (!custom && sysinfo(&machine) == 0)
        memory->machine_bytes = (machine.totalram + machine.totalswap) * machine.mem_unit;

    if (custom) {
        memory->allocator = *custom;
        memory->is_custom = true;
        return custom->allocate && custom->release;
    }
    return (wanted && open_built_in(memory, wanted)) || open_built_in(memory, NULL);
}

static size_t class_of(size_t bytes)
{
    return (bytes - 1) / EBB_ALIGNMENT;
}

static size_t class_bytes(size_t class)
{
    return (class + 1) * EBB_ALIGNMENT;
}

static void empty_pools(struct memory *memory)
{
    for (size_t class = 0; class < POOL_CLASSES; class ++) {
        while (memory->pools[class]) {
            struct pooled_block *block = memory->pools[class];
            memory->pools[class] = block->next;
            memory->allocator.release(memory->allocator.state, block, class_bytes(class));
        }
    }
    memory->pooled_bytes = 0;
}

void ebbi_memory_close(struct memory *memory)
{
    empty_pools(memory);
    if (memory->allocator.close)
        memory->allocator.close(memory->allocator.state);
}

static void *take_pooled(struct memory *memory, size_t bytes)
{
    size_t class = class_of(bytes);
    struct pooled_block *block = bytes <= memory->largest_pooled ? memory->pools[class] : NULL;
    if (block) {
        memory->pools[class] = block->next;
        memory->pooled_bytes -= class_bytes(class);
        __builtin_prefetch(block->next, 1);
    }
    return block;
}

void ebbi_apply_budget(struct memory *memory)
{
    size_t below_ceiling = memory->ceiling == SIZE_MAX ? SIZE_MAX : memory->ceiling / 4 * 3;
    size_t cap = memory->budget < below_ceiling ? memory->budget : below_ceiling;
    bool tightens = cap < memory->retention_cap;
    memory->retention_cap = cap;
    if (tightens && memory->bound_retention)
        memory->bound_retention(memory->allocator.state);
}

/* For what we do not count: the allocator's slack, page tables, and the host's own growth. */
static int64_t margin_below(int64_t limit)
{
    return minimum(limit / 8, (16 << 20) + limit / 64);
}

/* Whether the process's limit has room for `bytes` more. Past a cgroup's limit the kernel grants
 * memory and kills the process that touches it, so the answer cannot be left to the allocator.
 * Live bytes count in full, even those that have not been touched yet. */
SLOW_PATH bool limit_allows(struct memory *memory, size_t bytes)
{
    struct memory_limit limit = ebbi_hard_memory_limit();
    int64_t live = (int64_t)memory->live_bytes;
    int64_t room = limit.bytes - margin_below(limit.bytes) - maximum(limit.used, live);
    memory->ceiling = limit.bytes == NO_LIMIT ? SIZE_MAX : (size_t)maximum(live + room, 0);
    ebbi_apply_budget(memory);
    bool allows = room >= (int64_t)bytes;
    int64_t share = (room - (int64_t)bytes) / 4;
    memory->unchecked_credit =
        allows ? (size_t)minimum(maximum(share, LEAST_CREDIT), MOST_CREDIT) : 0;
    return allows;
}

static void *try_allocate(struct memory *memory, size_t bytes)
{
    void *block = take_pooled(memory, bytes);
    if (block)
        return block;
    if (bytes <= memory->largest_pooled)
        bytes = class_bytes(class_of(bytes));
    if (bytes > memory->machine_bytes || memory->live_bytes > memory->machine_bytes - bytes)
        return NULL;
    if (bytes <= memory->unchecked_credit)
        memory->unchecked_credit -= bytes;
    else if (!limit_allows(memory, bytes))
        return NULL;
    return memory->allocator.allocate(memory->allocator.state, bytes);
}

static void *allocate_under_pressure(ebb_context *context, size_t bytes)
{
    struct memory *memory = &context->memory;
    void *block = NULL;
    if (memory->on_pressure)
        memory->on_pressure(bytes, memory->pressure_data);
    if (memory->on_last_resort)
        memory->on_last_resort(bytes, memory->last_resort_data);
    if (memory->on_pressure || memory->on_last_resort || memory->allocator.trim) {
        ebb_trim(context);
        block = try_allocate(memory, bytes);
    }
    while (!block && context->remat_hooks->drop_file_backed(context)) {
        ebb_trim(context);
        block = try_allocate(memory, bytes);
    }
    if (block)
        return block;
    struct memory_limit limit = ebbi_hard_memory_limit();
    if (limit.bytes == NO_LIMIT || memory->is_custom)
        ebb_fail(context, EBB_ERROR_MEMORY, context->state->operation, NULL,
                 "out of memory: %zu bytes were needed, with %zu live", bytes, memory->live_bytes);
    else
        ebb_fail(context, EBB_ERROR_MEMORY, context->state->operation, NULL,
                 "out of memory: %zu bytes were needed, with %zu live, and the process would pass "
                 "%s, which is %" PRId64 " bytes. Under a memory budget, such as \"auto\", "
                 "activations are dropped and rebuilt to fit",
                 bytes, memory->live_bytes, limit.name, limit.bytes);
    return NULL;
}

static bool fits(const struct memory *memory, size_t bytes)
{
    return memory->live_bytes + bytes <= memory->budget;
}

bool ebbi_has_room(const struct memory *memory, size_t bytes, size_t reclaimable)
{
    if (has_budget(memory) || bytes < LEAST_CREDIT)
        return memory->live_bytes - reclaimable + bytes <= memory->budget;
    struct memory_limit limit = ebbi_comfortable_memory_limit();
    return limit.used - (int64_t)reclaimable + (int64_t)bytes <= limit.bytes - limit.bytes / 4;
}

static bool make_room(ebb_context *context, size_t bytes)
{
    const struct memory *memory = &context->memory;
    while (!fits(memory, bytes))
        if (bytes > memory->budget ||
            !context->remat_hooks->evict(context, memory->live_bytes + bytes - memory->budget))
            return false;
    return true;
}

static void *counted(struct memory *memory, void *block, size_t bytes)
{
    if (block)
        memory->live_bytes += bytes;
    if (memory->live_bytes > memory->peak_bytes)
        memory->peak_bytes = memory->live_bytes;
    if (memory->live_bytes > memory->recent_peak)
        memory->recent_peak = memory->live_bytes;
    return block;
}

/* A census visits every value and node, so the next is due only a hundredth higher. */
static void watch_peak(ebb_context *context, size_t arriving)
{
    const struct peak_watch *watch = &context->memory.peak_watch;
    if (watch->take_census &&
        context->memory.live_bytes + arriving > watch->live_bytes + watch->live_bytes / 100)
        watch->take_census(context, arriving);
}

/* Blocks that deferred kernels retain are counted as free, and must be so before memory is short.
 */
static void free_retained(ebb_context *context, size_t arriving)
{
    if (context->deferral.retains_blocks && arriving > (size_t)POOL_CLASSES * EBB_ALIGNMENT)
        run_deferred(context);
}

SLOW_PATH void *allocate_afresh(ebb_context *context, size_t bytes)
{
    struct memory *memory = &context->memory;
    free_retained(context, bytes);
    if (!fits(memory, bytes)) {
        if (memory->on_pressure)
            memory->on_pressure(bytes, memory->pressure_data);
        if (!make_room(context, bytes) && memory->on_last_resort)
            memory->on_last_resort(bytes, memory->last_resort_data);
        if (!make_room(context, bytes)) {
            context->remat_hooks->refuse(context, bytes);
            return NULL;
        }
    }
    void *block = try_allocate(memory, bytes);
    block = block ? block : allocate_under_pressure(context, bytes);
    if (block)
        watch_peak(context, bytes);
    return counted(memory, block, bytes);
}

void *ebbi_allocate(ebb_context *context, size_t bytes)
{
    struct memory *memory = &context->memory;
    void *block = fits(memory, bytes) ? take_pooled(memory, bytes) : NULL;
    return block ? counted(memory, block, bytes) : allocate_afresh(context, bytes);
}

void *ebbi_allocate_optional(ebb_context *context, size_t bytes)
{
    struct memory *memory = &context->memory;
    free_retained(context, bytes);
    return make_room(context, bytes) ? counted(memory, try_allocate(memory, bytes), bytes) : NULL;
}

void *ebbi_allocate_ahead_of_release(ebb_context *context, size_t bytes)
{
    void *block = try_allocate(&context->memory, bytes);
    context->memory.live_bytes += block ? bytes : 0;
    return block;
}

void ebbi_release(ebb_context *context, void *block, size_t bytes)
{
    if (!block)
        return;
    struct memory *memory = &context->memory;
    memory->live_bytes -= bytes;
    if (bytes >= LEAST_DEFERRED_ELEMENTS && context->deferral.pending &&
        context->deferral.pending->retains(context, block, bytes))
        return;
    if (bytes <= memory->largest_pooled) {
        size_t class = class_of(bytes);
        bytes = class_bytes(class);
        if (memory->pooled_bytes < MAX_POOLED_BYTES) {
            struct pooled_block *pooled = block;
            pooled->next = memory->pools[class];
            memory->pools[class] = pooled;
            memory->pooled_bytes += bytes;
            return;
        }
    }
    memory->allocator.release(memory->allocator.state, block, bytes);
}

const char *ebb_allocator_name(const ebb_context *context)
{
    return context && context->memory.allocator.name ? context->memory.allocator.name : "";
}

ebb_memory_stats ebb_get_memory_stats(const ebb_context *context)
{
    if (!context)
        return (ebb_memory_stats){0};
    return (ebb_memory_stats){
        .live_bytes = context->memory.live_bytes,
        .peak_bytes = context->memory.peak_bytes,
        .live_nodes = context->live_nodes,
        .live_handles = context->handles.live_count,
        .rebuilt_bytes = context->memory.rebuilt_bytes,
        .file_backed_bytes = context->memory.file_backed_bytes,
        .resident_file_bytes = context->memory.resident_file_bytes,
        .read_bytes = context->memory.read_bytes,
        .reread_bytes = context->memory.reread_bytes,
    };
}

void ebb_reset_peak(ebb_context *context)
{
    if (!context)
        return;
    context->memory.peak_bytes = context->memory.live_bytes;
    context->memory.peak_watch.live_bytes = 0;
    watch_peak(context, 0);
}

void ebb_trim(ebb_context *context)
{
    if (!context)
        return;
    empty_pools(&context->memory);
    if (context->memory.allocator.trim)
        context->memory.allocator.trim(context->memory.allocator.state);
}

void ebb_set_pressure_callback(ebb_context *context, ebb_pressure_callback *callback,
                               void *user_data)
{
    if (!context)
        return;
    context->memory.on_pressure = callback;
    context->memory.pressure_data = user_data;
}

void ebb_set_last_resort_callback(ebb_context *context, ebb_pressure_callback *callback,
                                  void *user_data)
{
    if (!context)
        return;
    context->memory.on_last_resort = callback;
    context->memory.last_resort_data = user_data;
}

size_t ebb_auto_memory_budget(ebb_context *context)
{
    if (!context)
        return 0;
    ebb_trim(context); /* so that what the allocator retains does not count as used */
    struct memory_limit limit = ebbi_comfortable_memory_limit();
    if (limit.bytes == NO_LIMIT)
        limit.bytes = (int64_t)context->memory.machine_bytes;
    int64_t live = (int64_t)context->memory.live_bytes;
    int64_t usable = limit.bytes - margin_below(limit.bytes) - maximum(limit.used - live, 0);
    /* The allocator may hold a sixteenth more than a budget. */
    return (size_t)maximum(usable - usable / 8, 1);
}

size_t ebb_budget_for_process(ebb_context *context, size_t bytes)
{
    /* For the pooled blocks, the allocator's 8 MiB, code that has yet to run, and each thread's
     * stack and share of BLAS. */
    enum { MARGIN = 20 << 20, MARGIN_PER_THREAD = 1 << 20 };
    if (!context)
        return 0;
    ebb_trim(context);
    ebbi_purge_jemalloc();
    int64_t others = maximum(ebbi_resident_bytes() - (int64_t)context->memory.live_bytes, 0) +
                     MARGIN + (int64_t)context->threads.thread_count * MARGIN_PER_THREAD;
    int64_t least = maximum(others + MARGIN_PER_THREAD, ebbi_peak_resident_bytes());
    if (bytes < (size_t)least)
        return !ebb_fail(context, EBB_ERROR_MEMORY, "budget_for_process", "bytes",
                         "%zu MiB are too few: without any tensor the process needs %" PRId64,
                         bytes >> 20, divide_up(least, 1 << 20));
    /* An allocator retains a sixteenth more, and jemalloc's is checked after another eighth. */
    size_t room = bytes - (size_t)others;
    return strcmp(ebb_allocator_name(context), "jemalloc") == 0 ? room / 3 * 2 : room / 17 * 16;
}
