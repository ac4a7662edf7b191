/* Strided layouts: arithmetic on shapes and strides. Nothing here touches data. */
#ifndef RUNTIME_LAYOUT_H
#define RUNTIME_LAYOUT_H

#include "ebbgrad/error.h"
#include "runtime/dtype.h"

/* Low enough that sums of a few sizes, and sizes in bytes, cannot overflow. */
#define MAX_ELEMENTS ((int64_t)1 << 56)

/* A function that is kept apart, so that its caller's usual path saves no registers for it. */
#define SLOW_PATH static __attribute__((noinline))

#define SHAPE_TEXT(shape) (ebb_format_shape(&(shape)).text)

static inline int64_t minimum(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t maximum(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

/* The product of sizes [first, end) of a shape that passed ebbi_check_shape. */
static inline int64_t size_product(const ebb_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int dim = first; dim < end; dim++)
        product *= shape->sizes[dim];
    return product;
}

static inline int64_t element_count(const ebb_shape *shape)
{
    return size_product(shape, 0, shape->rank);
}

static inline bool same_shape(const ebb_shape *a, const ebb_shape *b)
{
    if (a->rank != b->rank)
        return false;
    for (int dim = 0; dim < a->rank; dim++)
        if (a->sizes[dim] != b->sizes[dim])
            return false;
    return true;
}

/* Fails on a bad rank, a negative size, or a product above MAX_ELEMENTS. */
ebb_status ebbi_check_shape(ebb_context *context, const char *op, const char *argument,
                            const ebb_shape *shape);

/* As ebbi_check_shape, for a shape that may have unknown sizes. */
ebb_status ebbi_check_open_shape(ebb_context *context, const char *op, const char *argument,
                                 const ebb_shape *shape);

ebb_status ebbi_check_dtype(ebb_context *context, const char *op, const char *argument,
                            ebb_dtype dtype);

/* Whether `from` can be broadcast to exactly `to`. */
bool ebbi_broadcasts_to(const ebb_shape *from, const ebb_shape *to);

void ebbi_set_contiguous(ebb_array *array);

/* Gives `array` strides with no gaps, in the order in memory of `model`, which has its rank. */
void ebbi_set_dense_like(ebb_array *array, const ebb_array *model);

bool ebbi_is_contiguous(const ebb_array *array);

/* Whether two arrays of one shape step through memory alike. */
bool ebbi_same_strides(const ebb_array *a, const ebb_array *b);

/* Whether two elements may share an address. It errs toward yes for interleaved strides. */
bool ebbi_overlaps_itself(const ebb_array *array);

/* The elements from the first to the last in memory, gaps included. */
int64_t ebbi_extent(const ebb_array *array);

/* The bytes of the elements alone. */
static inline size_t array_bytes(const ebb_array *array)
{
    return (size_t)(element_count(&array->shape) * item_size(array->dtype));
}

/* Finds strides with which `view`, whose shape is set, shows source's elements in the same order.
 */
bool ebbi_reshape_strides(ebb_array *view, const ebb_array *source);

#endif
