/* index, index_put, and nonzero, which turns their masks into indices. */
#include "ops/common/composite.h"
#include "ops/index/indices.h"

enum { X };
enum { INDICES = EBB_VARIADIC | EBB_DISPENSABLE | EBB_NO_GRADIENT | EBB_INDICES | EBB_FROM_END };

static void list_indices(const ebb_array *flags, int64_t *indices)
{
    int64_t index[EBB_MAX_RANK] = {0};
    for (int64_t position = 0; position < element_count(&flags->shape); position++) {
        for (int dim = 0; ((const uint8_t *)flags->data)[position] && dim < flags->shape.rank;
             dim++)
            *indices++ = index[dim];
        for (int dim = flags->shape.rank - 1; dim >= 0 && ++index[dim] == flags->shape.sizes[dim];
             dim--)
            index[dim] = 0;
    }
}

/* Its size is in the data. */
static ebb_status nonzero_infer(ebb_call *call)
{
    return set_output(call, EBB_INT64, &EBB_SHAPE(EBB_UNKNOWN_SIZE, call->inputs[X]->shape.rank));
}

static ebb_status nonzero_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_tensor mask = ebb_borrow(ebb_contiguous(ebb_cast(inputs[X], EBB_BOOL)));
    int64_t count = ebb_item_integer(ebb_sum(mask));
    outputs[0] = ebb_empty(call->context, EBB_SHAPE(count, call->inputs[X]->shape.rank), EBB_INT64);
    const ebb_array *flags = ebb_pin(mask, EBB_READ), *indices = ebb_pin(outputs[0], EBB_WRITE);
    if (flags && indices)
        list_indices(flags, indices->data);
    ebb_unpin(flags);
    ebb_unpin(indices);
    return EBB_OK;
}

const ebb_op ebbi_op_nonzero = {
    .name = "nonzero",
    .flags = EBB_OP_NO_GRADIENT,
    .inputs = {[X] = {"x", EBB_NO_NEED_BUFFER}},
    .outputs = {{"output", EBB_NO_NEED_BUFFER | EBB_INDICES}},
    .infer = nonzero_infer,
    .compose = nonzero_compose,
    .doc = "int64 [n, rank]: the index of each element that is not 0.",
};

static ebb_status check_mask(const ebb_call *call, const ebb_shape *mask, int first_dim)
{
    const ebb_shape *whole = &call->inputs[X]->shape;
    bool fits = mask->rank > 0 && first_dim + mask->rank <= whole->rank;
    for (int dim = 0; fits && dim < mask->rank; dim++)
        fits = sizes_agree(mask->sizes[dim], whole->sizes[first_dim + dim]);
    if (fits)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_INDEX, "indices",
                      "a mask of %s does not fit %s from dimension %d on", SHAPE_TEXT(*mask),
                      SHAPE_TEXT(*whole), first_dim);
}

static ebb_status index_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    bool reading = call->op == &ebbi_op_index;
    int first = reading ? X + 1 : PUT_INDICES, count = first;
    ebb_tensor arguments[PUT_INDICES + EBB_MAX_RANK] = {inputs[X], inputs[X + 1]};
    for (int input = first; input < call->input_count; input++) {
        const ebb_array *index = call->inputs[input];
        if (count - first == call->inputs[X]->shape.rank)
            return ebb_reject(call, EBB_ERROR_INDEX, "indices", "they are too many for shape %s",
                              SHAPE_TEXT(call->inputs[X]->shape));
        if (!index || (index->dtype != EBB_BOOL && index->dtype != EBB_UINT8)) {
            arguments[count++] = inputs[input];
            continue;
        }
        TRY(check_mask(call, &index->shape, count - first));
        ebb_tensor indices = ebb_borrow(ebb_nonzero(inputs[input]));
        for (int dim = 0; dim < index->shape.rank; dim++)
            arguments[count++] = ebb_select(indices, 1, dim);
    }
    const ebb_op *op = reading                    ? &ebbi_op_pick
                       : call->attributes[0].flag ? &ebbi_op_put_add
                                                  : &ebbi_op_put;
    return give_output(outputs, ebb_apply_with(op, (ebb_tensors){arguments, count}, NULL,
                                               &(ebb_apply_options){.in_place = call->in_place}));
}

const ebb_op ebbi_op_index = {
    .name = "index",
    .flags = EBB_OP_COMPOSITE,
    .inputs = {[X] = {"x"}, {"indices", INDICES}},
    .compose = index_compose,
    .doc = "NumPy's indexing by tensors of indices and by masks.",
};

const ebb_op ebbi_op_index_put = {
    .name = "index_put",
    .flags = EBB_OP_COMPOSITE | EBB_OP_IN_PLACE,
    .inputs = {[PUT_X] = {"x"},
               [PUT_VALUES] = {"values", EBB_NUMBER},
               [PUT_INDICES] = {"indices", INDICES}},
    .attributes = {{"accumulate", EBB_ATTRIBUTE_FLAG}},
    .compose = index_compose,
    .doc = "x with `values` written to the elements that `index` would read, or added to them.",
};

ebb_tensor ebb_nonzero(ebb_tensor x)
{
    return APPLY(nonzero, NULL, x);
}

ebb_tensor ebb_index(ebb_tensor x, ebb_tensors indices)
{
    return ebbi_apply_joined(&ebbi_op_index, EBB_TENSORS(x), indices, NULL, (ebb_apply_options){0});
}

ebb_tensor ebb_index_put(ebb_tensor x, ebb_tensors indices, ebb_tensor values, bool accumulate)
{
    return ebbi_apply_joined(&ebbi_op_index_put, EBB_TENSORS(x, values), indices,
                             EBB_VALUES({.flag = accumulate}), (ebb_apply_options){0});
}

ebb_tensor ebb_index_put_(ebb_tensor x, ebb_tensors indices, ebb_tensor values, bool accumulate)
{
    return ebbi_apply_joined(&ebbi_op_index_put, EBB_TENSORS(x, values), indices,
                             EBB_VALUES({.flag = accumulate}),
                             (ebb_apply_options){.in_place = true});
}

COMPOSITE_OP(masked_select, 0,
             "The elements of x where the bool mask is true, as a vector in row-major order. The "
             "two broadcast.",
             TENSOR(x), TENSOR(mask))
{
    ebb_shape shape;
    if (ebbi_expect_dtype(call, 1, EBB_BOOL))
        return ebb_failed(call->context);
    REQUIRE(ebbi_broadcast_shapes(&call->inputs[0]->shape, &call->inputs[1]->shape, &shape),
            EBB_ERROR_SHAPE, "mask", "it is %s, which does not broadcast with %s",
            SHAPE_TEXT(call->inputs[1]->shape), SHAPE_TEXT(call->inputs[0]->shape));
    return ebb_index(ebb_flatten(ebb_expand(x, shape), 0, -1),
                     EBB_TENSORS(ebb_flatten(ebb_expand(mask, shape), 0, -1)));
}
