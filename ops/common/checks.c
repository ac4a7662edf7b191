/* Argument checks and shape inference that many ops share. */
#include "ops/common/checks.h"

#include <string.h>

static const char *input_name(const ebb_call *call, int input)
{
    input = (int)minimum(input, EBB_MAX_SLOTS - 1);
    while (!call->op->inputs[input].name) /* it is one of a variadic slot's */
        input--;
    return call->op->inputs[input].name;
}

ebb_status ebbi_check_dim(const ebb_call *call, int attribute, const ebb_shape *shape, int *dim)
{
    int64_t given = call->attributes[attribute].integer, rank = maximum(shape->rank, 1);
    *dim = 0;
    if (given < -rank || given >= rank)
        return ebb_reject(call, EBB_ERROR_INDEX, call->op->attributes[attribute].name,
                          "%" PRId64 " is out of range for shape %s", given, SHAPE_TEXT(*shape));
    *dim = wrap_dim(given, shape->rank);
    return EBB_OK;
}

ebb_status ebbi_check_dims(const ebb_call *call, int attribute, const ebb_shape *shape,
                           unsigned *dims)
{
    ebb_integers list = call->attributes[attribute].integers;
    int64_t rank = maximum(shape->rank, 1);
    *dims = 0;
    for (int index = 0; index < list.count; index++) {
        int64_t dim = list.items[index];
        bool in_range = dim >= -rank && dim < rank;
        if (!in_range || (*dims >> wrap_dim(dim, shape->rank) & 1))
            return ebb_reject(call, EBB_ERROR_INDEX, call->op->attributes[attribute].name,
                              "%" PRId64 " is %s for shape %s", dim,
                              in_range ? "repeated" : "out of range", SHAPE_TEXT(*shape));
        *dims |= 1u << wrap_dim(dim, shape->rank);
    }
    return EBB_OK;
}

ebb_status ebbi_expect_dtype(const ebb_call *call, int input, ebb_dtype dtype)
{
    if (!call->inputs[input] || call->inputs[input]->dtype == dtype)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_DTYPE, input_name(call, input), "it is %s, and must be %s",
                      ebb_dtype_name(call->inputs[input]->dtype), ebb_dtype_name(dtype));
}

ebb_status ebbi_expect_broadcast(const ebb_call *call, int input, const ebb_shape *shape)
{
    if (!call->inputs[input] || ebbi_broadcasts_to(&call->inputs[input]->shape, shape))
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, input_name(call, input),
                      "it is %s, which does not broadcast to %s",
                      SHAPE_TEXT(call->inputs[input]->shape), SHAPE_TEXT(*shape));
}

ebb_status ebbi_check_floating(const ebb_call *call, int input, unsigned others)
{
    ebb_dtype dtype = call->inputs[input]->dtype;
    if (!is_floating(dtype))
        return ebb_reject(call, EBB_ERROR_DTYPE, input_name(call, input),
                          "it is %s, and must be floating", ebb_dtype_name(dtype));
    for (int other = 0; other < call->input_count; other++)
        if (other < EBB_MAX_SLOTS && (others & ALSO(other)) && call->inputs[other] &&
            computed_as(call->inputs[other]->dtype) != computed_as(dtype))
            return ebb_reject(call, EBB_ERROR_DTYPE, input_name(call, other),
                              "it is %s, and %s is %s", ebb_dtype_name(call->inputs[other]->dtype),
                              input_name(call, input), ebb_dtype_name(dtype));
    return EBB_OK;
}

ebb_status ebbi_expect_shape(const ebb_call *call, int input, const ebb_shape *shape)
{
    if (!call->inputs[input])
        return EBB_OK;
    const ebb_shape *own = &call->inputs[input]->shape;
    bool agrees = own->rank == shape->rank;
    for (int dim = 0; agrees && dim < shape->rank; dim++)
        agrees = sizes_agree(own->sizes[dim], shape->sizes[dim]);
    if (agrees)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, input_name(call, input), "it is %s, and must be %s",
                      SHAPE_TEXT(*own), SHAPE_TEXT(*shape));
}

ebb_status ebbi_expect_rank(const ebb_call *call, int input, int lowest, int highest)
{
    const ebb_shape *shape = &call->inputs[input]->shape;
    if (shape->rank >= lowest && shape->rank <= highest)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, input_name(call, input),
                      "it is %s, and its rank must be %s%d", SHAPE_TEXT(*shape),
                      lowest == highest      ? ""
                      : shape->rank < lowest ? "at least "
                                             : "at most ",
                      shape->rank < lowest ? lowest : highest);
}

ebb_status ebbi_shape_attribute(const ebb_call *call, int attribute, ebb_shape *shape)
{
    ebb_integers sizes = call->attributes[attribute].integers;
    shape->rank = 0;
    if (sizes.count > EBB_MAX_RANK)
        return ebb_reject(call, EBB_ERROR_SHAPE, call->op->attributes[attribute].name,
                          "rank %d is outside 0 to %d", sizes.count, EBB_MAX_RANK);
    for (; shape->rank < sizes.count; shape->rank++)
        shape->sizes[shape->rank] = sizes.items[shape->rank];
    return EBB_OK;
}

bool ebbi_broadcast_shapes(const ebb_shape *a, const ebb_shape *b, ebb_shape *result)
{
    result->rank = (int)maximum(a->rank, b->rank);
    for (int back = 1; back <= result->rank; back++) {
        int64_t from_a = back <= a->rank ? a->sizes[a->rank - back] : 1;
        int64_t from_b = back <= b->rank ? b->sizes[b->rank - back] : 1;
        if (from_a != 1 && from_b != 1 && !sizes_agree(from_a, from_b))
            return false;
        bool b_decides = from_a == 1 || (from_b != 1 && !is_known(from_a));
        result->sizes[result->rank - back] = b_decides ? from_b : from_a;
    }
    return true;
}

int64_t ebbi_known_product(const ebb_shape *shape, int first, int end)
{
    for (int dim = first; dim < end; dim++)
        if (!is_known(shape->sizes[dim]))
            return EBB_UNKNOWN_SIZE;
    return size_product(shape, first, end);
}

void ebbi_insert_dim(ebb_array *array, int dim)
{
    size_t bytes = (size_t)(array->shape.rank++ - dim) * sizeof(int64_t);
    memmove(&array->shape.sizes[dim + 1], &array->shape.sizes[dim], bytes);
    memmove(&array->strides[dim + 1], &array->strides[dim], bytes);
    array->shape.sizes[dim] = 1;
    array->strides[dim] = 1;
}

void ebbi_remove_dim(ebb_array *array, int dim)
{
    size_t bytes = (size_t)(--array->shape.rank - dim) * sizeof(int64_t);
    memmove(&array->shape.sizes[dim], &array->shape.sizes[dim + 1], bytes);
    memmove(&array->strides[dim], &array->strides[dim + 1], bytes);
}

ebb_status ebbi_infer_same(ebb_call *call)
{
    return set_output(call, call->inputs[0]->dtype, &call->inputs[0]->shape);
}

ebb_status ebbi_infer_pair(ebb_call *call)
{
    TRY(ebbi_check_floating(call, 0, ALSO(1)));
    TRY(ebbi_expect_shape(call, 1, &call->inputs[0]->shape));
    return ebbi_infer_same(call);
}

bool ebbi_view_whole(ebb_call *call, bool possible)
{
    if (possible)
        *call->outputs[0] = *call->inputs[0];
    return possible;
}
