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

/* A contiguous int64 copy in scratch, which has no data on failure. */
static ebb_array copy_of(ebb_call *call, const ebb_array *index)
{
    ebb_array copy = {.dtype = EBB_INT64, .shape = index->shape};
    ebbi_set_contiguous(&copy);
    copy.data = ebb_scratch(call, element_count(&index->shape), sizeof(int64_t));
    if (copy.data)
        ebbi_copy(machine_of(call), &copy, index);
    return copy;
}

/* Whether each index is in [0, size). Both differences are then not negative, and their sign bits
 * are collected with no branch. */
static bool are_in_range(const ebb_array *indices, int64_t size)
{
    struct walk walk;
    ebbi_plan_walk(&walk, &indices, 1, 0);
    const int64_t count = walk.sizes[0], stride = walk.strides[0][0];
    uint64_t signs = 0;
    for (int64_t position = 0; position < walk.count; position += count) {
        const uint64_t *run = (const uint64_t *)indices->data + walk_offset(&walk, 0, position);
        for (int64_t index = 0; index < count; index++)
            signs |= run[index * stride] | ((uint64_t)size - 1 - run[index * stride]);
    }
    return !(signs >> 63);
}

ebb_status ebbi_read_indices(ebb_call *call, const ebb_array *index, const char *name,
                             const ebb_shape *whole, int dim, bool from_end, ebb_array *indices)
{
    const int64_t size = whole->rank > 0 ? whole->sizes[dim] : 1;
    *indices = *index;
    for (int own = 0; own < index->shape.rank; own++) /* an expanded index is read once */
        if (index->strides[own] == 0)
            indices->shape.sizes[own] = minimum(index->shape.sizes[own], 1);
    if (index->dtype != EBB_INT64 || !are_in_range(indices, size)) {
        *indices = copy_of(call, indices);
        int64_t *numbers = indices->data;
        if (!numbers)
            return ebb_check(call->context);
        for (int64_t at = 0, count = element_count(&indices->shape); at < count; at++) {
            if (numbers[at] < (from_end ? -size : 0) || numbers[at] >= size)
                return ebb_reject(call, EBB_ERROR_INDEX, name,
                                  "%" PRId64 ", at place %" PRId64
                                  ", is out of range for dimension %d of %s",
                                  numbers[at], at, dim, SHAPE_TEXT(*whole));
            numbers[at] += numbers[at] < 0 ? size : 0;
        }
    }
    for (int own = 0; own < index->shape.rank; own++)
        if (index->strides[own] == 0)
            indices->strides[own] = 0;
    indices->shape = index->shape;
    return EBB_OK;
}

ebb_status ebbi_make_indices_contiguous(ebb_call *call, ebb_array *indices)
{
    if (!ebbi_is_contiguous(indices))
        *indices = copy_of(call, indices);
    return ebb_check(call->context);
}

void ebbi_give_gathered(ebb_backward_call *call, int x, int dim, ebb_tensor index,
                        ebb_tensor gradient)
{
    ebb_tensor inputs[PUT_INDICES + EBB_MAX_RANK] = {ebbi_partial_or_zeros(call, x), gradient};
    inputs[PUT_INDICES + dim] = index;
    ebb_give_gradient(
        call, x, ebb_apply(&ebbi_op_put_add, (ebb_tensors){inputs, PUT_INDICES + dim + 1}, NULL));
}

ebb_tensor ebbi_number_runs(const ebb_call *call, ebb_tensor boundaries, int64_t count)
{
    ebb_tensor marks =
        ebb_zeros(call->context, EBB_SHAPE(is_known(count) ? count + 1 : count), EBB_INT64);
    boundaries = ebb_cast(boundaries, EBB_INT64);
    boundaries =
        ebb_clamp(boundaries, ebb_integer_for(marks, 0), ebb_integer_for(marks, maximum(count, 0)));
    marks = ebb_scatter_add(marks, 0, boundaries, ebb_integer_for(marks, 1));
    return ebb_slice(ebb_cumsum(marks, 0), 0, 0, -1, 1);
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
