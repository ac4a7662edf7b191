#include <math.h>

#include "ebbgrad/ebbgrad.h"

/* The context, or NULL for an empty list. */
static ebb_context *check_limit(ebb_tensors parameters, const char *op, double limit)
{
    ebb_context *context =
        parameters.items && parameters.count > 0 ? ebb_context_of(parameters.items[0]) : NULL;
    if (!(limit >= 0))
        ebb_fail(context, EBB_ERROR_ARGUMENT, op, NULL, "the limit, %g, must be at least 0", limit);
    for (int index = 0; context && index < parameters.count; index++)
        if (ebb_has_transient_grad(parameters.items[index]))
            ebb_fail(context, EBB_ERROR_GRADIENT, op, "parameters",
                     "number %d steps in backward, which leaves no gradient to clip", index);
    return context;
}

static double joint_norm(ebb_tensors parameters)
{
    double total = 0;
    for (int index = 0; index < parameters.count; index++) {
        ebb_tensor gradient = ebb_grad(parameters.items[index]);
        if (ebb_is_none(gradient))
            continue;
        ebb_tensor norm = ebb_vector_norm(gradient, 2, EBB_ALL_DIMS, false);
        total += ebb_item(norm) * ebb_item(norm);
        ebb_free(norm);
    }
    return sqrt(total);
}

double ebb_clip_grad_norm(ebb_tensors parameters, double max_norm)
{
    ebb_context *context = check_limit(parameters, "clip_grad_norm", max_norm);
    if (!context)
        return 0;
    bool recording = ebb_set_grad_enabled(context, false);
    double norm = joint_norm(parameters), scale = max_norm / (norm + 1e-6); /* PyTorch's margin */
    for (int index = 0; !(scale >= 1) && index < parameters.count; index++) {
        ebb_tensor gradient = ebb_grad(parameters.items[index]);
        if (!ebb_is_none(gradient))
            ebb_free(ebb_mul_scalar_(gradient, scale));
    }
    ebb_set_grad_enabled(context, recording);
    return ebb_check(context) ? NAN : norm;
}

ebb_status ebb_clip_grad_value(ebb_tensors parameters, double limit)
{
    ebb_context *context = check_limit(parameters, "clip_grad_value", limit);
    if (!context)
        return EBB_OK;
    bool recording = ebb_set_grad_enabled(context, false);
    for (int index = 0; index < parameters.count; index++) {
        ebb_tensor gradient = ebb_grad(parameters.items[index]);
        if (!ebb_is_none(gradient))
            ebb_free(ebb_clamp_scalar_(gradient, -limit, limit));
    }
    ebb_set_grad_enabled(context, recording);
    return ebb_check(context);
}
