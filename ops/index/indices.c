/* Bounds checks of index tensors, and the gather and scatter-add that the indexing ops share. */
#include "ops/index/indices.h"

#include "ops/kernels/loops/copy.h"

ebb_status ebbi_check_index_dtype(const ebb_call *call, int input, const char *name)
{
    ebb_dtype dtype = call->inputs[input]->dtype;
    if (dtype == EBB_INT64 || dtype == EBB_INT32)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_DTYPE, name, "it is %s, and must be int64 or int32",
                      ebb_dtype_name(dtype));
}

ebb_status ebbi_read_indices(ebb_call *call, const ebb_array *index, const char *name,
                             const ebb_shape *whole, int dim, bool from_end, ebb_array *indices)
{
    int64_t count = element_count(&index->shape), size = whole->rank > 0 ? whole->sizes[dim] : 1;
    *indices = *index;
    indices->dtype = EBB_INT64;
    ebbi_set_contiguous(indices);
    if (from_end || index->dtype != EBB_INT64 || !ebbi_is_contiguous(index)) {
        indices->data = ebb_scratch(call, count, sizeof(int64_t));
        if (!indices->data)
            return ebb_check(call->context);
        ebbi_copy(machine_of(call), indices, index);
    }
    int64_t *numbers = indices->data;
    for (int64_t position = 0; position < count; position++) {
        if (numbers[position] < (from_end ? -size : 0) || numbers[position] >= size)
            return ebb_reject(call, EBB_ERROR_INDEX, name,
                              "%" PRId64 ", at place %" PRId64
                              ", is out of range for dimension %d of %s",
                              numbers[position], position, dim, SHAPE_TEXT(*whole));
        if (numbers[position] < 0)
            numbers[position] += size;
    }
    return EBB_OK;
}

void ebbi_give_gathered(ebb_backward_call *call, int x, int dim, ebb_tensor index,
                        ebb_tensor gradient)
{
    ebb_tensor inputs[PUT_INDICES + EBB_MAX_RANK] = {ebbi_partial_or_zeros(call, x), gradient};
    inputs[PUT_INDICES + dim] = index;
    ebb_give_gradient(
        call, x, ebb_apply(&ebbi_op_put_add, (ebb_tensors){inputs, PUT_INDICES + dim + 1}, NULL));
}

void ebbi_gather_along(ebb_call *call, const ebb_array *whole, int dim, const ebb_array *indices)
{
    struct indexed indexed = {*call->outputs[0], *whole, *indices, whole->strides[dim]};
    ebbi_remove_dim(&indexed.whole, dim);
    for (int count = 0; count < indices->shape.rank; count++)
        ebbi_insert_dim(&indexed.whole, dim);
    for (int after = dim + 1; after < whole->shape.rank; after++)
        ebbi_insert_dim(&indexed.indices, indexed.indices.shape.rank);
    ebbi_move_indexed(machine_of(call), &indexed, MOVE_GATHER);
}

ebb_status ebbi_run_movement(ebb_call *call, int first, const struct indexed *indexed,
                             enum movement movement)
{
    bool sorts = movement == MOVE_SCATTER_ADD && is_narrow(indexed->whole.dtype);
    struct ordered_term *terms =
        sorts ? ebb_scratch(call, ebbi_count_ordered_terms(indexed), sizeof *terms) : NULL;
    TRY(ebb_check(call->context));
    if (movement != MOVE_GATHER)
        ebbi_start_from_partial(call, first);
    if (sorts)
        ebbi_scatter_add_narrow(machine_of(call), indexed, terms);
    else
        ebbi_move_indexed(machine_of(call), indexed, movement);
    return EBB_OK;
}
