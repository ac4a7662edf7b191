/* Strided layouts: checking shapes, broadcasting, contiguity, self-overlap, and reshaping without a
 * copy. */
#include "runtime/layout.h"

#include <inttypes.h>
#include <stdio.h>

ebb_shape_text ebb_format_shape(const ebb_shape *shape)
{
    ebb_shape_text result = {"["};
    size_t length = 1;
    for (int dim = 0; shape && dim < shape->rank && dim < EBB_MAX_RANK; dim++) {
        char *end = result.text + length;
        size_t room = sizeof result.text - length;
        const char *separator = dim ? ", " : "";
        if (shape->sizes[dim] == EBB_UNKNOWN_SIZE)
            length += (size_t)snprintf(end, room, "%s?", separator);
        else
            length += (size_t)snprintf(end, room, "%s%" PRId64, separator, shape->sizes[dim]);
    }
    result.text[length] = ']';
    return result;
}

SLOW_PATH ebb_status refuse_sizes(ebb_context *context, const char *op, const char *argument,
                                  const ebb_shape *shape, bool negative)
{
    if (negative)
        return ebb_fail(context, EBB_ERROR_SHAPE, op, argument, "%s has a negative size",
                        SHAPE_TEXT(*shape));
    return ebb_fail(context, EBB_ERROR_OVERFLOW, op, argument,
                    "the sizes %s overflow: their product is above 2^56", SHAPE_TEXT(*shape));
}

ebb_status ebbi_check_shape(ebb_context *context, const char *op, const char *argument,
                            const ebb_shape *shape)
{
    if (shape->rank < 0 || shape->rank > EBB_MAX_RANK)
        return ebb_fail(context, EBB_ERROR_SHAPE, op, argument, "rank %d is outside 0 to %d",
                        shape->rank, EBB_MAX_RANK);
    /* Empty dimensions count as 1, since strides and partial products must not overflow either. */
    int64_t product = 1;
    for (int dim = 0; dim < shape->rank; dim++)
        if (shape->sizes[dim] < 0 ||
            __builtin_mul_overflow(product, maximum(shape->sizes[dim], 1), &product) ||
            product > MAX_ELEMENTS)
            return refuse_sizes(context, op, argument, shape, shape->sizes[dim] < 0);
    return EBB_OK;
}

ebb_status ebbi_check_open_shape(ebb_context *context, const char *op, const char *argument,
                                 const ebb_shape *shape)
{
    ebb_shape known = *shape;
    for (int dim = 0; dim < known.rank && dim < EBB_MAX_RANK; dim++)
        if (known.sizes[dim] == EBB_UNKNOWN_SIZE)
            known.sizes[dim] = 1;
    return ebbi_check_shape(context, op, argument, &known);
}

ebb_status ebbi_check_dtype(ebb_context *context, const char *op, const char *argument,
                            ebb_dtype dtype)
{
    if ((unsigned)dtype < DTYPE_COUNT)
        return EBB_OK;
    return ebb_fail(context, EBB_ERROR_DTYPE, op, argument, "%d is not a dtype", (int)dtype);
}

bool ebbi_broadcasts_to(const ebb_shape *from, const ebb_shape *to)
{
    int missing = to->rank - from->rank;
    if (missing < 0)
        return false;
    for (int dim = 0; dim < from->rank; dim++) {
        int64_t size = from->sizes[dim], target = to->sizes[missing + dim];
        if (size != 1 && size != target && size != EBB_UNKNOWN_SIZE && target != EBB_UNKNOWN_SIZE)
            return false;
    }
    return true;
}

void ebbi_set_contiguous(ebb_array *array)
{
    int64_t stride = 1;
    for (int dim = array->shape.rank - 1; dim >= 0; dim--) {
        array->strides[dim] = stride;
        stride *= maximum(array->shape.sizes[dim], 1);
    }
    array->offset = 0;
}

/* Lists the dimensions by rising stride. Ties stay in row-major order. */
static void order_by_stride(const ebb_array *array, int *order)
{
    int rank = array->shape.rank;
    for (int sorted = 0; sorted < rank; sorted++) {
        int dim = rank - 1 - sorted, position = sorted;
        for (; position > 0 && array->strides[order[position - 1]] > array->strides[dim];
             position--)
            order[position] = order[position - 1];
        order[position] = dim;
    }
}

void ebbi_set_dense_like(ebb_array *array, const ebb_array *model)
{
    int order[EBB_MAX_RANK];
    order_by_stride(model, order);
    int64_t stride = 1;
    for (int position = 0; position < model->shape.rank; position++) {
        array->strides[order[position]] = stride;
        stride *= maximum(array->shape.sizes[order[position]], 1);
    }
    array->offset = 0;
}

bool ebbi_is_contiguous(const ebb_array *array)
{
    int64_t stride = 1;
    bool in_order = true;
    for (int dim = array->shape.rank - 1; dim >= 0; dim--) {
        in_order &= array->shape.sizes[dim] == 1 || array->strides[dim] == stride;
        stride *= array->shape.sizes[dim];
    }
    return in_order || stride == 0;
}

bool ebbi_same_strides(const ebb_array *a, const ebb_array *b)
{
    for (int dim = 0; dim < a->shape.rank; dim++)
        if (a->shape.sizes[dim] > 1 && a->strides[dim] != b->strides[dim])
            return false;
    return true;
}

bool ebbi_overlaps_itself(const ebb_array *array)
{
    if (ebbi_is_contiguous(array))
        return false;
    int order[EBB_MAX_RANK];
    order_by_stride(array, order);
    int64_t reach = 0;
    for (int position = 0; position < array->shape.rank; position++) {
        int dim = order[position];
        if (array->shape.sizes[dim] > 1 && array->strides[dim] <= reach)
            return true;
        reach += (array->shape.sizes[dim] - 1) * array->strides[dim];
    }
    return false;
}

int64_t ebbi_extent(const ebb_array *array)
{
    if (element_count(&array->shape) == 0)
        return 0;
    int64_t last = 0;
    for (int dim = 0; dim < array->shape.rank; dim++)
        last += (array->shape.sizes[dim] - 1) * array->strides[dim];
    return last + 1;
}

bool ebbi_reshape_strides(ebb_array *view, const ebb_array *source)
{
    /* Going outward, the source offers runs of evenly spaced elements. Each dimension of the view
     * must divide what is left of the current run, which grows while the spacing goes on. */
    int next = source->shape.rank - 1;
    int64_t left = 1, stride = 1;
    bool empty = element_count(&source->shape) == 0;
    for (int dim = view->shape.rank - 1; dim >= 0; dim--) {
        int64_t size = maximum(view->shape.sizes[dim], 1);
        for (; !empty && left % size != 0; next--) {
            if (source->shape.sizes[next] == 1)
                continue;
            if (left == 1)
                stride = source->strides[next];
            else if (source->strides[next] != stride * left)
                return false;
            left *= source->shape.sizes[next];
        }
        view->strides[dim] = stride;
        stride *= size;
        left /= size;
    }
    view->offset = source->offset;
    return true;
}
