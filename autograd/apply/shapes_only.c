/* Shape inference through apply, like PyTorch's meta tensors: the op is applied to layouts whose
 * sizes may be unknown, and no kernel runs. A composite op finds its shapes through the ops that
 * it applies. A result that may be a view takes its source's mark, which is how a capture learns
 * of aliases. */
#include "autograd/apply/invocation.h"

static bool create_output(struct invocation *invocation, int index)
{
    struct tensor *tensor =
        ebbi_tensor_create(invocation->kernel.call.context, &(ebb_array){.shape.rank = -1});
    invocation->outputs[index].tensor = tensor;
    invocation->arrays[invocation->kernel.call.input_count + index] =
        tensor ? &tensor->array : NULL;
    return tensor != NULL;
}

bool ebbi_apply_to_shapes(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    const ebb_op *op = call->op;
    /* Only the built-in composite ops are written for unknown sizes. */
    if ((op->flags & EBB_OP_COMPOSITE) && is_built_in(call->context, op))
        return ebbi_run_composite(invocation);
    if (!op->infer || (op->compose && call->output_count > 1))
        return !ebb_reject(call, EBB_ERROR_UNSUPPORTED, NULL, "it has no shape rule");
    for (int index = 0; index < call->output_count; index++)
        if (!create_output(invocation, index))
            return false;
    if (!accept_status(&invocation->kernel, op->infer(call)))
        return false;

    const struct tensor *source = call->input_count ? invocation->inputs[0].tensor : NULL;
    for (int index = 0; index < call->output_count; index++) {
        struct tensor *output = invocation->outputs[index].tensor;
        if (ebbi_check_open_shape(call->context, invocation->name, NULL, &output->array.shape) ||
            ebbi_check_dtype(call->context, invocation->name, NULL, output->array.dtype))
            return false;
        output->array.dtype = output_dtype(invocation, index, output->array.dtype);
        if (op->view && source && source->array.dtype == output->array.dtype)
            output->mark = source->mark;
    }
    return narrow_outputs(invocation);
}
