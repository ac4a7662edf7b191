/* Gather, scatter and scatter-add. Threads never share a destination, so sums have a fixed
 * order. */
#include "ops/kernels/loops/indexed.h"

#include <math.h>
#include <string.h>

#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/loops/indexed_walks.h"

struct plan {
    const struct indexed *indexed;
    enum movement movement;
    map_kernel *add;
    struct walk apart, along;
};

/* A dimension of a walk, or some of it. Its strides are those of GATHERED, WHOLE and INDICES. */
struct axis {
    int64_t count, strides[INDICES + 1];
};

/* Elements in two dimensions. */
struct block {
    char *gathered, *whole;
    const int64_t *indices;
    int64_t index_stride;
    struct axis inner, outer;
};

/* A run shorter than SHORT_RUN is not worth a call, and one shorter than TINY_RUN not a loop of its
 * own. Such runs are crossed, CROSSED_RUNS at a time. */
enum { TINY_RUN = 5, SHORT_RUN = 16, CROSSED_RUNS = 128 };

#define FOR_ELEMENTS(type, ...)                                                               \
    for (int64_t run = 0; run < block.outer.count; run++) {                                   \
        type *gathered = (type *)block.gathered + run * block.outer.strides[GATHERED];        \
        type *first = (type *)block.whole + run * block.outer.strides[WHOLE];                 \
        const int64_t *indices = block.indices + run * block.outer.strides[INDICES];          \
        for (int64_t index = 0; index < block.inner.count; index++) {                         \
            type *own = gathered + index * block.inner.strides[GATHERED];                     \
            type *whole = first + index * block.inner.strides[WHOLE] +                        \
                          indices[index * block.inner.strides[INDICES]] * block.index_stride; \
            __VA_ARGS__;                                                                      \
        }                                                                                     \
    }                                                                                         \
    break

#define COPY_BLOCK(type)                   \
    if (gathering) {                       \
        FOR_ELEMENTS(type, *own = *whole); \
    }                                      \
    FOR_ELEMENTS(type, *whole = *own)

static void copy_block(const struct block block, int64_t item_bytes, bool gathering)
{
    switch (item_bytes) {
    case 8:
        COPY_BLOCK(uint64_t);
    case 4:
        COPY_BLOCK(uint32_t);
    case 2:
        COPY_BLOCK(uint16_t);
    default:
        COPY_BLOCK(uint8_t);
    }
}

/* Integers of one size wrap around alike, signed or not. */
static void add_block(const struct block block, ebb_dtype dtype)
{
    switch (is_floating(dtype) ? -item_size(dtype) : item_size(dtype)) {
    case -8:
        FOR_ELEMENTS(double, *whole += *own);
    case -4:
        FOR_ELEMENTS(float, *whole += *own);
    case 8:
        FOR_ELEMENTS(uint64_t, *whole += *own);
    case 4:
        FOR_ELEMENTS(uint32_t, *whole += *own);
    case 2:
        FOR_ELEMENTS(uint16_t, *whole = (uint16_t)(*whole + *own));
    default:
        FOR_ELEMENTS(uint8_t,
                     *whole = (uint8_t)(dtype == EBB_BOOL ? *whole || *own : *whole + *own));
    }
}

#define PRODUCT_REAL(a, b) ((a) * (b))
#define PRODUCT_NARROW PRODUCT_REAL
#define PRODUCT_INTEGER(a, b) (int64_t)((uint64_t)(a) * (uint64_t)(b))
#define PRODUCT_TRUTH PRODUCT_INTEGER

/* The extreme is found before NaN is looked for, so that it can be one instruction and no branch.
 */
