/* gather, scatter and index_select. Reading and writing along one dimension. Each op saves only
 * its index. */
#include "ops/index/indices.h"
#include "ops/kernels/loops/copy.h"

enum { X, INDEX, SOURCE };

/* clang-format off */
#define DIM_ATTRIBUTE {{"dim", EBB_ATTRIBUTE_DIM, .required = true, .before_input = INDEX}}
/* clang-format on */

static int dim_of(const ebb_call *call)
{
    return wrap_dim(call->attributes[0].integer, call->inputs[X]->shape.rank);
}

static ebb_status index_select_infer(ebb_call *call)
{
    ebb_shape shape = call->inputs[X]->shape;
    int dim = 0;
    TRY(ebbi_expect_rank(call, X, 1, EBB_MAX_RANK));
    TRY(ebbi_expect_rank(call, INDEX, 0, 1));
    TRY(ebbi_check_dim(call, 0, &shape, &dim));
    TRY(ebbi_check_index_dtype(call, INDEX, "index"));
    shape.sizes[dim] = size_along(call->inputs[INDEX], 0);
    return set_output(call, call->inputs[X]->dtype, &shape);
}

/* Indices that are a few arithmetic progressions, as those of a padded border are, select strided
 * slices, which are copied faster than gathered. False for others, with nothing done. */
static bool copy_progressions(ebb_call *call, const ebb_array *indices)
{
    enum { MOST_PROGRESSIONS = 4, FEWEST_INDICES = 16 };
    const int64_t *places = indices->data, count = indices->shape.sizes[0];
    ebb_array from = *call->inputs[X], to = *call->outputs[0];
    if (count < FEWEST_INDICES || indices->strides[0] != 1 || from.shape.rank == 0 ||
        element_count(&to.shape) < CHEAP_GRAIN)
        return false;
    int64_t starts[MOST_PROGRESSIONS + 1] = {0};
    int found = 0;
    for (int64_t end = 0; end < count; starts[++found] = end) {
        if (found == MOST_PROGRESSIONS)
            return false;
        const int64_t start = end;
        for (end = minimum(start + 2, count);
             end < count && places[end] - places[end - 1] == places[start + 1] - places[start];)
            end++;
    }
    const int dim = dim_of(call);
    const int64_t stride = from.strides[dim];
    for (int index = 0; index < found; index++) {
        const int64_t start = starts[index], length = starts[index + 1] - start;
        from.shape.sizes[dim] = to.shape.sizes[dim] = length;
        from.strides[dim] = length > 1 ? stride * (places[start + 1] - places[start]) : 0;
        from.data = element_at(call->inputs[X], places[start] * stride);
        to.data = element_at(call->outputs[0], start * to.strides[dim]);
        ebbi_copy(machine_of(call), &to, &from);
    }
    return true;
}

static ebb_status index_select_forward(ebb_call *call)
{
    ebb_array indices;
    TRY(ebbi_read_indices(call, call->inputs[INDEX], "index", &call->inputs[X]->shape, dim_of(call),
                          false, &indices));
    if (indices.shape.rank == 0)
        ebbi_insert_dim(&indices, 0);
    if (!copy_progressions(call, &indices))
        ebbi_gather_along(call, call->inputs[X], dim_of(call), &indices);
    return EBB_OK;
}

static void index_select_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    ebbi_give_gathered(call, X, wrap_dim(call->attributes[0].integer, ebb_rank(gradient)),
                       ebb_flatten(ebb_saved_input(call, INDEX), 0, -1), gradient);
}

const ebb_op ebbi_op_index_select = {
    .name = "index_select",
    .flags = EBB_OP_ANY_DTYPE,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [INDEX] = {"index", INDEX_SLOT}},
    .attributes = DIM_ATTRIBUTE,
    .infer = index_select_infer,
    .forward = index_select_forward,
    .backward = index_select_backward,
    .doc = "The entries `index` along dim.",
};

/* Checks that an input has the index's rank, and its sizes at least, in all but dimension `spared`.
 */
static ebb_status expect_room(const ebb_call *call, int input, int spared)
{
    const ebb_array *own = call->inputs[input], *index = call->inputs[INDEX];
    bool has_rank = maximum(own->shape.rank, 1) == maximum(index->shape.rank, 1), fits = has_rank;
    for (int dim = 0; fits && dim < maximum(own->shape.rank, 1); dim++)
        fits = dim == spared || !is_known(size_along(own, dim)) ||
               size_along(index, dim) <= size_along(own, dim);
    if (fits)
        return EBB_OK;
    return ebb_reject(call, EBB_ERROR_SHAPE, "index",
                      "it is %s, which does not fit in %s, which is %s%s", SHAPE_TEXT(index->shape),
                      call->op->inputs[input].name, SHAPE_TEXT(own->shape),
                      has_rank ? "" : ": their ranks must be equal");
}

static ebb_status check_index(const ebb_call *call)
{
    int dim = 0;
    TRY(ebbi_check_dim(call, 0, &call->inputs[X]->shape, &dim));
    TRY(ebbi_check_index_dtype(call, INDEX, "index"));
    return expect_room(call, X, dim);
}

