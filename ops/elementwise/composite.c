/* Elementwise ops that are composites of others: arithmetic, and tests of elements. */
#include <math.h>

#include "ops/common/composite.h"
#include "ops/elementwise/one_pass.h"

COMPOSITE_OP(
    isclose, EBB_OP_NO_GRADIENT,
    "Whether |x - y| <= atol + rtol * |y|, for each pair of elements. An infinity is close "
    "only to itself, and a NaN to a NaN only with equal_nan.",
    TENSOR(x), TENSOR(y), REAL(rtol, 1e-5), REAL(atol, 1e-8), FLAG(equal_nan, false))
{
    REQUIRE(rtol >= 0 && atol >= 0, EBB_ERROR_ARGUMENT, NULL,
            "the tolerances, %g and %g, must be at least 0", rtol, atol);
    x = ebb_borrow(ebb_detach(x));
    y = ebb_borrow(ebb_detach(y));
    const bool are_alike = is_floating(ebb_dtype_of(x)) && ebb_dtype_of(x) == ebb_dtype_of(y);
    ebb_tensor close =
        are_alike ? ebbi_one_pass(PASS_isclose, x, y, rtol, atol, false) : ebb_eq(x, y);
    /* With no tolerance, integers must be equal: float64 cannot tell all apart. */
    if (!are_alike && (rtol || atol)) {
        ebb_tensor reference = ebb_borrow(ebb_cast(y, EBB_FLOAT64));
        ebb_tensor gap = ebb_borrow(ebb_abs(ebb_sub(ebb_cast(x, EBB_FLOAT64), reference)));
        ebb_tensor room = ebb_add_scalar(ebb_mul_scalar(ebb_abs(reference), rtol), atol);
        close = ebb_logical_or(close, ebb_logical_and(ebb_isfinite(gap), ebb_le(gap, room)));
    }
    return equal_nan ? ebb_logical_or(close, ebb_logical_and(ebb_isnan(x), ebb_isnan(y))) : close;
}

bool ebb_allclose(ebb_tensor x, ebb_tensor y, double relative, double absolute)
{
    return ebb_take_item_integer(ebb_all(ebb_isclose(x, y, relative, absolute, false)));
}

COMPOSITE_OP_AND_IN_PLACE(addcmul, 0, "x + value * tensor1 * tensor2.", TENSOR(x), TENSOR(tensor1),
                          TENSOR(tensor2), REAL(value, 1))
{
    return APPLY_AS_CALLED(add, EBB_VALUES({.real = value}), x, ebb_mul(tensor1, tensor2));
}

COMPOSITE_OP_AND_IN_PLACE(addcdiv, 0, "x + value * tensor1 / tensor2.", TENSOR(x), TENSOR(tensor1),
                          TENSOR(tensor2), REAL(value, 1))
{
    return APPLY_AS_CALLED(add, EBB_VALUES({.real = value}), x, ebb_div(tensor1, tensor2));
}

static double largest_of(ebb_dtype dtype)
{
    const ebb_dtype_traits *traits = ebb_traits_of(dtype);
    return ldexp(2 - ldexp(2, -traits->digits), (1 << (traits->exponent_bits - 1)) - 1);
}

COMPOSITE_OP_AND_IN_PLACE(nan_to_num, KEEPS_SIZES | COPIES_BACK,
                          "x with numbers in place of NaN and the infinities. For those, a NaN "
                          "means the dtype's largest and lowest.",
                          TENSOR(x), REAL(nan, 0), REAL(posinf, NAN), REAL(neginf, NAN))
{
    ebb_dtype dtype = call->inputs[0]->dtype;
    if (!is_floating(dtype))
        return ebb_clone(x);
    x = ebb_borrow(x);
    ebb_tensor mended = ebbi_one_pass(PASS_nan_to_num, x, scalar_beside(x, nan),
                                      isnan(posinf) ? largest_of(dtype) : posinf,
                                      isnan(neginf) ? -largest_of(dtype) : neginf, false);
    return is_recorded(call, x) ? ebb_where(ebb_isfinite(x), x, mended) : mended;
}

