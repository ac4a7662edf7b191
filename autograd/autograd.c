/* Grad mode and the other settings of autograd, and checks that all of its parts use. */
#include "autograd/autograd.h"

void ebbi_autograd_open(ebb_context *context, struct autograd *autograd,
                        const struct engine_ops *ops)
{
    autograd->ops = ops;
    for (int index = 0; ops->op_at(index); index++)
        ebbi_note_built_in(autograd->built_in, ops->op_at(index));
    list_init(&autograd->nodes);
    context->autograd = autograd;
}

struct tensor *ebbi_make_private(ebb_context *context, struct tensor *tensor)
{
    const struct capture_hooks *hooks = capture_hooks_of(context);
    if (!tensor || (tensor->references == 1 && ebbi_tensor_owns_buffer(tensor) &&
                    !(hooks && hooks->may_be_view(context, tensor))))
        return tensor;
    return take_result(context, engine_ops(context)->clone(ebbi_handle_create(context, tensor)));
}

bool ebbi_has_nan(ebb_context *context, struct tensor *tensor)
{
    if (!tensor || !tensor->storage || storage_is_meta(tensor->storage) ||
        !ebb_dtype_is_floating(tensor->array.dtype) || !ebbi_tensor_pin(context, tensor))
        return false;
    bool found = engine_ops(context)->has_nan(&tensor->array);
    tensor_unpin(tensor);
    return found;
}

ebb_status ebbi_check_gradient(ebb_context *context, const char *op, const char *argument,
                               const ebb_array *gradient, const ebb_array *target)
{
    bool fits = same_shape(&gradient->shape, &target->shape);
    if (fits && gradient->dtype == target->dtype)
        return EBB_OK;
    return ebb_fail(context, fits ? EBB_ERROR_DTYPE : EBB_ERROR_SHAPE, op, argument,
                    "the gradient is %s %s, and must be %s %s", ebb_dtype_name(gradient->dtype),
                    SHAPE_TEXT(gradient->shape), ebb_dtype_name(target->dtype),
                    SHAPE_TEXT(target->shape));
}

bool ebb_set_grad_enabled(ebb_context *context, bool enabled)
{
    bool previous = ebb_is_grad_enabled(context);
    if (context)
        context->state->grad_enabled = enabled;
    return previous;
}

bool ebb_is_grad_enabled(const ebb_context *context)
{
    return context && context->state->grad_enabled;
}

void ebb_set_observer(ebb_context *context, ebb_observer *observer, void *user_data)
{
    if (!context)
        return;
    context->autograd->observer = observer;
    context->autograd->observer_data = user_data;
}

void ebb_set_saved_data_check(ebb_context *context, bool enabled)
{
    if (context)
        context->autograd->check_saved_data = enabled;
}

bool ebb_set_anomaly_detection(ebb_context *context, bool enabled)
{
    bool previous = context && context->autograd->detect_anomalies;
    if (context)
        context->autograd->detect_anomalies = enabled;
    return previous;
}
