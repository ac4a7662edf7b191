/* The greatest and least elements, and any and all, which are those of bools. The descriptors' user
 * data says which of the two an op seeks. */
#include "ops/kernels/panels.h"
#include "ops/reduction/reduction.h"

enum { X };

static const enum reducer greatest = REDUCE_GREATEST, least = REDUCE_LEAST;

static enum reducer reducer_of(const ebb_op *op)
{
    return *(const enum reducer *)op->user_data;
}

/* max and min have no attributes, and reduce as amax does by default. */
static const ebb_value *attributes_of(const ebb_op *op, const ebb_value *given)
{
    static const ebb_value everything[] = {[DIMS] = {.integers = {0}}, [KEEPDIM] = {.flag = false}};
    return op->attributes[0].name ? given : everything;
}

static ebb_status expect_elements(const ebb_call *call, unsigned dims)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    for (int dim = 0; dim < shape->rank; dim++)
        if ((dims >> dim & 1) && shape->sizes[dim] == 0)
            return ebb_reject(call, EBB_ERROR_INDEX, "dim", "dimension %d of %s is empty", dim,
                              SHAPE_TEXT(*shape));
    return EBB_OK;
}

static ebb_status extreme_infer(ebb_call *call)
{
    ebb_call whole = *call;
    unsigned dims = 0;
    whole.attributes = attributes_of(call->op, call->attributes);
    TRY(ebbi_reduced_dims(&whole, &call->inputs[X]->shape, &dims));
    TRY(expect_elements(call, dims));
    return ebbi_infer_reduced(&whole);
}

static ebb_status extreme_forward(ebb_call *call)
{
    unsigned dims = ~0u;
    if (call->op->attributes[0].name)
        TRY(ebbi_reduced_dims(call, &call->inputs[X]->shape, &dims));
    return ebbi_run_reduce(call, reducer_of(call->op), call->outputs[0]->data, call->inputs[X],
                           dims, 1);
}

/* As in PyTorch, max and min give a NaN the gradient, while with amax and amin nothing wins. */
static void extreme_backward(ebb_backward_call *call)
{
    const ebb_value *attributes = attributes_of(call->op, call->attributes);
    ebb_tensor x = lent_input(call, X);
    ebb_tensor wins = ebb_eq(x, APPLY(unreduce, attributes, ebb_saved_output(call, 0), x));
    if (attributes != call->attributes)
        wins = ebb_bitwise_or(wins, ebb_isnan(x));
    ebb_tensor share =
        ebb_div(ebb_output_gradient(call, 0), APPLY(sum, attributes, ebb_borrow(wins)));
    ebb_give_gradient(call, X, ebb_mul(APPLY(unreduce, attributes, share, x), wins));
}

#define EXTREME_OP(op, text, reducer, ...)        \
    const ebb_op ebbi_op_##op = {                 \
        .name = #op,                              \
        .doc = (text),                            \
        .inputs = {[X] = {"x", EBB_ANY_STRIDES}}, \
        .outputs = {{"output"}},                  \
        .attributes = {__VA_ARGS__},              \
        .infer = extreme_infer,                   \
        .forward = extreme_forward,               \
        .backward = extreme_backward,             \
        .user_data = (void *)&(reducer),          \
    };

EXTREME_OP(amax, "The greatest element over dim. Equal ones share the gradient.", greatest,
           REDUCTION_ATTRIBUTES)
EXTREME_OP(amin, "The least element over dim. Equal ones share the gradient.", least,
           REDUCTION_ATTRIBUTES)
EXTREME_OP(max, "The greatest of all elements.", greatest, {0})
EXTREME_OP(min, "The least of all elements.", least, {0})

static ebb_status place_infer(ebb_call *call)
{
    ebb_array result = *call->inputs[X];
    int dim = 0;
    TRY(ebbi_check_dim(call, DIMS, &result.shape, &dim));
    TRY(expect_elements(call, 1u << dim));
    result.shape.sizes[dim] = 1;
    if (!call->attributes[KEEPDIM].flag && result.shape.rank > 0)
        ebbi_remove_dim(&result, dim);
    return set_output(call, EBB_INT64, &result.shape);
}

static ebb_status place_forward(ebb_call *call)
{
    const ebb_array *x = call->inputs[X];
    int dim = wrap_dim(call->attributes[DIMS].integer, x->shape.rank);
    ebb_array result = *call->outputs[0];
    if (result.shape.rank < x->shape.rank)
        ebbi_insert_dim(&result, dim);
    const struct elementwise_kernels *kernels = ebbi_row_kernels(machine_of(call), x->dtype);
    const struct panel_kernels *reals =
        KERNELS(panel, machine_of(call), x->dtype == EBB_INT64 ? EBB_FLOAT64 : x->dtype);
    const bool is_max = reducer_of(call->op) == REDUCE_GREATEST;
    struct rows rows = {is_max ? kernels->argmax : kernels->argmin, .operands = {&result, x}, dim,
                        size_along(x, dim), .as_stored = !has_real_rows(x, dim)};
    if (!rows.as_stored) {
        rows.kernel = is_max ? reals->row_argmax : reals->row_argmin;
        rows.across = is_max ? reals->argmax : reals->argmin;
    } else if (x->dtype == EBB_INT64 || x->dtype == EBB_INT32) {
        rows.kernel = is_max ? reals->whole_argmax : reals->whole_argmin;
    }
    return ebbi_run_rows(call, &rows);
}

