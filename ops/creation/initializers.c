/* Random initialisation of weights: uniform and normal draws, and the variance scaling of Glorot
 * and Bengio (2010) and of He et al. (2015). */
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
