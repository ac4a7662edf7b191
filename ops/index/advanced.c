/* NumPy's advanced indexing, as the ops pick, put and put_add: reading and writing by integer
 * indices, one or none for each dimension. They save only the indices. index and index_put bring
 * masks to this form. */
#include "autograd/kernel_call.h"
#include "ops/common/slabs.h"
#include "ops/index/indices.h"
#include "ops/kernels/loops/copy.h"

enum { X };
enum { PICK_INDICES = X + 1 };
enum { INDICES = INDEX_SLOT | EBB_VARIADIC | EBB_DISPENSABLE };

struct selection {
    int first_input;
    unsigned dims;     /* those of `x` that have an index */
    ebb_shape indices; /* what the indices broadcast to */
    int start;         /* where that stands in the gathered shape */
    ebb_shape gathered;
};

static ebb_status describe(const ebb_call *call, struct selection *selection)
{
    const ebb_shape *whole = &call->inputs[X]->shape;
    int first = call->op == &ebbi_op_pick ? PICK_INDICES : PUT_INDICES, last = -1;
    *selection = (struct selection){first, .start = -1};
    for (int dim = 0; dim < call->input_count - first; dim++) {
        const ebb_array *index = call->inputs[first + dim];
        const ebb_shape so_far = selection->indices;
        if (!index)
            continue;
        if (dim >= whole->rank)
            return ebb_reject(call, EBB_ERROR_INDEX, "indices", "they are too many for shape %s",
                              SHAPE_TEXT(*whole));
        TRY(ebbi_check_index_dtype(call, first + dim, "indices"));
        if (!ebbi_broadcast_shapes(&so_far, &index->shape, &selection->indices))
            return ebb_reject(call, EBB_ERROR_INDEX, "indices", "shapes %s and %s do not broadcast",
                              SHAPE_TEXT(so_far), SHAPE_TEXT(index->shape));
        selection->start = last < 0 ? dim : last == dim - 1 ? selection->start : 0;
        selection->dims |= 1u << dim;
        last = dim;
    }
    if (last < 0)
        return ebb_reject(call, EBB_ERROR_ARGUMENT, "indices", "at least one is required");
    if (whole->rank - __builtin_popcount(selection->dims) + selection->indices.rank > EBB_MAX_RANK)
        return ebb_reject(call, EBB_ERROR_SHAPE, "indices", "the result's rank would be above %d",
                          EBB_MAX_RANK);
    ebb_shape *gathered = &selection->gathered;
    for (int dim = 0; dim < whole->rank; dim++) {
        for (int own = 0; dim == selection->start && own < selection->indices.rank; own++)
            gathered->sizes[gathered->rank++] = selection->indices.sizes[own];
        if (!(selection->dims >> dim & 1))
            gathered->sizes[gathered->rank++] = whole->sizes[dim];
    }
    return ebbi_check_open_shape(call->context, call->op->name, "indices", gathered);
}

/* total = so_far + indices * stride */
static void add_scaled_indices(const struct chunk *chunk)
{
    const int64_t stride = *(const int64_t *)chunk->parameters;
    const int64_t *so_far = chunk->operands[1], *indices = chunk->operands[2];
    for (int64_t index = 0, count = chunk->count; index < count; index++)
        ((int64_t *)chunk->operands[0])[index] = so_far[index] + indices[index] * stride;
}

/* Adds the indices up into offsets in `whole`, and lines the three arrays up. A single index serves
 * as it is. */
