/* Gather, scatter and scatter-add. Threads never share a destination, so sums have a fixed
 * order. */
#include "ops/kernels/loops/indexed.h"

#include <stdlib.h>
#include <string.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/loops/elementwise.h"

enum { GATHERED, WHOLE, INDICES };

struct plan {
    const struct indexed *indexed;
    enum movement movement;
    map_kernel *add;
    struct walk apart; /* what threads can share out, since no two of its positions meet */
    struct walk along; /* the rest */
};

/* Some elements along the innermost dimension of a walk. */
struct run {
    char *gathered, *whole;
    const int64_t *indices;
    int64_t gathered_stride, whole_stride, indices_stride, index_stride, count;
};

#define FOR_RUN(type, statement)                                                  \
    for (int64_t index = 0; index < run.count; index++) {                         \
        type *gathered = (type *)run.gathered + index * run.gathered_stride;      \
        type *whole = (type *)run.whole + index * run.whole_stride +              \
                      run.indices[index * run.indices_stride] * run.index_stride; \
        statement;                                                                \
    }                                                                             \
    break

#define COPY_RUN(type) \
    FOR_RUN(type, *(gathering ? gathered : whole) = *(gathering ? whole : gathered))

static void copy_run(struct run run, size_t item_bytes, bool gathering)
{
    switch (item_bytes) {
    case 8:
        COPY_RUN(uint64_t);
    case 4:
        COPY_RUN(uint32_t);
    case 2:
        COPY_RUN(uint16_t);
    default:
        COPY_RUN(uint8_t);
    }
}

static void add_real_run(struct run run, ebb_dtype dtype)
{
    switch (dtype) {
    case EBB_FLOAT64:
        FOR_RUN(double, *whole += *gathered);
    default:
        FOR_RUN(float, *whole += *gathered);
    }
}

/* Integers of one size wrap around alike, signed or not. */
static void add_integer_run(struct run run, ebb_dtype dtype)
{
    switch (item_size(dtype)) {
    case 8:
        FOR_RUN(uint64_t, *whole += *gathered);
    case 4:
        FOR_RUN(uint32_t, *whole += *gathered);
    case 2:
        FOR_RUN(uint16_t, *whole = (uint16_t)(*whole + *gathered));
    default:
        FOR_RUN(uint8_t,
                *whole = (uint8_t)(dtype == EBB_BOOL ? *whole || *gathered : *whole + *gathered));
    }
}

static void move_run(const struct plan *plan, const struct walk *inner, int64_t apart,
                     int64_t along, int64_t count)
{
    const struct indexed *indexed = plan->indexed;
    int64_t offsets[INDICES + 1];
    for (int operand = GATHERED; operand <= INDICES; operand++)
        offsets[operand] =
            walk_offset(&plan->apart, operand, apart) + walk_offset(&plan->along, operand, along);
    struct run run = {
        element_at(&indexed->gathered, offsets[GATHERED]),
        element_at(&indexed->whole, offsets[WHOLE]),
        (const int64_t *)indexed->indices.data + offsets[INDICES],
        inner->strides[GATHERED][0],
        inner->strides[WHOLE][0],
        inner->strides[INDICES][0],
        indexed->index_stride,
        count,
    };
    size_t item_bytes = ebb_dtype_size(indexed->gathered.dtype);
    bool dense = run.indices_stride == 0 && run.gathered_stride == 1 && run.whole_stride == 1;
    char *first = run.whole + *run.indices * run.index_stride * (int64_t)item_bytes;
    if (dense && plan->movement == MOVE_SCATTER_ADD)
        plan->add(&(struct chunk){{first, first, run.gathered}, count});
    else if (dense && plan->movement == MOVE_GATHER)
        memcpy(run.gathered, first, (size_t)count * item_bytes);
    else if (plan->movement == MOVE_SCATTER_ADD)
        (is_floating(indexed->gathered.dtype) ? add_real_run
                                              : add_integer_run)(run, indexed->gathered.dtype);
    else
        copy_run(run, item_bytes, plan->movement == MOVE_GATHER);
}

static void move_range(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct walk *apart = &plan->apart, *along = &plan->along;
    bool along_is_inner =
        along->count > 1 &&
        (apart->count == 1 || along->strides[GATHERED][0] < apart->strides[GATHERED][0]);
    while (begin < end) {
        int64_t width =
            along_is_inner ? 1 : minimum(end - begin, apart->sizes[0] - begin % apart->sizes[0]);
        int64_t step = along_is_inner ? along->sizes[0] : 1;
        for (int64_t position = 0; position < along->count; position += step)
            move_run(plan, along_is_inner ? along : apart, begin, position, width * step);
        begin += width;
    }
}

