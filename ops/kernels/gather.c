#include "ops/kernels/gather.h"

#include <string.h>

#include "ops/kernels/elementwise.h"

int64_t ebbi_index_at(const ebb_array *index, int64_t place)
{
    return index->dtype == EBB_INT64 ? ((const int64_t *)index->data)[place]
                                     : ((const int32_t *)index->data)[place];
}

static char *picked_at(const struct gather *gather, int64_t outer, int64_t place, int64_t inner)
{
    int64_t offset = (outer * gather->count + place) * gather->inner + inner;
    return (char *)gather->picked + (size_t)offset * ebb_dtype_size(gather->dtype);
}

static char *whole_at(const struct gather *gather, int64_t outer, int64_t place, int64_t inner)
{
    int64_t entry = outer * gather->size + ebbi_index_at(gather->index, place);
    return (char *)gather->whole +
           (size_t)(entry * gather->inner + inner) * ebb_dtype_size(gather->dtype);
}

static void gather_entries(void *job, int64_t begin, int64_t end, int part)
{
    const struct gather *gather = job;
    for (int64_t entry = begin; entry < end; entry++) {
        int64_t outer = entry / gather->count, place = entry % gather->count;
        memcpy(picked_at(gather, outer, place, 0), whole_at(gather, outer, place, 0),
               (size_t)gather->inner * ebb_dtype_size(gather->dtype));
    }
}

void ebbi_gather(struct machine machine, const struct gather *gather)
{
    if (gather->inner > 0)
        ebbi_parallel_for(machine.pool, gather->outer * gather->count,
                          divide_up(CHEAP_GRAIN, gather->inner), gather_entries, (void *)gather);
}

struct scatter_job {
    const struct gather *gather;
    map_kernel *add;
};

/* Threads share out the columns and not the index, in which an entry can repeat. */
static void scatter_columns(void *job, int64_t begin, int64_t end, int part)
{
    const struct scatter_job *scatter = job;
    const struct gather *gather = scatter->gather;
    while (begin < end) {
        int64_t outer = begin / gather->inner, inner = begin % gather->inner;
        int64_t width = minimum(end - begin, gather->inner - inner);
        for (int64_t place = 0; place < gather->count; place++) {
            char *total = whole_at(gather, outer, place, inner);
            scatter->add(&(struct chunk){
                .operands = {total, total, picked_at(gather, outer, place, inner)},
                .count = width,
            });
        }
        begin += width;
    }
}

void ebbi_scatter_add(struct machine machine, const struct gather *gather)
{
    /* Narrower shares than a cache line would make the threads fight over it. */
    int64_t grain = maximum(divide_up(CHEAP_GRAIN, maximum(gather->count, 1)), EBB_ALIGNMENT);
    struct scatter_job job = {gather, ebbi_elementwise_kernels(machine, gather->dtype)->add};
    ebbi_parallel_for(machine.pool, gather->outer * gather->inner, grain, scatter_columns, &job);
}
