/* index, index_put, and nonzero, which turns their masks into indices. */
#include "ops/common/composite.h"
#include "ops/index/indices.h"
#include "runtime/export.h"

enum { X };
enum { INDICES = EBB_VARIADIC | EBB_DISPENSABLE | EBB_NO_GRADIENT | EBB_INDICES | EBB_FROM_END };

/* Lists the `count` true flags, a row at a time. Every position is written, and only a true one is
 * kept, so no branch depends on a flag. */
static void list_indices(const ebb_array *flags, int64_t *indices, int64_t count)
{
    const int rank = flags->shape.rank, last = rank - 1;
    const int64_t length = rank ? flags->shape.sizes[last] : 0;
    int64_t index[EBB_MAX_RANK] = {0}, found = 0;
    for (const uint8_t *row = flags->data; rank && found < count; row += length) {
        const int64_t first = found;
        for (int64_t at = 0; at < length && found < count; at++) {
            indices[found * rank + last] = at;
            found += row[at] != 0;
        }
        for (int dim = 0; dim < last; dim++)
            for (int64_t entry = first; entry < found; entry++)
                indices[entry * rank + dim] = index[dim];
        for (int dim = last - 1; dim >= 0 && ++index[dim] == flags->shape.sizes[dim]; dim--)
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
    const ebb_array *flags = ebbi_pin_briefly(mask), *indices = ebb_pin(outputs[0], EBB_WRITE);
    if (flags && indices)
        list_indices(flags, indices->data, count);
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

static bool is_mask(const ebb_array *index)
{
    return index && (index->dtype == EBB_BOOL || index->dtype == EBB_UINT8);
}

/* Writing one number by one mask needs no list of indices. */
static bool is_masked_fill(const ebb_call *call)
{
    const ebb_array *values = call->inputs[PUT_VALUES];
    return call->input_count == PUT_INDICES + 1 && is_mask(call->inputs[PUT_INDICES]) &&
           !call->attributes[0].flag && values->shape.rank == 0 &&
           values->dtype == call->inputs[X]->dtype;
}

static ebb_status fill_by_mask(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    const ebb_shape *shape = &call->inputs[PUT_INDICES]->shape;
    TRY(check_mask(call, shape, 0));
    ebb_tensor mask = in_dtype(inputs[PUT_INDICES], EBB_BOOL);
    for (int dim = shape->rank; dim < call->inputs[X]->shape.rank; dim++)
        mask = ebb_unsqueeze(mask, -1);
    return give_output(outputs,
                       APPLY_AS_CALLED(masked_fill, NULL, inputs[X], mask, inputs[PUT_VALUES]));
}

static ebb_status index_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    bool reading = call->op == &ebbi_op_index;
    if (!reading && call->inputs[X]->shape.rank > 0 && is_masked_fill(call))
        return fill_by_mask(call, inputs, outputs);
    int first = reading ? X + 1 : PUT_INDICES, count = first;
    ebb_tensor arguments[PUT_INDICES + EBB_MAX_RANK] = {inputs[X], inputs[X + 1]};
    for (int input = first; input < call->input_count; input++) {
        const ebb_array *index = call->inputs[input];
        if (count - first == call->inputs[X]->shape.rank)
            return ebb_reject(call, EBB_ERROR_INDEX, "indices", "they are too many for shape %s",
                              SHAPE_TEXT(call->inputs[X]->shape));
        if (!is_mask(index)) {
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