/* Through gather, which saves only the indices. */
static ebb_status along_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    int dim = 0;
    TRY(ebbi_check_dim(call, DIMS, &call->inputs[X]->shape, &dim));
    outputs[1] = (reducer_of(call->op) == REDUCE_GREATEST ? ebb_argmax : ebb_argmin)(
        ebb_borrow(inputs[X]), dim, true);
    outputs[0] = ebb_gather(inputs[X], dim, ebb_borrow(outputs[1]));
    for (int output = 0; output < 2 && !call->attributes[KEEPDIM].flag; output++)
        outputs[output] = ebb_squeeze(outputs[output], EBB_INTEGERS(dim));
    return EBB_OK;
}

#define ARG_OPS(word, reducer)                                                               \
    const ebb_op ebbi_op_arg##word = {                                                       \
        .name = "arg" #word,                                                                 \
        .doc = "The int64 index of the first " #reducer " element along dim.",               \
        .flags = EBB_OP_NO_GRADIENT,                                                         \
        .inputs = {[X] = {"x", FORWARD_ONLY}},                                               \
        .outputs = {{"output", EBB_NO_NEED_BUFFER | EBB_INDICES}},                           \
        .attributes = {{"dim", EBB_ATTRIBUTE_DIM, .required = true},                         \
                       {"keepdim", EBB_ATTRIBUTE_FLAG}},                                     \
        .infer = place_infer,                                                                \
        .forward = place_forward,                                                            \
        .user_data = (void *)&(reducer),                                                     \
    };                                                                                       \
    const ebb_op ebbi_op_##word##_along = {                                                  \
        .name = #word "_along",                                                              \
        .doc = "The " #reducer " element along dim, and its index.",                         \
        .flags = EBB_OP_COMPOSITE,                                                           \
        .inputs = {[X] = {"x"}},                                                             \
        .outputs = {{"values"}, {"indices", EBB_INDICES}},                                   \
        .attributes = {{"dim", EBB_ATTRIBUTE_DIM, .required = true},                         \
                       {"keepdim", EBB_ATTRIBUTE_FLAG}},                                     \
        .compose = along_compose,                                                            \
        .user_data = (void *)&(reducer),                                                     \
    };                                                                                       \
    ebb_tensor ebb_##word(ebb_tensor x)                                                      \
    {                                                                                        \
        return APPLY(word, NULL, x);                                                         \
    }                                                                                        \
    ebb_tensor ebb_a##word(ebb_tensor x, ebb_integers dims, bool keepdim)                    \
    {                                                                                        \
        return APPLY(a##word, REDUCTION_VALUES(dims, keepdim), x);                           \
    }                                                                                        \
    ebb_tensor ebb_arg##word(ebb_tensor x, int dim, bool keepdim)                            \
    {                                                                                        \
        return APPLY(arg##word, EBB_VALUES({.integer = dim}, {.flag = keepdim}), x);         \
    }                                                                                        \
    ebb_tensor ebb_##word##_along(ebb_tensor x, int dim, bool keepdim, ebb_tensor *indices)  \
    {                                                                                        \
        return ebbi_apply_for_two(&ebbi_op_##word##_along, EBB_TENSORS(x),                   \
                                  EBB_VALUES({.integer = dim}, {.flag = keepdim}), indices); \
    }

ARG_OPS(max, greatest)
ARG_OPS(min, least)

/* Whether each result has from 1 to 7 terms. Its int64 count would then be larger than they are. */
static bool has_few_terms(const ebb_call *call)
{
    const ebb_shape *shape = &call->inputs[X]->shape;
    unsigned dims = 0;
    int64_t terms = 1;
    ebbi_reduced_dims(call, shape, &dims);
    for (int dim = 0; dim < shape->rank; dim++)
        if (dims >> dim & 1)
            terms =
                is_known(shape->sizes[dim]) ? minimum(terms * minimum(shape->sizes[dim], 8), 8) : 0;
    return terms > 0 && terms < 8;
}

/* Mostly by counting, which has an answer for no elements too. */
static ebb_status logic_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    if (has_few_terms(call))
        return give_output(outputs,
                           ebb_apply(call->op == &ebbi_op_any ? &ebbi_op_amax : &ebbi_op_amin,
                                     EBB_TENSORS(ebb_cast(inputs[X], EBB_BOOL)), call->attributes));
    if (call->op == &ebbi_op_any)
        return give_output(
            outputs, ebb_ne_scalar(APPLY(sum, call->attributes, ebb_cast(inputs[X], EBB_BOOL)), 0));
    return give_output(outputs,
                       ebb_eq_scalar(APPLY(sum, call->attributes, ebb_logical_not(inputs[X])), 0));
}

#define LOGIC_OP(op, text)                                                    \
    const ebb_op ebbi_op_##op = {                                             \
        .name = #op,                                                          \
        .doc = (text),                                                        \
        .flags = EBB_OP_COMPOSITE | EBB_OP_NO_GRADIENT,                       \
        .inputs = {[X] = {"x"}},                                              \
        .attributes = {REDUCTION_ATTRIBUTES},                                 \
        .compose = logic_compose,                                             \
    };                                                                        \
    ebb_tensor ebb_##op(ebb_tensor x)                                         \
    {                                                                         \
        return ebb_##op##_over(x, EBB_ALL_DIMS, false);                       \
    }                                                                         \
    ebb_tensor ebb_##op##_over(ebb_tensor x, ebb_integers dims, bool keepdim) \
    {                                                                         \
        return APPLY(op, REDUCTION_VALUES(dims, keepdim), x);                 \
    }

LOGIC_OP(any, "Whether any element over dim is not 0.")
LOGIC_OP(all, "Whether every element over dim is not 0.")
