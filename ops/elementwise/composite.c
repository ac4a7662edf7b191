/* Elementwise ops that are composites of others: hard activations, and approximate equality. */
#include <math.h>

#include "ops/common/composite.h"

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

COMPOSITE_OP_AND_IN_PLACE(hardtanh, 0, "Clamps each element to the range from min_val to max_val.",
                          TENSOR(x), REAL(min_val, -1), REAL(max_val, 1))
{
    ebb_dtype dtype = ebb_dtype_of(x);
    REQUIRE(dtype != EBB_BOOL, EBB_ERROR_DTYPE, "x", "it is bool, and must hold numbers");
    REQUIRE(!(min_val > max_val), EBB_ERROR_ARGUMENT, "min_val", "%g is above max_val, %g", min_val,
            max_val);
    REQUIRE(can_bound(dtype, min_val) && can_bound(dtype, max_val), EBB_ERROR_OVERFLOW, NULL,
            "%s cannot hold %g and %g", ebb_dtype_name(dtype), min_val, max_val);
    return APPLY_AS_CALLED(clamp, NULL, x, bound_for(x, min_val), bound_for(x, max_val));
}

COMPOSITE_OP_AND_IN_PLACE(relu6, 0, "Clamps each element to the range from 0 to 6.", TENSOR(x))
{
    return APPLY_AS_CALLED(hardtanh, EBB_VALUES({.real = 0}, {.real = 6}), x);
}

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
    ebb_tensor close = ebb_eq(x, y);
    if (rtol || atol) { /* with neither, integers must be equal: float64 cannot tell all apart */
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
