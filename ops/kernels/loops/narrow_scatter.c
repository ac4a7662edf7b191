/* Scatter-add of 16-bit floats. Each sum is made in float32, in the order of its terms, and is
 * rounded once. Where terms are many, a strip of the destination is widened to take them. Where
 * they are few, they are sorted by destination, and only the elements that they reach are touched.
 */
#include <stdlib.h>
#include <string.h>

#include "ops/kernels/codec.h"
#include "ops/kernels/loops/indexed_walks.h"
#include "ops/kernels/loops/order.h"
#include "runtime/dtype.h"

/* A strip has STRIP_SUMS sums, unless that would leave it narrower than a cache line. */
enum { SUMS_AT_ONCE = 512, STRIP_SUMS = 1 << 16, NARROWEST_STRIP = 32 };

struct plan {
    const struct indexed *indexed;
    struct walk apart, along;
    int64_t strip_width; /* in positions of `apart`; 0 if the terms are sorted */
};

static void make_plan(struct plan *plan, const struct indexed *indexed)
{
    plan->indexed = indexed;
    plan_walks(indexed, MOVE_SCATTER_ADD, &plan->apart, &plan->along);
    const int64_t size = indexed->index_count, row = plan->apart.sizes[0];
    const bool along_is_inner =
        row < 8 || plan->along.strides[GATHERED][0] < plan->apart.strides[GATHERED][0];
    plan->strip_width = 0;
    if (size == 0 || size / 4 > plan->along.count)
        return;
    const int64_t width = along_is_inner ? 1
                                         : minimum(minimum(row, SUMS_AT_ONCE),
                                                   maximum(STRIP_SUMS / size, NARROWEST_STRIP));
    /* Sorting is cheap where one order serves a wide row, so it is not worth a large strip. */
    if (width == 1 || plan->apart.strides[INDICES][0] != 0 ||
        (width == row && size <= STRIP_SUMS / width))
        plan->strip_width = width;
}

