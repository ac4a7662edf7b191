/* Activations that are composites of other ops. Those that select keep only a mask. */
#include <math.h>

#include "ops/common/composite.h"
#include "ops/elementwise/one_pass.h"

/* As in PyTorch, an integer tensor stays one, and its bounds are truncated. */
static ebb_tensor bound_for(ebb_tensor x, double bound)
{
    return is_floating(ebb_dtype_of(x)) ? ebb_real_for(x, bound)
                                        : ebb_integer_for(x, truncate_real(bound));
}

static bool can_bound(ebb_dtype dtype, double bound)
{
    return is_floating(dtype) ||
           (fabs(bound) < 0x1p63 && ebbi_holds_integer(dtype, truncate_real(bound)));
}

COMPOSITE_OP_AND_IN_PLACE(hardtanh, KEEPS_SIZES,
                          "Clamps each element to the range from min_val to max_val.", TENSOR(x),
                          REAL(min_val, -1), REAL(max_val, 1))
{
    ebb_dtype dtype = ebb_dtype_of(x);
    REQUIRE(dtype != EBB_BOOL, EBB_ERROR_DTYPE, "x", "it is bool, and must hold numbers");
    REQUIRE(!(min_val > max_val), EBB_ERROR_ARGUMENT, "min_val", "%g is above max_val, %g", min_val,
            max_val);
    REQUIRE(can_bound(dtype, min_val) && can_bound(dtype, max_val), EBB_ERROR_OVERFLOW, NULL,
            "%s cannot hold %g and %g", ebb_dtype_name(dtype), min_val, max_val);
    return APPLY_AS_CALLED(clamp, NULL, x, bound_for(x, min_val), bound_for(x, max_val));
}

COMPOSITE_OP_AND_IN_PLACE(relu6, KEEPS_SIZES, "Clamps each element to the range from 0 to 6.",
                          TENSOR(x))
{
    return APPLY_AS_CALLED(hardtanh, EBB_VALUES({.real = 0}, {.real = 6}), x);
}

#define SELU_SCALE 1.0507009873554804934193349852946
#define SELU_ALPHA 1.6732632423543772848170429916717

COMPOSITE_OP_AND_IN_PLACE(selu, KEEPS_SIZES,
                          "The scaled ELU of self-normalising networks: 1.0507 * elu(x, 1.6733).",
                          TENSOR(x))
{
    x = APPLY_AS_CALLED(elu, EBB_VALUES({.real = SELU_ALPHA}), x);
    return APPLY_AS_CALLED(mul, NULL, x, scalar_beside(x, SELU_SCALE));
}

COMPOSITE_OP_AND_IN_PLACE(celu, KEEPS_SIZES | COPIES_BACK,
                          "x if that is positive, else alpha * (exp(x / alpha) - 1).", TENSOR(x),
                          REAL(alpha, 1))
{
    REQUIRE(alpha != 0, EBB_ERROR_ARGUMENT, "alpha", "it must not be 0");
    CHECK(ebbi_check_floating(call, 0, 0));
    if (alpha > 0)
        return ebb_mul_scalar(ebb_elu(ebb_div_scalar(x, alpha), 1), alpha);
    x = ebb_borrow(x);
    ebb_tensor is_positive = ebb_borrow(ebb_gt_scalar(x, 0));
    ebb_tensor below = ebb_expm1(ebb_div_scalar(zero_where(x, is_positive), alpha));
    return ebb_where(is_positive, x, ebb_mul_scalar(below, alpha));
}

COMPOSITE_OP_AND_IN_PLACE(threshold, KEEPS_SIZES,
                          "x where that is above the threshold, and else `value`.", TENSOR(x),
                          REAL(threshold, 0), REAL(value, 0))
{
    const ebb_dtype dtype = call->inputs[0]->dtype;
    /* As in PyTorch, a 16-bit x is compared with a float32 threshold. */
    const double bound = is_floating(dtype) ? ebbi_rounded_to(computed_as(dtype), threshold) : 0;
    if (is_floating(dtype) && !is_recorded(call, x))
        return ebbi_one_pass(PASS_threshold, x, EBB_NONE, bound, value, call->in_place);
    const bool is_whole = is_of_class(dtype, CLASS_INTEGER);
    const bool wraps = ebb_traits_of(dtype)->kind == EBB_KIND_UNSIGNED; /* a negative number */
    REQUIRE(!is_whole || (can_bound(dtype, wraps ? fabs(threshold) : threshold) &&
                          can_bound(dtype, wraps ? fabs(value) : value)),
            EBB_ERROR_OVERFLOW, NULL, "%s cannot hold %g and %g", ebb_dtype_name(dtype), threshold,
            value);
    const bool rounds_up = is_floating(dtype) && ebbi_rounded_to(dtype, threshold) > bound;
    ebb_tensor is_low = (rounds_up ? ebb_lt : ebb_le)(
        ebb_borrow(x), is_whole ? bound_for(x, threshold) : scalar_beside(x, threshold));
    return (call->in_place ? ebb_masked_fill_ : ebb_masked_fill)(x, is_low, value);
}

/* One of the kernels that compare |x| with lambd. */
static ebb_tensor beside_lambd(enum pass pass, ebb_tensor x, double lambd)
{
    return ebbi_one_pass(pass, x, EBB_NONE, ebbi_rounded_to(ebb_dtype_of(x), lambd), lambd, false);
}

