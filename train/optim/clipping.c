/* Gradient clipping, by global norm or by value. The arithmetic is in ops. */
#include <math.h>
#include <stdlib.h>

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

/* The parameters' gradients, as borrowed temporaries in a list that the caller frees. */
static ebb_tensor *list_gradients(ebb_context *context, ebb_tensors parameters, int *count)
{
    ebb_tensor *gradients = calloc((size_t)parameters.count, sizeof *gradients);
    if (!gradients)
        ebb_fail(context, EBB_ERROR_MEMORY, "clip_grad_norm", NULL, "out of memory");
    *count = 0;
    for (int index = 0; gradients && index < parameters.count; index++) {
        gradients[*count] = ebb_borrow(ebb_grad(parameters.items[index]));
        *count += !ebb_is_none(gradients[*count]);
    }
    return gradients;
}

double ebb_clip_grad_norm(ebb_tensors parameters, double max_norm)
{
    ebb_context *context = check_limit(parameters, "clip_grad_norm", max_norm);
    if (!context)
        return 0;
    bool recording = ebb_set_grad_enabled(context, false);
    ebb_scope scope = ebb_scope_begin(context);
    int count = 0;
    ebb_tensor *gradients = list_gradients(context, parameters, &count);
    double norm = 0;
    if (count > 0) {
        ebb_tensor total = ebb_total_norm((ebb_tensors){gradients, count}, 2);
        norm = ebb_item(total);
        ebb_tensor factor = ebb_borrow(ebb_clip_coefficient(total, max_norm));
        for (int index = ebb_item(factor) == 1 ? count : 0; index < count; index++)
            ebb_mul_(gradients[index], factor);
    }
    free(gradients);
    ebb_scope_end(scope);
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