/* The corner of an array that has the index's shape. A scalar repeats. */
static ebb_array corner_of(const ebb_array *array, const ebb_array *index)
{
    ebb_array corner = *array;
    corner.shape = index->shape;
    for (int dim = array->shape.rank; dim < index->shape.rank; dim++)
        corner.strides[dim] = 0;
    return corner;
}

static ebb_status move_along(ebb_call *call, const ebb_array *whole, const ebb_array *gathered,
                             enum movement movement)
{
    const ebb_array *index = call->inputs[INDEX];
    int dim = dim_of(call);
    struct indexed indexed = {corner_of(gathered, index), corner_of(whole, index),
                              .dims = 1u << dim};
    indexed.index_stride = whole->shape.rank > 0 ? whole->strides[dim] : 0;
    indexed.index_count = size_along(whole, dim);
    indexed.whole.strides[dim] = 0;
    TRY(ebbi_read_indices(call, index, "index", &whole->shape, dim, false, &indexed.indices));
    return ebbi_run_movement(call, X, &indexed, movement);
}

static ebb_status gather_infer(ebb_call *call)
{
    TRY(check_index(call));
    return set_output(call, call->inputs[X]->dtype, &call->inputs[INDEX]->shape);
}

static ebb_status gather_forward(ebb_call *call)
{
    return move_along(call, call->inputs[X], call->outputs[0], MOVE_GATHER);
}

static void gather_backward(ebb_backward_call *call)
{
    ebb_give_gradient(call, X,
                      APPLY(scatter_add, call->attributes, ebbi_partial_or_zeros(call, X),
                            ebb_saved_input(call, INDEX), ebb_output_gradient(call, 0)));
}

const ebb_op ebbi_op_gather = {
    .name = "gather",
    .flags = EBB_OP_ANY_DTYPE,
    .inputs = {[X] = {"x", FORWARD_ONLY}, [INDEX] = {"index", INDEX_SLOT}},
    .attributes = DIM_ATTRIBUTE,
    .infer = gather_infer,
    .forward = gather_forward,
    .backward = gather_backward,
    .doc = "For dim 1, result[i][j] = x[i][index[i][j]].",
};

static ebb_status scatter_infer(ebb_call *call)
{
    TRY(check_index(call));
    TRY(ebbi_expect_dtype(call, SOURCE, call->inputs[X]->dtype));
    if (call->inputs[SOURCE]->shape.rank > 0)
        TRY(expect_room(call, SOURCE, -1));
    return ebbi_infer_same(call);
}

static ebb_status scatter_forward(ebb_call *call)
{
    return move_along(call, call->outputs[0], call->inputs[SOURCE],
                      call->op == &ebbi_op_scatter ? MOVE_SCATTER : MOVE_SCATTER_ADD);
}

/* As in PyTorch, an element that a later one overwrote still gets that position's gradient. */
static void scatter_backward(ebb_backward_call *call)
{
    ebb_tensor gradient = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, SOURCE)) {
        ebb_tensor gathered =
            APPLY(gather, call->attributes, ebb_borrow(gradient), lent_input(call, INDEX));
        ebb_tensor like = ebb_input_like(call, SOURCE);
        ebb_give_gradient(call, SOURCE,
                          ebb_rank(like) == 0 ? ebb_sum(gathered)
                                              : APPLY(resize_as, NULL, gathered, like));
    }
    if (call->op == &ebbi_op_scatter && ebb_wants_gradient(call, X))
        gradient = APPLY(scatter, call->attributes, gradient, ebb_saved_input(call, INDEX),
                         scalar_beside(gradient, 0));
    ebb_give_gradient(call, X, gradient);
}

#define SCATTER_OP(op, text, index_readers)                                          \
    const ebb_op ebbi_op_##op = {                                                    \
        .name = #op,                                                                 \
        .doc = (text),                                                               \
        .flags = EBB_OP_IN_PLACE | EBB_OP_ANY_DTYPE,                                 \
        .inputs =                                                                    \
            {                                                                        \
                [X] = {"x", MAPPED | EBB_NO_NEED_BUFFER},                            \
                [INDEX] = {"index", INDEX_SLOT, index_readers},                      \
                [SOURCE] = {"source", FORWARD_ONLY | EBB_NUMBER},                    \
            },                                                                       \
        .attributes = DIM_ATTRIBUTE,                                                 \
        .infer = scatter_infer,                                                      \
        .forward = scatter_forward,                                                  \
        .backward = scatter_backward,                                                \
    };                                                                               \
    BOTH_FORMS(op, op, (ebb_tensor x, int dim, ebb_tensor index, ebb_tensor source), \
               (x, index, source), EBB_VALUES({.integer = dim}))

SCATTER_OP(scatter, "For dim 1, x with x[i][index[i][j]] = source[i][j].", 0)
SCATTER_OP(scatter_add, "As scatter, but adds.", EBB_GRAD_OF(SOURCE))

ebb_tensor ebb_index_select(ebb_tensor x, int dim, ebb_tensor index)
{
    return APPLY(index_select, EBB_VALUES({.integer = dim}), x, index);
}

ebb_tensor ebb_gather(ebb_tensor x, int dim, ebb_tensor index)
{
    return APPLY(gather, EBB_VALUES({.integer = dim}), x, index);
}