static ebb_status locate(ebb_call *call, const ebb_array *whole, const ebb_array *gathered,
                         struct indexed *indexed)
{
    struct selection selection;
    TRY(describe(call, &selection));
    *indexed =
        (struct indexed){*gathered, *whole, {.dtype = EBB_INT64, .shape = selection.indices}, 1};
    ebb_array *offsets = &indexed->indices;
    const bool is_single = __builtin_popcount(selection.dims) == 1;
    if (!is_single) {
        ebbi_set_contiguous(offsets);
        offsets->data = ebb_scratch(call, element_count(&offsets->shape), sizeof(int64_t));
        if (!offsets->data)
            return ebb_check(call->context);
        ebbi_fill(machine_of(call), offsets, 0);
        /* Offsets in the last dimensions of a contiguous array are indices into one flat run. */
        const int first = __builtin_ctz(selection.dims), rank = whole->shape.rank;
        if (ebbi_is_contiguous(whole) && __builtin_popcount(selection.dims) == rank - first)
            indexed->index_count = size_product(&whole->shape, first, rank);
    }
    for (int dim = whole->shape.rank - 1; dim >= 0; dim--) {
        ebb_array indices;
        if (!(selection.dims >> dim & 1))
            continue;
        TRY(ebbi_read_indices(call, call->inputs[selection.first_input + dim], "indices",
                              &whole->shape, dim, true, &indices));
        if (is_single) {
            *offsets = indices;
            indexed->index_count = whole->shape.sizes[dim];
            indexed->index_stride = whole->strides[dim];
        } else {
            ebbi_map(machine_of(call), &(struct map){.kernel = add_scaled_indices,
                                                     .parameters = &whole->strides[dim],
                                                     .operands = {offsets, offsets, &indices}});
        }
        ebbi_remove_dim(&indexed->whole, dim);
    }
    for (int own = 0; own < selection.indices.rank; own++) {
        ebbi_insert_dim(&indexed->whole, selection.start);
        indexed->dims |= 1u << (selection.start + own);
    }
    while (selection.start + offsets->shape.rank < selection.gathered.rank)
        ebbi_insert_dim(offsets, offsets->shape.rank);
    indexed->gathered.shape = selection.gathered;
    for (int back = 1, rank = selection.gathered.rank; back <= rank; back++) {
        int own = gathered->shape.rank - back;
        indexed->gathered.strides[rank - back] =
            own < 0 || gathered->shape.sizes[own] == 1 ? 0 : gathered->strides[own];
    }
    return EBB_OK;
}

/* Applies one of these ops to the given inputs, and then the node's indices. */
static ebb_tensor apply_again(ebb_backward_call *call, const ebb_op *op, ebb_tensors inputs)
{
    int first = call->op == &ebbi_op_pick ? PICK_INDICES : PUT_INDICES;
    ebb_tensor indices[EBB_MAX_RANK];
    int count = (int)minimum(call->input_count - first, EBB_MAX_RANK);
    for (int dim = 0; dim < count; dim++)
        indices[dim] = lent_input(call, first + dim);
    return ebbi_apply_joined(op, inputs, (ebb_tensors){indices, count}, NULL,
                             (ebb_apply_options){0});
}

static ebb_status pick_infer(ebb_call *call)
{
    struct selection selection;
    TRY(describe(call, &selection));
    return set_output(call, call->inputs[X]->dtype, &selection.gathered);
}

static ebb_status pick_at_once(ebb_call *call)
{
    struct indexed indexed;
    TRY(locate(call, call->inputs[X], call->outputs[0], &indexed));
    ebbi_move_indexed(machine_of(call), &indexed, MOVE_GATHER);
    return EBB_OK;
}

/* Several indices are added up into offsets, which can be larger than the result. So many of them
 * are taken in slabs along their first dimension, after all have been checked. */
static ebb_status pick_in_slabs(ebb_call *call, const struct selection *selection, int64_t step)
{
    const ebb_call given = *call;
    const ebb_array *inputs[PICK_INDICES + EBB_MAX_RANK] = {given.inputs[X]};
    ebb_array checked[EBB_MAX_RANK] = {0}, slabs[EBB_MAX_RANK], result, *output = &result;
    const int count = (int)minimum(given.input_count - PICK_INDICES, EBB_MAX_RANK);
    for (int dim = 0; dim < count; dim++) {
        const ebb_array *index = given.inputs[PICK_INDICES + dim];
        if (!index)
            continue;
        TRY(ebbi_read_indices(call, index, "indices", &inputs[X]->shape, dim, true, &checked[dim]));
        slabs[dim] = checked[dim];
        inputs[PICK_INDICES + dim] = &slabs[dim];
    }
    const void *mark = ebbi_mark_scratch(call);
    const int64_t rows = selection->indices.sizes[0];
    call->inputs = inputs;
    call->input_count = PICK_INDICES + count;
    call->outputs = &output;
    for (int64_t first = 0; first < rows && !ebb_check(call->context); first += step) {
        const int64_t length = minimum(step, rows - first);
        for (int dim = 0; dim < count; dim++)
            if (inputs[PICK_INDICES + dim] && checked[dim].shape.rank == selection->indices.rank &&
                checked[dim].shape.sizes[0] == rows)
                slabs[dim] = slice_of(checked[dim], 0, first, length);
        result = slice_of(*given.outputs[0], selection->start, first, length);
        pick_at_once(call);
        ebbi_free_scratch_since(call, mark);
    }
    *call = given;
    return ebb_check(call->context);
}

static ebb_status pick_forward(ebb_call *call)
{
    struct selection selection;
    TRY(describe(call, &selection));
    const int64_t count = element_count(&selection.indices);
    const int64_t most = (int64_t)CHEAP_GRAIN * machine_of(call).pool->thread_count;
    if (__builtin_popcount(selection.dims) == 1 || count <= 2 * most)
        return pick_at_once(call);
    return pick_in_slabs(call, &selection,
                         divide_up(selection.indices.sizes[0], divide_up(count, most)));
}