#define COMBINE_CASE(constant, name, kind, class, type, ...)                                   \
    case constant:                                                                             \
        FOR_ELEMENTS(type, {                                                                   \
            const __typeof__(DECODE_##class(name, *own) + 0) a = DECODE_##class(name, *whole); \
            const __typeof__(a) b = DECODE_##class(name, *own);                                \
            const type kept = *whole;                                                          \
            const type term = *own;                                                            \
            if (movement == MOVE_SCATTER_MUL)                                                  \
                *whole = ENCODE_##class(name, type, PRODUCT_##class(a, b));                    \
            else if (movement == MOVE_SCATTER_MAX)                                             \
                *whole = b > a ? term : kept;                                                  \
            else                                                                               \
                *whole = b < a ? term : kept;                                                  \
            if (isnan((double)b))                                                              \
                *whole = term;                                                                 \
        });

/* 16-bit floats are ordered as their sign and magnitude are, so an extreme needs no decoding. */
static inline int signed_magnitude(int16_t bits)
{
    return bits < 0 ? INT16_MIN - bits : bits;
}

/* For the least, `flip` is the sign bit. */
static void keep_narrow_extremes(const struct block block, ebb_dtype dtype, int16_t flip)
{
    const unsigned infinity = dtype == EBB_FLOAT16 ? 0x7c00 : 0x7f80;
    do {
        FOR_ELEMENTS(int16_t, {
            const int16_t kept = *whole;
            const int16_t term = *own;
            const int old = signed_magnitude((int16_t)(kept ^ flip));
            const int new = signed_magnitude((int16_t)(term ^ flip));
            *whole = (int16_t)(new > old ? term : kept);
            if (__builtin_expect((unsigned)new + infinity > 2 * infinity, 0))
                *whole = term;
            else if (__builtin_expect((unsigned)old + infinity > 2 * infinity, 0))
                *whole = kept;
        });
    } while (0);
}

static void combine_block(const struct block block, ebb_dtype dtype, enum movement movement)
{
    if (is_narrow(dtype) && movement != MOVE_SCATTER_MUL) {
        keep_narrow_extremes(block, dtype, movement == MOVE_SCATTER_MAX ? 0 : INT16_MIN);
        return;
    }
    switch (dtype) {
        EBB_FOR_EACH_DTYPE(COMBINE_CASE) /* NOLINT(*-narrowing-conversions) */
    default:
        break;
    }
}

/* Each run is contiguous at both ends, and has one index. */
static void move_dense_runs(const struct plan *plan, const struct block *block, int64_t item_bytes)
{
    const int64_t *strides = block->outer.strides, count = block->inner.count;
    for (int64_t run = 0; run < block->outer.count; run++) {
        char *own = block->gathered + run * strides[GATHERED] * item_bytes;
        char *whole = block->whole +
                      item_bytes * (run * strides[WHOLE] +
                                    block->indices[run * strides[INDICES]] * block->index_stride);
        if (plan->movement == MOVE_SCATTER_ADD)
            plan->add(&(struct chunk){{whole, whole, own}, count});
        else if (plan->movement == MOVE_GATHER)
            memcpy(own, whole, (size_t)(count * item_bytes));
        else
            memmove(whole, own, (size_t)(count * item_bytes));
    }
}

/* Moves the block that begins at these positions of the two walks. Either order of its loops keeps
 * the order of the terms for one destination, since only one of them is along `plan->along`. */
static void move_block(const struct plan *plan, int64_t apart, int64_t along, struct axis inner,
                       struct axis outer)
{
    const struct indexed *indexed = plan->indexed;
    const ebb_dtype dtype = indexed->gathered.dtype;
    int64_t offsets[INDICES + 1];
    for (int operand = GATHERED; operand <= INDICES; operand++)
        offsets[operand] =
            walk_offset(&plan->apart, operand, apart) + walk_offset(&plan->along, operand, along);
    const bool crossed = inner.count < TINY_RUN && inner.count < outer.count;
    for (int64_t done = 0, runs = outer.count; done < runs; done += outer.count) {
        outer.count = crossed ? minimum(CROSSED_RUNS, runs - done) : runs;
        const struct block block = {
            element_at(&indexed->gathered, offsets[GATHERED] + done * outer.strides[GATHERED]),
            element_at(&indexed->whole, offsets[WHOLE] + done * outer.strides[WHOLE]),
            (const int64_t *)indexed->indices.data + offsets[INDICES] +
                done * outer.strides[INDICES],
            indexed->index_stride,
            crossed ? outer : inner,
            crossed ? inner : outer};
        const int64_t *strides = block.inner.strides;
        if (plan->movement > MOVE_SCATTER_ADD)
            combine_block(block, dtype, plan->movement);
        else if (block.inner.count >= SHORT_RUN && strides[INDICES] == 0 &&
                 strides[GATHERED] == 1 && strides[WHOLE] == 1)
            move_dense_runs(plan, &block, item_size(dtype));
        else if (plan->movement == MOVE_SCATTER_ADD)
            add_block(block, dtype);
        else
            copy_block(block, item_size(dtype), plan->movement == MOVE_GATHER);
    }
}

static struct axis axis_of(const struct walk *walk, int dim, int64_t count)
{
    return (struct axis){
        count,
        {walk->strides[GATHERED][dim], walk->strides[WHOLE][dim], walk->strides[INDICES][dim]}};
}

static void move_range(void *job, int64_t begin, int64_t end, int part)
{
    const struct plan *plan = job;
    const struct walk *apart = &plan->apart, *along = &plan->along;
    const int64_t row = apart->sizes[0];
    const struct axis terms = axis_of(along, 0, along->sizes[0]);
    const bool along_is_inner =
        along->count > 1 &&
        (apart->count == 1 || terms.strides[GATHERED] < apart->strides[GATHERED][0]);
    while (begin < end) {
        const struct axis across = axis_of(apart, 0, minimum(end - begin, row - begin % row));
        if (along->count == 1 && apart->rank > 1 && across.count == row) {
            const int64_t rows =
                minimum((end - begin) / row, apart->sizes[1] - begin / row % apart->sizes[1]);
            move_block(plan, begin, 0, across, axis_of(apart, 1, rows));
            begin += rows * row;
            continue;
        }
        for (int64_t position = 0; position < along->count; position += terms.count)
            move_block(plan, begin, position, along_is_inner ? terms : across,
                       along_is_inner ? across : terms);
        begin += across.count;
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
    plan_walks(indexed, movement, &plan.apart, &plan.along);
    /* Narrower shares than a cache line would make the threads fight over it. */
    int64_t grain = maximum(divide_up(CHEAP_GRAIN, plan.along.count), EBB_ALIGNMENT);
    ebbi_parallel_for(machine.pool, plan.apart.count, grain, move_range, &plan);
}
