#include <math.h>

#include "train/nn/module.h"

/* Overwrites `x` with offset + scale * draws, which are made in at least 32 bits. */
static ebb_status draw_into(ebb_tensor x, const char *op, bool is_normal, double offset,
                            double scale)
{
    ebb_context *context = ebb_context_of(x);
    ebb_dtype dtype = ebb_dtype_of(x);
    if (!ebb_dtype_is_floating(dtype))
        ebb_fail(context, EBB_ERROR_DTYPE, op, "x", "it is %s, and must be floating",
                 ebb_dtype_name(dtype));
    if (!(scale >= 0 && isfinite(scale + offset)))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, NULL, "the spread would be %g, from %g", scale,
                 offset);
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_tensor draws =
        (is_normal ? ebb_randn : ebb_rand)(context, ebb_shape_of(x), drawn_as(dtype));
    ebb_copy_(x, ebb_add_scalar(ebb_mul_scalar(draws, scale), offset));
    ebb_set_grad_enabled(context, recording);
    return context ? ebb_check(context) : EBB_ERROR_HANDLE;
}

ebb_status ebb_init_constant(ebb_tensor x, double value)
{
    ebb_context *context = ebb_context_of(x);
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_fill_(x, value);
    ebb_set_grad_enabled(context, recording);
    return context ? ebb_check(context) : EBB_ERROR_HANDLE;
}

ebb_status ebb_init_uniform(ebb_tensor x, double low, double high)
{
    return draw_into(x, "init_uniform", false, low, high - low);
}

ebb_status ebb_init_normal(ebb_tensor x, double mean, double deviation)
{
    return draw_into(x, "init_normal", true, mean, deviation);
}

/* `out_share` is the weight of fan_out in the mean of the two fans. */
static ebb_status draw_by_fans(ebb_tensor x, const char *op, bool is_normal, double gain,
                               double out_share)
{
    ebb_shape shape = ebb_shape_of(x);
    if (shape.rank < 2)
        ebb_fail(ebb_context_of(x), EBB_ERROR_SHAPE, op, "x",
                 "it is %s, and its fans need at least 2 dimensions",
                 ebb_format_shape(&shape).text);
    double fan = out_share * (double)shape.sizes[0] + (1 - out_share) * (double)shape.sizes[1];
    for (int dim = 2; dim < shape.rank; dim++)
        fan *= (double)shape.sizes[dim];
    double deviation = gain / sqrt(fmax(fan, 1)), bound = sqrt(3) * deviation;
    return is_normal ? draw_into(x, op, true, 0, deviation)
                     : draw_into(x, op, false, -bound, 2 * bound);
}

ebb_status ebb_init_xavier_uniform(ebb_tensor x, double gain)
{
    return draw_by_fans(x, "init_xavier_uniform", false, gain, 0.5);
}

ebb_status ebb_init_xavier_normal(ebb_tensor x, double gain)
{
    return draw_by_fans(x, "init_xavier_normal", true, gain, 0.5);
}

ebb_status ebb_init_kaiming_uniform(ebb_tensor x, double gain)
{
    return draw_by_fans(x, "init_kaiming_uniform", false, gain, 0);
}

ebb_status ebb_init_kaiming_normal(ebb_tensor x, double gain)
{
    return draw_by_fans(x, "init_kaiming_normal", true, gain, 0);
}