static void plan_walks(struct plan *plan)
{
    const struct indexed *indexed = plan->indexed;
    const ebb_array *operands[] = {&indexed->gathered, &indexed->whole, &indexed->indices};
    unsigned along = plan->movement == MOVE_GATHER ? 0 : indexed->dims;
    ebbi_plan_walk(&plan->apart, operands, INDICES + 1, along);
    ebbi_plan_walk(&plan->along, operands, INDICES + 1, ~along);
}

static int compare_terms(const void *left, const void *right)
{
    const struct ordered_term *a = left, *b = right;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void sort_terms(const struct plan *plan, const int64_t *indices, struct ordered_term *terms)
{
    for (int64_t position = 0; position < plan->along.count; position++)
        terms[position] =
            (struct ordered_term){indices[walk_offset(&plan->along, INDICES, position)], position};
    qsort(terms, (size_t)plan->along.count, sizeof *terms, compare_terms);
}

enum { SUMS_AT_ONCE = 512 };

/* Makes the sums of `width` neighbouring positions of `apart`, which share their indices. */
static void add_in_order(struct machine machine, const struct plan *plan,
                         const struct ordered_term *terms, int64_t apart, int64_t width)
{
    const struct indexed *indexed = plan->indexed;
    const ebb_array *whole = &indexed->whole, *gathered = &indexed->gathered;
    int64_t start = walk_offset(&plan->apart, GATHERED, apart),
            base = walk_offset(&plan->apart, WHOLE, apart);
    float sums[SUMS_AT_ONCE], added[SUMS_AT_ONCE];
    for (const struct ordered_term *term = terms, *end = terms + plan->along.count; term < end;) {
        const int64_t index = term->index;
        char *total = element_at(whole, base + index * indexed->index_stride);
        ebbi_widen_run(machine, sums, total, whole->dtype, plan->apart.strides[WHOLE][0], width);
        for (; term < end && term->index == index; term++) {
            ebbi_widen_run(
                machine, added,
                element_at(gathered, start + walk_offset(&plan->along, GATHERED, term->position)),
                gathered->dtype, plan->apart.strides[GATHERED][0], width);
            for (int64_t column = 0; column < width; column++)
                sums[column] += added[column];
        }
        ebbi_narrow_run(machine, total, whole->dtype, plan->apart.strides[WHOLE][0], sums, width);
    }
}

int64_t ebbi_count_ordered_terms(const struct indexed *indexed)
{
    struct plan plan = {.indexed = indexed, .movement = MOVE_SCATTER_ADD};
    plan_walks(&plan);
    return plan.apart.count ? plan.along.count : 0;
}

void ebbi_scatter_add_narrow(struct machine machine, const struct indexed *indexed,
                             struct ordered_term *scratch)
{
    struct plan plan = {.indexed = indexed, .movement = MOVE_SCATTER_ADD};
    plan_walks(&plan);
    const int64_t row = plan.apart.sizes[0], *sorted = NULL;
    for (int64_t apart = 0, width = 0; plan.along.count && apart < plan.apart.count;
         apart += width) {
        const int64_t *indices =
            (const int64_t *)indexed->indices.data + walk_offset(&plan.apart, INDICES, apart);
        if (indices != sorted)
            sort_terms(&plan, sorted = indices, scratch);
        width = plan.apart.strides[INDICES][0] ? 1 : minimum(SUMS_AT_ONCE, row - apart % row);
        add_in_order(machine, &plan, scratch, apart, width);
    }
}

void ebbi_move_indexed(struct machine machine, const struct indexed *indexed,
                       enum movement movement)
{
    if (element_count(&indexed->gathered.shape) == 0)
        return;
    struct plan plan = {.indexed = indexed, .movement = movement};
    if (movement == MOVE_SCATTER_ADD)
        plan.add = ebbi_elementwise_kernels(machine, indexed->gathered.dtype)->add;
    plan_walks(&plan);
    /* Narrower shares than a cache line would make the threads fight over it. */
    int64_t grain = maximum(divide_up(CHEAP_GRAIN, plan.along.count), EBB_ALIGNMENT);
    ebbi_parallel_for(machine.pool, plan.apart.count, grain, move_range, &plan);
}
