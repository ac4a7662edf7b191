/* var and std. They save `x`, and none of what their composed forwards make on the way. */
#include "ops/reduction/reduction.h"

enum { X };
enum { CORRECTION = KEEPDIM + 1 };

/* These two borrow `x`. */

static ebb_tensor centred(ebb_tensor x, const ebb_value *attributes)
{
    return ebb_sub(x, ebb_mean_over(x, attributes[DIMS].integers, true));
}

static ebb_tensor degrees_of_freedom(ebb_tensor x, const ebb_value *attributes)
{
    return ebb_relu(ebb_sub_scalar(term_count(x, attributes), attributes[CORRECTION].real));
}

static ebb_tensor squared_offset(const ebb_call *call, ebb_tensor x, ebb_tensor mean)
{
    ebb_tensor offsets = ebb_sub(x, mean);
    return ebb_mul(offsets, offsets);
}

/* A mean that was rounded to 16 bits would be off by more than a small spread. */
static ebb_tensor wide_mean(ebb_call *call, ebb_tensor x)
{
    if (!is_narrow(ebb_dtype_of(x)))
        return APPLY(mean, call->attributes, x);
    return ebb_div(APPLY(wide_sum, call->attributes, x), term_count(x, call->attributes));
}

static ebb_status variance_compose(ebb_call *call, const ebb_tensor *inputs, ebb_tensor *outputs)
{
    ebb_tensor mean = APPLY(unreduce, call->attributes, wide_mean(call, inputs[X]), inputs[X]);
    ebb_tensor squares = ebbi_sum_terms(call, inputs[X], mean, squared_offset);
    ebb_tensor variance = ebb_div(squares, degrees_of_freedom(inputs[X], call->attributes));
    return give_output(outputs, call->op == &ebbi_op_std ? ebb_sqrt(variance) : variance);
}

/* `gradient` is that of half the variance. */
static void give_through_variance(ebb_backward_call *call, ebb_tensor gradient)
{
    ebb_tensor x = lent_input(call, X);
    ebb_tensor scale = ebb_div(gradient, degrees_of_freedom(x, call->attributes));
    scale = ebb_rank(scale) == 0 ? scale : unreduced(call, scale); /* a number promotes nothing */
    ebb_give_gradient(call, X, ebb_mul(centred(x, call->attributes), scale));
}

static void var_backward(ebb_backward_call *call)
{
    give_through_variance(call, ebb_mul_scalar(ebb_output_gradient(call, 0), 2));
}

/* Equal elements get 0, and not the NaN of the root's slope. */
static void std_backward(ebb_backward_call *call)
{
    ebb_tensor result = ebb_borrow(ebb_saved_output(call, 0));
    give_through_variance(
        call, zero_where(ebb_div(ebb_output_gradient(call, 0), result), ebb_eq_scalar(result, 0)));
}

#define SPREAD_OP(op, text, output_flags)                                                         \
    const ebb_op ebbi_op_##op = {                                                                 \
        .name = #op,                                                                              \
        .doc = (text),                                                                            \
        .inputs = {[X] = {"x"}},                                                                  \
        .outputs = {{"output", output_flags}},                                                    \
        .attributes = {REDUCTION_ATTRIBUTES, [CORRECTION] = {"correction",                        \
                                                             EBB_ATTRIBUTE_REAL,                  \
                                                             {.real = 1}}},                       \
        .infer = ebbi_infer_reduced_real,                                                         \
        .compose = variance_compose,                                                              \
        .backward = op##_backward,                                                                \
    };                                                                                            \
    ebb_tensor ebb_##op(ebb_tensor x)                                                             \
    {                                                                                             \
        return ebb_##op##_over(x, EBB_ALL_DIMS, 1, false);                                        \
    }                                                                                             \
    ebb_tensor ebb_##op##_over(ebb_tensor x, ebb_integers dims, double correction, bool keepdim)  \
    {                                                                                             \
        return APPLY(op, EBB_VALUES({.integers = dims}, {.flag = keepdim}, {.real = correction}), \
                     x);                                                                          \
    }

SPREAD_OP(var, "The variance over dim: the sum of squares, over their number less the correction.",
          EBB_NO_NEED_BUFFER)
SPREAD_OP(std, "The standard deviation over dim.", 0)
