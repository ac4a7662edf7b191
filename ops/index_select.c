#include "ops/kernels/gather.h"
#include "ops/support.h"

/* In the gradient op, X is the gradient of the picked entries. */
enum { X, INDEX, LIKE, ONTO };

/* clang-format off */
#define DIM_ATTRIBUTE {{"dim", EBB_ATTRIBUTE_DIM, .required = true, .before_input = INDEX}}
/* clang-format on */

static ebb_status picked_shape(const ebb_call *call, int whole, ebb_shape *shape)
{
    const ebb_array *index = call->inputs[INDEX];
    int dim = 0;
    *shape = call->inputs[whole]->shape;
    TRY(ebbi_expect_rank(call, whole, 1, EBB_MAX_RANK));
    TRY(ebbi_expect_rank(call, INDEX, 0, 1));
    TRY(ebbi_check_dim(call, 0, shape, &dim));
    if (index->dtype != EBB_INT64 && index->dtype != EBB_INT32)
        return ebb_reject(call, EBB_ERROR_DTYPE, "index", "it is %s, and must be int64 or int32",
                          ebb_dtype_name(index->dtype));
    shape->sizes[dim] = size_along(index, 0);
    return EBB_OK;
}

static ebb_status describe(const ebb_call *call, const ebb_array *whole, const ebb_array *picked,
                           struct gather *gather)
{
    const ebb_shape *shape = &whole->shape;
    int dim = wrap_dim(call->attributes[0].integer, shape->rank);
    *gather = (struct gather){
        .dtype = whole->dtype,
        .whole = whole->data,
        .picked = picked->data,
        .outer = size_product(shape, 0, dim),
        .size = shape->sizes[dim],
        .count = picked->shape.sizes[dim],
        .inner = size_product(shape, dim + 1, shape->rank),
        .index = call->inputs[INDEX],
    };
    for (int64_t place = 0; place < gather->count; place++) {
        int64_t index = ebbi_index_at(gather->index, place);
        if (index < 0 || index >= gather->size)
            return ebb_reject(call, EBB_ERROR_INDEX, "index",
                              "%" PRId64 ", at place %" PRId64
                              ", is out of range for dimension %d of %s",
                              index, place, dim, SHAPE_TEXT(*shape));
    }
    return EBB_OK;
}

static ebb_status index_select_infer(ebb_call *call)
{
    call->outputs[0]->dtype = call->inputs[X]->dtype;
    return picked_shape(call, X, &call->outputs[0]->shape);
}

static ebb_status index_select_forward(ebb_call *call)
{
    struct gather gather;
    TRY(describe(call, call->inputs[X], call->outputs[0], &gather));
    ebbi_gather(machine_of(call), &gather);
    return EBB_OK;
}

static void index_select_backward(ebb_backward_call *call)
{
    ebb_tensors inputs = EBB_TENSORS(ebb_output_gradient(call, 0), ebb_saved_input(call, INDEX),
                                     ebb_input_like(call, X), ebb_take_partial_gradient(call, X));
    ebb_give_gradient(call, X, ebb_apply(&ebbi_op_index_select_backward, inputs, call->attributes));
}

const ebb_op ebbi_op_index_select = {
    .name = "index_select",
    .inputs = {[X] = {"x", EBB_NO_NEED_BUFFER}, [INDEX] = {"index", EBB_NO_GRADIENT | EBB_INDICES}},
    .attributes = DIM_ATTRIBUTE,
    .infer = index_select_infer,
    .forward = index_select_forward,
    .backward = index_select_backward,
};

static ebb_status scatter_infer(ebb_call *call)
{
    const ebb_shape *whole = &call->inputs[LIKE]->shape;
    ebb_shape picked;
    TRY(ebbi_check_floating(call, X, ALSO(ONTO)));
    TRY(picked_shape(call, LIKE, &picked));
    TRY(ebbi_expect_shape(call, X, &picked));
    TRY(ebbi_expect_shape(call, ONTO, whole));
    return set_output(call, call->inputs[X]->dtype, whole);
}

static ebb_status scatter_forward(ebb_call *call)
{
    struct gather gather;
    TRY(describe(call, call->outputs[0], call->inputs[X], &gather));
    ebbi_start_from_partial(call, ONTO);
    ebbi_scatter_add(machine_of(call), &gather);
    return EBB_OK;
}

static void scatter_backward(ebb_backward_call *call)
{
    ebb_tensor outer = ebb_output_gradient(call, 0);
    if (ebb_wants_gradient(call, X))
        ebb_give_gradient(call, X,
                          ebb_index_select(ebb_borrow(outer), (int)call->attributes[0].integer,
                                           ebb_saved_input(call, INDEX)));
    ebb_give_gradient(call, ONTO, outer);
}

/* `onto`, or zeros like `like`, with the entries of `gradient` added at `index`. */
const ebb_op ebbi_op_index_select_backward = {
    .name = "index_select_backward",
    .flags = EBB_OP_HELPER,
    .inputs =
        {
            [X] = {"gradient", EBB_NO_NEED_BUFFER},
            [INDEX] = {"index", EBB_NO_GRADIENT, EBB_GRAD_OF(X)},
            [LIKE] = {"like", EBB_SHAPE_ONLY},
            [ONTO] = {"onto", PARTIAL},
        },
    .attributes = DIM_ATTRIBUTE,
    .infer = scatter_infer,
    .forward = scatter_forward,
    .backward = scatter_backward,
};

ebb_tensor ebb_index_select(ebb_tensor x, int dim, ebb_tensor index)
{
    return ebb_apply(&ebbi_op_index_select, EBB_TENSORS(x, index), EBB_VALUES({.integer = dim}));
}