COMPOSITE_OP(hardshrink, KEEPS_SIZES, "0 where |x| is at most lambd, and else x.", TENSOR(x),
             REAL(lambd, 0.5))
{
    CHECK(ebbi_check_floating(call, 0, 0));
    if (!is_recorded(call, x))
        return beside_lambd(PASS_hardshrink, x, lambd);
    return zero_where(x, beside_lambd(PASS_is_within, ebb_borrow(x), lambd));
}

COMPOSITE_OP(softshrink, KEEPS_SIZES, "x moved toward 0 by lambd, and no further than to 0.",
             TENSOR(x), REAL(lambd, 0.5))
{
    CHECK(ebbi_check_floating(call, 0, 0));
    REQUIRE(lambd >= 0, EBB_ERROR_ARGUMENT, "lambd", "%g is negative", lambd);
    if (!is_recorded(call, x))
        return beside_lambd(PASS_softshrink, x, lambd);
    x = ebb_borrow(x);
    return zero_where(ebb_add_scaled(x, ebb_sign(ebb_detach(x)), -lambd),
                      beside_lambd(PASS_is_within, x, lambd));
}

COMPOSITE_OP(tanhshrink, KEEPS_SIZES, "x - tanh(x).", TENSOR(x))
{
    return ebb_sub(x, ebb_tanh(ebb_borrow(x)));
}

COMPOSITE_OP(softsign, KEEPS_SIZES, "x / (1 + |x|).", TENSOR(x))
{
    return ebb_div(x, ebb_add_scalar(ebb_abs(ebb_borrow(x)), 1));
}

COMPOSITE_OP(prelu, KEEPS_SIZES,
             "x if that is positive, else weight * x. There is one weight, or one for each channel "
             "of [n, channels, ...].",
             TENSOR(x), TENSOR(weight))
{
    const int rank = rank_in(call, 0);
    CHECK(ebbi_check_floating(call, 0, ~0u) || ebbi_expect_rank(call, 1, 0, 1));
    if (size_along(call->inputs[1], 0) != 1)
        CHECK(
            ebbi_expect_shape(call, 1, &EBB_SHAPE(rank > 1 ? call->inputs[0]->shape.sizes[1] : 1)));
    if (rank == 0)
        weight = ebb_reshape(weight, EBB_SCALAR_SHAPE);
    for (int dim = 2; dim < rank; dim++)
        weight = ebb_unsqueeze(weight, -1);
    if (!is_recorded(call, x) && !is_recorded(call, weight))
        return ebbi_one_pass(PASS_prelu, x, weight, 0, 0, false);
    x = ebb_borrow(x);
    return ebb_where(ebb_gt_scalar(x, 0), x, ebb_mul(x, weight));
}

COMPOSITE_OP(
    glu, 0,
    "The gated linear unit: the first half of x along dim, times the sigmoid of the second.",
    TENSOR(x), DIM(dim, -1))
{
    CHECK(ebbi_check_floating(call, 0, 0) || ebbi_expect_rank(call, 0, 1, EBB_MAX_RANK));
    CHECKED_DIM(axis, dim, rank_in(call, 0));
    const int64_t size = size_in(call, 0, axis);
    REQUIRE(size % 2 == 0, EBB_ERROR_SHAPE, "x",
            "it has %" PRId64 " entries, which cannot be halved", size);
    x = ebb_borrow(x);
    ebb_tensor values = ebb_narrow(x, axis, 0, size / 2);
    ebb_tensor gate = ebb_narrow(x, axis, size / 2, size / 2);
    /* The composition rounds a 16-bit sigmoid, which the kernel would not. */
    if (!is_recorded(call, x) && !is_narrow(call->inputs[0]->dtype))
        return ebbi_one_pass(PASS_glu, values, gate, 0, 0, false);
    return ebb_mul(values, ebb_sigmoid(gate));
}

COMPOSITE_OP(gumbel_softmax, KEEPS_SIZES,
             "A draw from the Gumbel-softmax distribution with temperature tau. If `hard` it is "
             "one-hot, and has the soft draw's gradient.",
             TENSOR(logits), REAL(tau, 1), FLAG(hard, false), DIM(dim, -1))
{
    CHECKED_DIM(axis, dim, rank_in(call, 0));
    ebb_tensor noise = ebb_log(ebb_exponential_like(ebb_borrow(logits), 1));
    ebb_tensor soft = ebb_borrow(ebb_softmax(ebb_div_scalar(ebb_sub(logits, noise), tau), axis));
    if (!hard)
        return soft;
    ebb_tensor winners = ebb_scatter(ebb_zeros_like(soft), axis, ebb_argmax(soft, axis, true),
                                     scalar_beside(soft, 1));
    return ebb_add(winners, ebb_sub(soft, ebb_detach(soft)));
}

COMPOSITE_OP_AND_IN_PLACE(alpha_dropout, KEEPS_SIZES | COPIES_BACK,
                          "Dropout that keeps the mean and variance of SELU's results: a dropped "
                          "element takes SELU's lowest value.",
                          TENSOR(x), REAL(p, 0.5), FLAG(training, false))
{
    REQUIRE(p >= 0 && p <= 1, EBB_ERROR_ARGUMENT, "p", "%g is outside 0 to 1", p);
    if (!training || p == 0)
        return x;
    const double lowest = -SELU_SCALE * SELU_ALPHA;
    const double scale = p == 1 ? 0 : sqrt((1 - p) / (1 + p * lowest * lowest));
    ebb_tensor kept = ebb_dropout(ebb_sub_scalar(x, lowest), p, true);
    return ebb_mul_scalar(ebb_add_scalar(kept, lowest), scale);
}
