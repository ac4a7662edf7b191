/* The stages of apply that make an op's outputs: shape inference, the choice of strides, and
 * memory. An output's memory is an alias of input 0 (a view), a buffer that an input donates, or
 * a new allocation. */
#include "autograd/apply/invocation.h"
#include "autograd/remat/content.h"
#include "autograd/remat/remat.h"

/* The input whose memory format an elementwise result takes, or NULL for row-major order. The
 * choice depends on layouts alone, and never on who holds a buffer, so every memory mode
 * computes the same bits. */
static const ebb_array *order_model(const struct invocation *invocation, const ebb_array *output)
{
    const ebb_call *call = &invocation->kernel.call;
    if (!(call->op->flags & EBB_OP_ELEMENTWISE) || output->shape.rank < 2)
        return NULL;
    for (int index = 0; index < call->input_count; index++) {
        const ebb_array *input = call->inputs[index];
        if (!input || !same_shape(&input->shape, &output->shape))
            continue;
        if (ebbi_is_contiguous(input))
            return NULL;
        if (!ebbi_overlaps_itself(input))
            return input;
    }
    return NULL;
}

static bool write_into_target(struct invocation *invocation)
{
    const ebb_array *result = &invocation->unstored_result;
    const struct operand *target = &invocation->inputs[0];
    ebb_array *own = &target->tensor->array;
    bool fits = same_shape(&result->shape, &own->shape);
    if (!fits || result->dtype != own->dtype)
        return !ebb_reject(&invocation->kernel.call, fits ? EBB_ERROR_DTYPE : EBB_ERROR_SHAPE,
                           target->slot->name, "it is %s %s, and cannot hold a result of %s %s",
                           ebb_dtype_name(own->dtype), SHAPE_TEXT(own->shape),
                           ebb_dtype_name(result->dtype), SHAPE_TEXT(result->shape));
    invocation->outputs[0].tensor = tensor_retain(target->tensor);
    invocation->arrays[invocation->kernel.call.input_count] = own;
    return true;
}

bool ebbi_infer_outputs(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    for (int index = 0; index < call->output_count; index++) {
        ebb_array *array = &invocation->unstored_result;
        if (index > 0 || !call->in_place) {
            struct tensor *tensor = ebbi_tensor_create(call->context, NULL);
            if (!tensor)
                return false;
            invocation->outputs[index].tensor = tensor;
            array = &tensor->array;
        }
        array->dtype = EBB_FLOAT32;
        array->shape.rank = -1; /* so that an output that the shape rule skips is noticed */
        invocation->arrays[call->input_count + index] = array;
    }
    if (!accept_status(&invocation->kernel, call->op->infer(call)))
        return false;

    for (int index = 0; index < call->output_count; index++) {
        ebb_array *output = call->outputs[index];
        const char *name = invocation->outputs[index].slot->name;
        if (ebbi_check_shape(call->context, invocation->name, name, &output->shape) ||
            ebbi_check_dtype(call->context, invocation->name, name, output->dtype))
            return false;
        output->dtype = output_dtype(invocation, index, output->dtype);
        const ebb_array *model = index == 0 ? order_model(invocation, output) : NULL;
        if (model)
            ebbi_set_dense_like(output, model);
        else
            ebbi_set_contiguous(output);
    }
    return !call->in_place || write_into_target(invocation);
}

static bool lies_within(const ebb_array *view, const struct tensor *source)
{
    bool in_order = view->dtype == source->array.dtype && view->offset >= 0;
    for (int dim = 0; dim < view->shape.rank; dim++)
        in_order &= view->strides[dim] >= 0;
    int64_t extent = ebbi_extent(view);
    int64_t end = source->array.offset + ebbi_extent(&source->array);
    return in_order &&
           (extent == 0 || (view->offset >= source->array.offset && view->offset + extent <= end));
}

bool ebbi_alias_outputs(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    struct tensor *source = call->input_count ? invocation->inputs[0].tensor : NULL;
    for (int index = 0; index < call->output_count; index++) {
        const struct operand *output = &invocation->outputs[index];
        if (!source || !source->storage || !lies_within(&output->tensor->array, source))
            return !ebb_reject(call, EBB_ERROR_ARGUMENT, output->slot->name,
                               "the view reaches outside input 0, or has another dtype");
        output->tensor->storage = source->storage;
        source->storage->user_holders++;
        bool detached = (call->op->flags & EBB_OP_NO_GRADIENT) || (output->flags & EBB_NO_GRADIENT);
        if (!detached && !ebbi_join_view_group(call->context, output->tensor, source,
                                               call->op->flags & EBB_OP_PLAIN_VIEW))
            return false;
    }
    return true;
}

/* Buffer donation: whether output 0 can be computed in this input's buffer, if no grad node needs
 * that. Nothing but this call may hold the tensor, every slot in which the tensor appears must be
 * EBB_REUSABLE, each element must lie at the address of its own result, and no dropped content may
 * depend on the data. */
static bool can_donate(const struct invocation *invocation, const struct tensor *tensor)
{
    int64_t uses = 0;
    for (int index = 0; index < invocation->kernel.call.input_count; index++) {
        const struct operand *input = &invocation->inputs[index];
        if (input->tensor != tensor)
            continue;
        if (!(input->flags & (EBB_REUSABLE | EBB_SHAPE_ONLY)))
            return false;
        uses++;
    }
    const ebb_array *own = &tensor->array, *output = invocation->kernel.call.outputs[0];
    const struct value *value = tensor->storage->current;
    return tensor->references == uses && own->dtype == output->dtype &&
           same_shape(&own->shape, &output->shape) && ebbi_same_strides(own, output) &&
           tensor->storage->user_holders == 1 && !value->buffer.wrapped &&
           value->buffer.bytes == array_bytes(own) && !has_dependents(value);
}

/* Gives output 0's storage an input's buffer, if it can. The second choice is an input that grad
 * nodes hold, if the lean mode would pack or drop it as soon as this call ends. */
static bool take_donation(const struct invocation *invocation, struct storage *storage)
{
    const ebb_call *call = &invocation->kernel.call;
    struct value *saved = NULL;
    for (int index = 0; index < call->input_count; index++) {
        const struct operand *input = &invocation->inputs[index];
        if (!input->pinned || !(input->flags & EBB_REUSABLE) ||
            !can_donate(invocation, input->tensor))
            continue;
        struct value *value = input->tensor->storage->current;
        if (value->node_holders == 0) {
            ebbi_storage_take_buffer(call->context, storage, value->storage);
            return true;
        }
        if (!saved && (value->content || value->bitmask.holders))
            saved = value;
    }
    char *data = saved ? ebbi_yield_buffer(call->context, saved) : NULL;
    if (data)
        storage->current->buffer = (struct buffer){data, saved->buffer.bytes};
    return data != NULL;
}

bool ebbi_allocate_outputs(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    for (int index = call->in_place ? 1 : 0; index < call->output_count; index++) {
        struct tensor *output = invocation->outputs[index].tensor;
        /* The storage is allocated before a donor is chosen, since an allocation can evict, and
         * an eviction can give the donor a dependent. */
        output->storage = ebbi_storage_create(call->context);
        if (!output->storage)
            return false;
        if (!(index == 0 && take_donation(invocation, output->storage)) &&
            !ebbi_tensor_allocate(call->context, output))
            return false;
    }
    return true;
}