COMPOSITE_OP(isposinf, KEEPS_SIZES | EBB_OP_NO_GRADIENT, "Whether each element is infinity.",
             TENSOR(x))
{
    return is_floating(ebb_dtype_of(x)) ? ebb_eq_scalar(x, INFINITY) : ebb_isinf(x);
}

COMPOSITE_OP(isneginf, KEEPS_SIZES | EBB_OP_NO_GRADIENT, "Whether each element is minus infinity.",
             TENSOR(x))
{
    return is_floating(ebb_dtype_of(x)) ? ebb_eq_scalar(x, -INFINITY) : ebb_isinf(x);
}

COMPOSITE_OP(signbit, KEEPS_SIZES | EBB_OP_NO_GRADIENT,
             "Whether each element has its sign bit set, as -0 does.", TENSOR(x))
{
    if (!is_floating(ebb_dtype_of(x)))
        return ebb_lt_scalar(x, 0);
    return ebbi_one_pass(PASS_signbit, x, EBB_NONE, 0, 0, false);
}

COMPOSITE_OP_AND_IN_PLACE(round_decimals, KEEPS_SIZES | COPIES_BACK,
                          "Rounds to so many decimal places, with ties to even. A negative number "
                          "counts places before the point.",
                          TENSOR(x), INTEGER(decimals))
{
    CHECK(ebbi_check_floating(call, 0, 0));
    const bool records = is_recorded(call, x);
    ebb_tensor rounded = ebbi_one_pass(PASS_round_decimals, ebb_borrow_if(x, records), EBB_NONE,
                                       pow(10, fabs((double)decimals)), decimals < 0, false);
    /* Never choosing x gives it a step function's gradient of 0. */
    return records ? ebb_where(ebb_zeros(call->context, EBB_SCALAR_SHAPE, EBB_BOOL), x, rounded)
                   : rounded;
}

COMPOSITE_OP_AND_IN_PLACE(deg2rad, KEEPS_SIZES, "Degrees as radians.", TENSOR(x))
{
    return APPLY_AS_CALLED(mul, NULL, x, scalar_beside(x, M_PI / 180));
}

COMPOSITE_OP_AND_IN_PLACE(rad2deg, KEEPS_SIZES, "Radians as degrees.", TENSOR(x))
{
    return APPLY_AS_CALLED(mul, NULL, x, scalar_beside(x, 180 / M_PI));
}

/* Equal operands share the gradient, as they do in maximum and minimum. */
static ebb_tensor unless_nan(const ebb_call *call, enum pass pass, ebb_tensor x, ebb_tensor y)
{
    ebb_tensor (*choose)(ebb_tensor, ebb_tensor) = pass == PASS_fmax ? ebb_maximum : ebb_minimum;
    if (!is_floating(ebb_dtype_of(x)))
        return choose(x, y);
    if (!is_recorded(call, x) && !is_recorded(call, y))
        return ebbi_one_pass(pass, x, y, 0, 0, false);
    return ebb_where(ebb_isnan(y), x, ebb_where(ebb_isnan(x), y, choose(x, y)));
}

COMPOSITE_OP(fmax, 0, "The greater of x and y, or the other where one is NaN.", PROMOTED(x),
             PROMOTED(y))
{
    return unless_nan(call, PASS_fmax, ebb_borrow(x), ebb_borrow(y));
}

COMPOSITE_OP(fmin, 0, "The lesser of x and y, or the other where one is NaN.", PROMOTED(x),
             PROMOTED(y))
{
    return unless_nan(call, PASS_fmin, ebb_borrow(x), ebb_borrow(y));
}

COMPOSITE_OP(heaviside, EBB_OP_NO_GRADIENT,
             "0 where x is negative, 1 where it is positive, and `values` where it is 0.",
             PROMOTED(x), PROMOTED(values))
{
    x = ebb_borrow(x);
    return ebb_where(ebb_eq_scalar(x, 0), ebb_detach(values),
                     ebb_cast(ebb_gt_scalar(x, 0), call->inputs[0]->dtype));
}

COMPOSITE_OP(ldexp, EBB_OP_FLOATING, "x times 2 to the power y.", PROMOTED(x), PROMOTED(y))
{
    return ebb_mul(x, ebb_exp2(y));
}