static int compare_terms(const void *left, const void *right)
{
    const struct ordered_term *a = left, *b = right;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* By radix, if the terms are many and each packs into one word. Their memory holds both arrays. */
static bool sort_packed(struct ordered_term *terms, int64_t count)
{
    uint64_t *words = (uint64_t *)terms, bits = 1;
    for (int64_t position = 0; position < count; position++)
        bits |= (uint64_t)terms[position].index;
    const int low = 64 - __builtin_clzll((uint64_t)count), high = low + 64 - __builtin_clzll(bits);
    if (count < 64 || high > 64)
        return false;
    for (int64_t position = 0; position < count; position++)
        words[position] = (uint64_t)terms[position].index << low | (uint64_t)position;
    memmove(words, ebbi_radix_sort(words, words + count, count, low, high),
            (size_t)count * sizeof *words);
    for (int64_t rank = count; rank-- > 0;) {
        const uint64_t word = words[rank];
        terms[rank] = (struct ordered_term){(int64_t)(word >> low),
                                            (int64_t)(word & (((uint64_t)1 << low) - 1))};
    }
    return true;
}

static void sort_terms(const struct plan *plan, const int64_t *indices, struct ordered_term *terms)
{
    for (int64_t position = 0; position < plan->along.count; position++)
        terms[position] =
            (struct ordered_term){indices[walk_offset(&plan->along, INDICES, position)], position};
    bool is_sorted = true; /* as the indices of a mask are */
    for (int64_t position = 1; is_sorted && position < plan->along.count; position++)
        is_sorted = terms[position - 1].index <= terms[position].index;
    if (!is_sorted && !sort_packed(terms, plan->along.count))
        qsort(terms, (size_t)plan->along.count, sizeof *terms, compare_terms);
}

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
        if (width == 1) { /* not worth the calls of the vector kernels */
            float sum = (float)ebbi_load_real(total, whole->dtype);
            for (; term < end && term->index == index; term++)
                sum += (float)ebbi_load_real(
                    element_at(gathered,
                               start + walk_offset(&plan->along, GATHERED, term->position)),
                    gathered->dtype);
            ebbi_store_real(total, whole->dtype, sum);
            continue;
        }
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

/* Adds the terms of one position of `apart`. The arguments point at that position's first elements.
 */
static void add_along(struct machine machine, const struct plan *plan, float *sums, char *whole,
                      const char *gathered, const int64_t *indices)
{
    const struct indexed *indexed = plan->indexed;
    const struct walk *along = &plan->along;
    const ebb_dtype dtype = indexed->whole.dtype;
    float terms[SUMS_AT_ONCE];
    ebbi_widen_run(machine, sums, whole, dtype, indexed->index_stride, indexed->index_count);
    for (int64_t done = 0, count = 0; done < along->count; done += count) {
        const int64_t *own = indices + walk_offset(along, INDICES, done);
        count = minimum(SUMS_AT_ONCE, along->sizes[0] - done % along->sizes[0]);
        ebbi_widen_run(machine, terms,
                       gathered + walk_offset(along, GATHERED, done) * item_size(dtype), dtype,
                       along->strides[GATHERED][0], count);
        for (int64_t term = 0; term < count; term++)
            sums[own[term * along->strides[INDICES][0]]] += terms[term];
    }
    ebbi_narrow_run(machine, whole, dtype, indexed->index_stride, sums, indexed->index_count);
}

/* Likewise for `width` neighbouring positions. */
static void add_across(struct machine machine, const struct plan *plan, float *sums, char *whole,
                       const char *gathered, const int64_t *indices, int64_t width)
{
    const struct indexed *indexed = plan->indexed;
    const ebb_dtype dtype = indexed->whole.dtype;
    const int64_t step = indexed->index_stride * item_size(dtype);
    const int64_t spacing = plan->apart.strides[INDICES][0], stride = plan->apart.strides[WHOLE][0];
    float terms[SUMS_AT_ONCE];
    for (int64_t index = 0; index < indexed->index_count; index++)
        ebbi_widen_run(machine, sums + index * width, whole + index * step, dtype, stride, width);
    for (int64_t position = 0; position < plan->along.count; position++) {
        const int64_t *own = indices + walk_offset(&plan->along, INDICES, position);
        ebbi_widen_run(machine, terms,
                       gathered + walk_offset(&plan->along, GATHERED, position) * item_size(dtype),
                       dtype, plan->apart.strides[GATHERED][0], width);
        float *line = sums + *own * width;
        if (spacing == 0)
            for (int64_t column = 0; column < width; column++)
                line[column] += terms[column];
        else
            for (int64_t column = 0; column < width; column++)
                sums[own[column * spacing] * width + column] += terms[column];
    }
    for (int64_t index = 0; index < indexed->index_count; index++)
        ebbi_narrow_run(machine, whole + index * step, dtype, stride, sums + index * width, width);
}

int64_t ebbi_count_ordered_terms(const struct indexed *indexed)
{
    struct plan plan;
    make_plan(&plan, indexed);
    if (plan.apart.count == 0 || plan.along.count == 0)
        return 0;
    return plan.strip_width ? divide_up(plan.strip_width * indexed->index_count,
                                        sizeof(struct ordered_term) / sizeof(float))
                            : plan.along.count;
}

void ebbi_scatter_add_narrow(struct machine machine, const struct indexed *indexed,
                             struct ordered_term *scratch)
{
    struct plan plan;
    make_plan(&plan, indexed);
    const int64_t row = plan.apart.sizes[0], *sorted = NULL;
    for (int64_t apart = 0, width = 0; plan.along.count && apart < plan.apart.count;
         apart += width) {
        const int64_t *indices =
            (const int64_t *)indexed->indices.data + walk_offset(&plan.apart, INDICES, apart);
        if (!plan.strip_width) {
            if (indices != sorted)
                sort_terms(&plan, sorted = indices, scratch);
            width = plan.apart.strides[INDICES][0] ? 1 : minimum(SUMS_AT_ONCE, row - apart % row);
            add_in_order(machine, &plan, scratch, apart, width);
            continue;
        }
        char *whole = element_at(&indexed->whole, walk_offset(&plan.apart, WHOLE, apart));
        const char *gathered =
            element_at(&indexed->gathered, walk_offset(&plan.apart, GATHERED, apart));
        width = minimum(plan.strip_width, row - apart % row);
        if (width == 1)
            add_along(machine, &plan, (float *)scratch, whole, gathered, indices);
        else
            add_across(machine, &plan, (float *)scratch, whole, gathered, indices, width);
    }
}

int64_t ebbi_count_half_sums(const ebb_array *whole)
{
    return divide_up(element_count(&whole->shape), 2) + SUMS_AT_ONCE;
}

/* A term of the other half goes to a spare sum, so that no branch depends on an index. */
void ebbi_add_to_elements(struct machine machine, const ebb_array *whole, const ebb_array *terms,
                          const ebb_array *indices, const ebb_shape *shape, float *sums)
{
    enum { ORDER, TERMS, FIRST_INDEX };
    const int rank = whole->shape.rank;
    ebb_array order = {.shape = *shape};
    ebbi_set_contiguous(&order);
    const ebb_array *operands[MAX_OPERANDS] = {[ORDER] = &order, [TERMS] = terms};
    for (int dim = 0; dim < rank; dim++)
        operands[FIRST_INDEX + dim] = &indices[dim];
    struct walk walk;
    ebbi_plan_walk(&walk, operands, FIRST_INDEX + rank, 0);
    const int64_t total = element_count(&whole->shape), half = divide_up(total, 2);
    for (int64_t first = 0; first < total; first += half) {
        const int64_t size = minimum(half, total - first);
        ebbi_widen_run(machine, sums, element_at(whole, first), whole->dtype, 1, size);
        memset(sums + size, 0, SUMS_AT_ONCE * sizeof *sums);
        for (int64_t done = 0, count = 0; done < walk.count; done += count) {
            float added[SUMS_AT_ONCE];
            int64_t offsets[SUMS_AT_ONCE];
            count = minimum(SUMS_AT_ONCE, walk.sizes[0] - done % walk.sizes[0]);
            for (int64_t term = 0; term < count; term++)
                offsets[term] = -first;
            for (int dim = 0; dim < rank; dim++) {
                const int64_t *own = (const int64_t *)indices[dim].data +
                                     walk_offset(&walk, FIRST_INDEX + dim, done);
                const int64_t spacing = walk.strides[FIRST_INDEX + dim][0],
                              stride = whole->strides[dim];
                for (int64_t term = 0; term < count; term++)
                    offsets[term] += own[term * spacing] * stride;
            }
            ebbi_widen_run(machine, added, element_at(terms, walk_offset(&walk, TERMS, done)),
                           terms->dtype, walk.strides[TERMS][0], count);
            for (int64_t term = 0; term < count; term++) {
                const int64_t is_outside = -(int64_t)((uint64_t)offsets[term] >= (uint64_t)size);
                sums[(offsets[term] & ~is_outside) | ((size + term) & is_outside)] += added[term];
            }
        }
        ebbi_narrow_run(machine, element_at(whole, first), whole->dtype, 1, sums, size);
    }
}
