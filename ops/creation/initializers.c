/* Draws from distributions, mostly for the first values of weights: among them the variance scaling
 * of Glorot and Bengio (2010) and of He et al. (2015). */
#include <math.h>

#include "ops/common/composite.h"

static const char *const fans[] = {
    [EBB_FAN_IN] = "fan_in", [EBB_FAN_OUT] = "fan_out", [EBB_FAN_AVERAGE] = "fan_avg", NULL};

/* offset + scale * draws. */
static ebb_tensor draw_like(ebb_call *call, ebb_tensor like, bool is_normal, double offset,
                            double scale)
{
    if (ebbi_check_floating(call, 0, 0))
        return ebb_failed(call->context);
    REQUIRE(scale >= 0 && isfinite(scale + offset), EBB_ERROR_ARGUMENT, NULL,
            "the spread would be %g, from %g", scale, offset);
    return APPLY(scaled_draws, EBB_VALUES({.flag = !is_normal}, {.real = offset}, {.real = scale}),
                 like);
}

COMPOSITE_OP(uniform_like, EBB_OP_NO_GRADIENT | KEEPS_SIZES,
             "Uniform draws from low to high, in the shape and dtype of `like`.", TENSOR(like),
             REAL(low, 0), REAL(high, 1))
{
    return draw_like(call, like, false, low, high - low);
}

COMPOSITE_OP(
    normal_like, EBB_OP_NO_GRADIENT | KEEPS_SIZES,
    "Normal draws with this mean and standard deviation, in the shape and dtype of `like`.",
    TENSOR(like), REAL(mean, 0), REAL(std, 1))
{
    return draw_like(call, like, true, mean, std);
}

COMPOSITE_OP(
    variance_scaling, EBB_OP_NO_GRADIENT | KEEPS_SIZES,
    "Draws for a weight like [out, in, ...], with mean 0 and a standard deviation of gain / "
    "sqrt(fan). With fan_avg that is Xavier initialisation, and otherwise Kaiming's.",
    TENSOR(like), REAL(gain, 1), CHOICE(mode, ebb_fan, fans), FLAG(uniform, false))
{
    const ebb_shape *shape = &call->inputs[0]->shape;
    REQUIRE(shape->rank >= 2, EBB_ERROR_SHAPE, "like",
            "it is %s, and its fans need at least 2 dimensions", SHAPE_TEXT(*shape));
    double taps = (double)ebbi_known_product(shape, 2, shape->rank);
    double fan_in = (double)shape->sizes[1] * taps, fan_out = (double)shape->sizes[0] * taps;
    double deviation = mode == EBB_FAN_AVERAGE
                           ? gain * sqrt(2 / fmax(fan_in + fan_out, 1))
                           : gain / sqrt(fmax(mode == EBB_FAN_IN ? fan_in : fan_out, 1));
    double bound = sqrt(3) * deviation;
    return uniform ? draw_like(call, like, false, -bound, 2 * bound)
                   : draw_like(call, like, true, 0, deviation);
}

COMPOSITE_OP(truncated_normal_like, EBB_OP_NO_GRADIENT | KEEPS_SIZES,
             "Normal draws with this mean and standard deviation, given that they lie from low to "
             "high, in the shape and dtype of `like`.",
             TENSOR(like), REAL(mean, 0), REAL(std, 1), REAL(low, -2), REAL(high, 2))
{
    CHECK(ebbi_check_floating(call, 0, 0));
    REQUIRE(std >= 0 && low <= high, EBB_ERROR_ARGUMENT, NULL,
            "the spread would be %g, from %g to %g", std, low, high);
    const double first = erf((low - mean) / std * M_SQRT1_2),
                 last = erf((high - mean) / std * M_SQRT1_2);
    /* Far out in a tail, float32 cannot tell the probabilities apart. */
    const ebb_dtype dtype = last - first < 0.5 ? EBB_FLOAT64 : computed_as(call->inputs[0]->dtype);
    const double edge = 1 - ldexp(1, -ebb_traits_of(dtype)->digits); /* erfinv(1) is infinite */
    ebb_tensor levels = ebb_rand(call->context, call->inputs[0]->shape, dtype);
    levels = ebb_add_scalar(ebb_mul_scalar(levels, std ? last - first : 0), std ? first : 0);
    ebb_tensor draws = ebb_erfinv(ebb_clamp_scalar(levels, -edge, edge));
    draws = ebb_add_scalar(ebb_mul_scalar(draws, std * M_SQRT2), mean);
    return in_dtype(ebb_clamp_scalar(draws, low, high), call->inputs[0]->dtype);
}

COMPOSITE_OP(exponential_like, EBB_OP_NO_GRADIENT | KEEPS_SIZES,
             "Draws from the exponential distribution with this rate, in the shape and dtype of "
             "`like`. None is 0.",
             TENSOR(like), REAL(rate, 1))
{
    CHECK(ebbi_check_floating(call, 0, 0));
    REQUIRE(rate > 0, EBB_ERROR_ARGUMENT, "rate", "%g is not positive", rate);
    return APPLY(exponential_draws, EBB_VALUES({.real = rate}), like);
}

COMPOSITE_OP(orthogonal_like, EBB_OP_NO_GRADIENT | KEEPS_SIZES,
             "A random matrix with orthonormal rows or columns, times the gain, in the shape and "
             "dtype of `like`, whose later dimensions count as one.",
             TENSOR(like), REAL(gain, 1))
{
    CHECK(ebbi_check_floating(call, 0, 0) || ebbi_expect_rank(call, 0, 2, EBB_MAX_RANK));
    if (!has_values(call))
        return ebb_zeros_like(like);
    const ebb_array *own = call->inputs[0];
    ebb_tensor draws =
        ebb_flatten(ebb_randn(call->context, own->shape, computed_as(own->dtype)), 1, -1);
    bool is_wide = ebb_size(draws, 0) < ebb_size(draws, 1);
    ebb_tensor r, q = ebb_qr(is_wide ? transposed(draws) : draws, false, &r);
    /* With these signs the matrix is uniform over all such (Mezzadri, 2007). */
    q = ebb_mul(q, ebb_copysign(scalar_beside(q, 1), ebb_diagonal(r, 0, 0, 1)));
    return in_dtype(ebb_reshape(ebb_mul_scalar(is_wide ? transposed(q) : q, gain), own->shape),
                    own->dtype);
}