static void pick_backward(ebb_backward_call *call)
{
    ebb_give_gradient(
        call, X,
        apply_again(call, &ebbi_op_put_add,
                    EBB_TENSORS(ebbi_partial_or_zeros(call, X), ebb_output_gradient(call, 0))));
}

const ebb_op ebbi_op_pick = {
    .name = "pick",
    .flags = EBB_OP_HELPER | EBB_OP_ANY_DTYPE,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [PICK_INDICES] = {"indices", INDICES}},
    .infer = pick_infer,
    .forward = pick_forward,
    .backward = pick_backward,
};

static ebb_status put_infer(ebb_call *call)
{
    struct selection selection;
    TRY(describe(call, &selection));
    TRY(ebbi_expect_dtype(call, PUT_VALUES, call->inputs[X]->dtype));
    TRY(ebbi_expect_broadcast(call, PUT_VALUES, &selection.gathered));
    return ebbi_infer_same(call);
}

/* Many 16-bit terms for single elements would need an offset each, and a float32 sum for each
 * element. Instead the offsets are found on the way, in one pass for each half of the result. */
static bool suits_two_passes(const ebb_call *call, const struct selection *selection)
{
    const ebb_array *result = call->outputs[0];
    const int rank = result->shape.rank;
    const int64_t terms = element_count(&selection->indices);
    return call->op == &ebbi_op_put_add && is_narrow(result->dtype) && rank > 1 &&
           rank < MAX_OPERANDS - 1 && __builtin_popcount(selection->dims) == rank &&
           ebbi_is_contiguous(result) && terms > CHEAP_GRAIN &&
           terms >= element_count(&result->shape) / 4;
}

static ebb_status add_in_two_passes(ebb_call *call, const struct selection *selection)
{
    const ebb_array *result = call->outputs[0];
    const int rank = result->shape.rank;
    ebb_array indices[MAX_OPERANDS];
    for (int dim = 0; dim < rank; dim++)
        TRY(ebbi_read_indices(call, call->inputs[PUT_INDICES + dim], "indices", &result->shape, dim,
                              true, &indices[dim]));
    float *sums = ebb_scratch(call, ebbi_count_half_sums(result), sizeof *sums);
    TRY(ebb_check(call->context));
    ebbi_start_from_partial(call, X);
    ebbi_add_to_elements(machine_of(call), result, call->inputs[PUT_VALUES], indices,
                         &selection->indices, sums);
    return EBB_OK;
}

static ebb_status put_forward(ebb_call *call)
{
    struct selection selection;
    if (is_narrow(call->outputs[0]->dtype) && !describe(call, &selection) &&
        suits_two_passes(call, &selection))
        return add_in_two_passes(call, &selection);
    struct indexed indexed;
    TRY(locate(call, call->outputs[0], call->inputs[PUT_VALUES], &indexed));
    return ebbi_run_movement(call, X, &indexed,
                             call->op == &ebbi_op_put ? MOVE_SCATTER : MOVE_SCATTER_ADD);
}

static void put_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, PUT_VALUES))
        ebb_give_gradient(call, PUT_VALUES,
                          apply_again(call, &ebbi_op_pick, EBB_TENSORS(ebb_borrow(gradient))));
    if (call->op == &ebbi_op_put && ebb_wants_gradient(call, X))
        gradient =
            apply_again(call, &ebbi_op_put, EBB_TENSORS(gradient, scalar_beside(gradient, 0)));
    ebb_give_gradient(call, X, gradient);
}

#define PUT_OP(op, index_readers)                                                     \
    const ebb_op ebbi_op_##op = {                                                     \
        .name = #op,                                                                  \
        .flags = EBB_OP_HELPER | EBB_OP_IN_PLACE | EBB_OP_ANY_DTYPE,                  \
        .inputs =                                                                     \
            {                                                                         \
                [PUT_X] = {"x", MAPPED | EBB_NO_NEED_BUFFER},                         \
                [PUT_VALUES] = {"values", FORWARD_ONLY | EBB_BROADCAST | EBB_NUMBER}, \
                [PUT_INDICES] = {"indices", INDICES, index_readers},                  \
            },                                                                        \
        .infer = put_infer,                                                           \
        .forward = put_forward,                                                       \
        .backward = put_backward,                                                     \
    };

PUT_OP(put, 0)
PUT_OP(put_add, EBB_GRAD_OF(PUT_VALUES))
