/* Iteration order for strided arrays: sorting dimensions by stride, and coalescing them. */
#include "ops/kernels/loops/walk.h"

#include <string.h>

static int64_t broadcast_stride(const ebb_array *array, int dim, int rank)
{
    dim -= rank - array->shape.rank;
    return dim < 0 || array->shape.sizes[dim] == 1 ? 0 : array->strides[dim];
}

/* Lists the dimensions that matter by rising stride, and returns how many there are. */
static int order_dimensions(const ebb_array *lead, unsigned skipped, int *order)
{
    int count = 0;
    for (int dim = lead->shape.rank - 1; dim >= 0; dim--) {
        if (lead->shape.sizes[dim] == 1 || (skipped >> dim & 1))
            continue;
        int position = count++;
        for (; position > 0 && lead->strides[order[position - 1]] > lead->strides[dim]; position--)
            order[position] = order[position - 1];
        order[position] = dim;
    }
    return count;
}

void ebbi_plan_walk(struct walk *walk, const ebb_array *const *operands, int operand_count,
                    unsigned skipped)
{
    const ebb_shape *shape = &operands[0]->shape;
    int order[EBB_MAX_RANK];
    int dim_count = order_dimensions(operands[0], skipped, order);
    walk->rank = 0;
    walk->count = 1;
    for (int position = 0; position < dim_count; position++) {
        int dim = order[position], last = walk->rank - 1;
        bool continues = last >= 0;
        for (int operand = 0; operand < operand_count; operand++) {
            int64_t *strides = walk->strides[operand];
            strides[walk->rank] = broadcast_stride(operands[operand], dim, shape->rank);
            continues = continues && strides[walk->rank] == strides[last] * walk->sizes[last];
        }
        if (continues)
            walk->sizes[last] *= shape->sizes[dim];
        else
            walk->sizes[walk->rank++] = shape->sizes[dim];
        walk->count *= shape->sizes[dim];
    }
    if (walk->rank == 0) {
        walk->sizes[walk->rank++] = 1;
        for (int operand = 0; operand < operand_count; operand++)
            walk->strides[operand][0] = 1;
    }
}

/* Inlined with a constant size, each memcpy is one move. */
static inline __attribute__((always_inline)) void copy_items(char *restrict to, int64_t to_stride,
                                                             const char *restrict from,
                                                             int64_t from_stride, int64_t count,
                                                             size_t bytes)
{
    const int64_t size = (int64_t)bytes;
    /* The compiler vectorises the loops whose strides it knows. */
    if (to_stride == 1 && from_stride == 0) {
        for (int64_t index = 0; index < count; index++)
            memcpy(to + index * size, from, bytes);
    } else if (to_stride == 1 && from_stride == -1) {
        for (int64_t index = 0; index < count; index++)
            memcpy(to + index * size, from - index * size, bytes);
    } else if (to_stride == 1 && from_stride == 2) {
        for (int64_t index = 0; index < count; index++)
            memcpy(to + index * size, from + 2 * index * size, bytes);
    } else {
#pragma GCC unroll 4
        for (int64_t index = 0; index < count; index++)
            memcpy(to + index * to_stride * size, from + index * from_stride * size, bytes);
    }
}

/* For long runs memcpy uses `rep movsb`, which some CPUs run ten times slower if the two addresses
 * are aligned differently. It does not for runs this short. */
static void copy_bytes(char *to, const char *from, size_t count)
{
    enum { PIECE = 2048 };
    if (((uintptr_t)to ^ (uintptr_t)from) % 32 != 0)
        for (; count > PIECE; count -= PIECE, to += PIECE, from += PIECE)
            memcpy(to, from, PIECE);
    memcpy(to, from, count);
}

/* The C library's loops have this CPU's widest stores, and this file has the baseline's. */
enum { LONG_FILL_BYTES = 1024 };

/* Continues a fill whose first `done` bytes are written, by copying what the cache still has. */
static void extend_fill(char *to, size_t done, size_t count)
{
    enum { LONGEST_PIECE = 2048 };
    if (memcmp(to, to + 1, sizeof(double)) == 0) {
        memset(to + done, *to, count - done);
        return;
    }
    for (size_t piece = 0; done < count; done += piece) {
        piece = (size_t)minimum(minimum((int64_t)done, LONGEST_PIECE), (int64_t)(count - done));
        memcpy(to + done, to, piece);
    }
}

void ebbi_copy_run(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                   int64_t count, size_t item_bytes)
{
    const size_t bytes = (size_t)count * item_bytes;
    if (to_stride == 1 && from_stride == 0 && bytes >= LONG_FILL_BYTES) {
        const size_t first = LONG_FILL_BYTES / 4;
        ebbi_copy_run(to, 1, from, 0, (int64_t)(first / item_bytes), item_bytes);
        extend_fill(to, first, bytes);
        return;
    }
    if (to_stride == 1 && from_stride == 1)
        copy_bytes(to, from, bytes);
    else if (item_bytes == 4)
        copy_items(to, to_stride, from, from_stride, count, 4);
    else if (item_bytes == 8)
        copy_items(to, to_stride, from, from_stride, count, 8);
    else if (item_bytes == 2)
        copy_items(to, to_stride, from, from_stride, count, 2);
    else
        copy_items(to, to_stride, from, from_stride, count, 1);
}
