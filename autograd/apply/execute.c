/* The stage of apply that runs an op's own code, which is one of three kinds:
 *
 * - A kernel (`forward`) works on pinned arrays.
 * - A composed forward (`compose`) applies other ops with recording off. The op has one grad node,
 *   and a backward formula of its own.
 * - A composite op (`compose` with EBB_OP_COMPOSITE) applies other ops, which record their own
 *   nodes, like PyTorch's CompositeImplicitAutograd.
 */
#include <inttypes.h>

#include "autograd/apply/invocation.h"
#include "autograd/fusible.h"
#include "autograd/remat/content.h"
#include "autograd/remat/remat.h"
#include "autograd/trace.h"

/* The bitmask that the kernel can read in place of this input's elements, or NULL. */
static const uint8_t *usable_bits(const struct invocation *invocation, const struct operand *input)
{
    bool usable = (input->flags & TAKES_BITS) &&
                  ebbi_same_strides(&input->tensor->array, invocation->kernel.call.outputs[0]);
    return usable ? input->tensor->storage->current->bits : NULL;
}

/* An op may read a number even if it defers its kernel. Other data is awaited later, if at all. */
static bool pin(ebb_context *context, struct operand *operand, struct tensor *tensor)
{
    const ebb_array *array = tensor->array.shape.rank ? ebbi_tensor_pin_unawaited(context, tensor)
                                                      : ebbi_tensor_pin(context, tensor);
    operand->pinned = array ? tensor : NULL;
    return operand->pinned != NULL;
}

static bool is_read_as_data(const struct operand *input)
{
    return input->tensor && !(input->flags & EBB_SHAPE_ONLY) && !input->bits;
}

static struct tensor *tensor_to_read(const struct operand *input)
{
    return input->copy && !(input->flags & EBB_WRITTEN) ? input->copy : input->tensor;
}

/* Whether such an input is read or streamed depends on the room that the others leave. */
static bool comes_last(const struct operand *input)
{
    return (input->flags & STREAMED) && !input->copy &&
           is_file_backed(input->tensor->storage->current->content);
}

static bool stream_or_pin(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    for (int index = 0; index < call->input_count; index++) {
        struct operand *input = &invocation->inputs[index];
        if (!(input->flags & STREAMED) || input->pinned)
            continue;
        input->file = ebbi_choose_streaming(call, index, input->flags,
                                            input->tensor->storage->current->content, 0);
        if (!input->file && !pin(call->context, input, input->tensor))
            return false;
    }
    return true;
}

static bool gather_inputs(struct invocation *invocation, bool awaits)
{
    const ebb_call *call = &invocation->kernel.call;
    for (int index = 0; index < call->input_count; index++) {
        struct operand *input = &invocation->inputs[index];
        if (!is_read_as_data(input) || (input->bits = usable_bits(invocation, input)))
            continue;
        if (!input->copy && !(input->flags & EBB_ANY_STRIDES) &&
            !ebbi_is_contiguous(&input->tensor->array) && !ebbi_copy_input(invocation, input))
            return false;
        if (comes_last(input))
            continue;
        struct tensor *read = tensor_to_read(input);
        if (!(awaits ? ebbi_await_input(call->context, input, read)
                     : pin(call->context, input, read)))
            return false;
        invocation->arrays[index] = &read->array;
    }
    return true;
}

static bool pin_inputs(struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    bool awaits = has_budget(&call->context->memory), succeeded = gather_inputs(invocation, awaits);
    for (int index = 0; awaits && index < call->input_count; index++) {
        struct operand *input = &invocation->inputs[index];
        succeeded = succeeded && (!is_read_as_data(input) || comes_last(input) ||
                                  pin(call->context, input, tensor_to_read(input)));
        ebbi_end_waiting(call->context, input);
    }
    return succeeded && (!(invocation->any_flags & STREAMED) || stream_or_pin(invocation)) &&
           (!call->in_place ||
            pin(call->context, &invocation->outputs[0], invocation->outputs[0].tensor));
}

/* Memory that can change unseen must be read now, and so must a bitmask. */
static bool defers_kernel(const struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    bool defers = may_defer(call);
    for (int index = 0; defers && index < call->input_count; index++) {
        const struct tensor *pinned = invocation->inputs[index].pinned;
        defers = !invocation->inputs[index].bits &&
                 !(pinned && storage_can_change_unseen(pinned->storage));
    }
    return defers;
}

/* Runs the deferred kernels, if they use data that the op's forward will touch at once. A donor's
 * buffer has moved to the output. */
static void await_operands(const struct invocation *invocation)
{
    const ebb_call *call = &invocation->kernel.call;
    for (int index = 0; index < call->input_count + call->output_count; index++) {
        const struct tensor *pinned = invocation->inputs[index].pinned;
        if (pinned)
            await_buffer(call->context, &pinned->storage->current->buffer);
    }
}

bool ebbi_run_kernel(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    if (!call->op->forward)
        return !ebb_reject(call, EBB_ERROR_ARGUMENT, NULL, "the result cannot be a view");
    bool may_rebuild = may_get_recipe(call);
    bool succeeded =
        pin_inputs(invocation) && (!may_rebuild || ebbi_begin_recipe(call, invocation->inputs));
    /* An input that is saved as a bitmask can still donate its buffer. */
    if (succeeded && invocation->node)
        ebbi_plan_bitmasks(&invocation->kernel, invocation->node, invocation->wanted, 0,
                           call->input_count);
    succeeded = succeeded && ebbi_allocate_outputs(invocation) &&
                (!writes_inputs(invocation) || ebbi_begin_writes(invocation));
    for (int index = call->in_place; succeeded && index < call->output_count; index++)
        pin(call->context, &invocation->outputs[index], invocation->outputs[index].tensor);
    if (succeeded) {
        const bool defers = defers_kernel(invocation);
        if (!defers && call->context->deferral.pending)
            await_operands(invocation);
        double start = trace_clock(call->context);
        succeeded = accept_status(&invocation->kernel, call_forward(call, defers));
        trace_span(call->context, SPAN_KERNEL, call->op, start);
    }
    if (succeeded && invocation->node)
        ebbi_plan_bitmasks(&invocation->kernel, invocation->node, invocation->wanted,
                           call->input_count, invocation->node->slot_count);
    if (may_rebuild)
        ebbi_finish_recipe(call, invocation->inputs, succeeded);
    for (int index = 0; index < call->input_count + call->output_count; index++)
        if (invocation->inputs[index].pinned)
            tensor_unpin(invocation->inputs[index].pinned);
    return succeeded;
}

/* The sum of the inputs' versions, which any write to one of them raises. */
static uint64_t input_versions(const struct invocation *invocation)
{
    uint64_t sum = 0;
    for (int index = 0; index < invocation->kernel.call.input_count; index++) {
        const struct tensor *input = invocation->inputs[index].tensor;
        if (input && input->storage)
            sum += input->storage->version;
    }
    return sum;
}

static void take_outputs(struct invocation *invocation, ebb_tensor *outputs)
{
    ebb_context *context = invocation->kernel.call.context;
    for (int index = 0; invocation->converts && index < invocation->kernel.call.output_count;
         index++) {
        ebb_dtype own = ebb_dtype_of(outputs[index]), wanted = output_dtype(invocation, index, own);
        if (own != wanted)
            outputs[index] = engine_ops(context)->cast(outputs[index], wanted);
    }
    for (int index = 0; index < invocation->kernel.call.output_count; index++) {
        struct operand *output = &invocation->outputs[index];
        struct tensor *tensor =
            handle_resolve(context, outputs[index], invocation->name, output->slot->name);
        if (tensor && (context->state->shapes_only ||
                       ebbi_require_data(context, tensor, invocation->name, output->slot->name)))
            output->tensor = tensor_retain(tensor);
    }
    for (int index = 0; index < invocation->kernel.call.output_count; index++)
        ebbi_handle_consume(outputs[index], invocation->kernel.call.op->name);
}

/* Gives each output of a composed forward a storage of its own and no history. If an output
 * shared memory with an input, a later write to it would bypass that input's history. */
static bool adopt_outputs(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    for (int index = 0; index < call->output_count; index++) {
        struct tensor *tensor = ebbi_make_private(call->context, invocation->outputs[index].tensor);
        invocation->outputs[index].tensor = tensor;
        if (!tensor)
            return false;
        ebbi_forget_history(call->context, tensor);
        invocation->arrays[call->input_count + index] = &tensor->array;
    }
    return true;
}

bool ebbi_run_composed_forward(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    ebb_context *context = call->context;
    int count = call->input_count + call->output_count;
    if (call->op->infer && call->output_count == 1) {
        invocation->arrays[call->input_count] = &invocation->unstored_result;
        if (!accept_status(&invocation->kernel, call->op->infer(call)))
            return false;
        call->outputs[0]->dtype = output_dtype(invocation, 0, call->outputs[0]->dtype);
    }
    ebb_tensor *handles = ebbi_allocate(context, (size_t)count * sizeof *handles);
    if (!handles)
        return false;

    ebb_scope scope = ebb_scope_begin(context);
    open_deferral_window(context);
    for (int index = 0; index < count; index++) {
        struct tensor *tensor = invocation->inputs[index].tensor;
        handles[index] =
            tensor ? ebb_borrow(ebbi_handle_create(context, tensor_retain(tensor))) : EBB_NONE;
    }
    uint64_t versions = input_versions(invocation);
    bool grad_enabled = ebb_set_grad_enabled(context, false), inside_op = context->state->inside_op;
    context->state->inside_op = true;
    ebb_tensor *outputs = handles + call->input_count;
    if (!pending(context) &&
        accept_status(&invocation->kernel, call->op->compose(call, handles, outputs)))
        take_outputs(invocation, outputs);
    context->state->inside_op = inside_op;
    ebb_scope_end(scope);
    close_deferral_window(context);
    ebbi_release(context, handles, (size_t)count * sizeof *handles);

    ebbi_blame(context, invocation->name);
    if (input_versions(invocation) != versions)
        ebb_reject(call, EBB_ERROR_VERSION, NULL, "its compose function wrote to an input");
    bool succeeded = enter(context, invocation->name) && adopt_outputs(invocation);
    ebb_set_grad_enabled(context, grad_enabled);
    return succeeded;
}

static bool has_its_outputs(const ebb_call *call)
{
    int64_t count = call->op->count_outputs ? call->op->count_outputs(call) : call->output_count;
    return count == call->output_count ||
           !ebb_reject(call, EBB_ERROR_ARGUMENT, "outputs",
                       "there is room for %d, and the op gives %" PRId64, call->output_count,
                       count);
}

/* A composite op gets its inputs as temporaries, so that its last use of one can donate the
 * buffer. The invocation therefore lets go of the tensors, and `call` is pointed to copies of
 * their layouts. */
bool ebbi_run_composite(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    ebb_context *context = call->context;
    int count = call->input_count + call->output_count;
    size_t bytes =
        (size_t)call->input_count * sizeof(ebb_array) + (size_t)count * sizeof(ebb_tensor);
    ebb_array *layouts = has_its_outputs(call) ? ebbi_allocate(context, bytes) : NULL;
    if (!layouts)
        return false;
    ebb_tensor *handles = (ebb_tensor *)&layouts[call->input_count];
    ebb_scope scope = ebb_scope_begin(context);
    open_deferral_window(context);
    for (int index = 0; index < count; index++) {
        struct tensor *tensor = invocation->inputs[index].tensor;
        invocation->inputs[index].tensor = NULL;
        if (tensor) {
            layouts[index] = tensor->array;
            invocation->arrays[index] = &layouts[index];
        }
        handles[index] = tensor ? ebbi_handle_create(context, tensor) : EBB_NONE;
    }
    ebb_tensor *outputs = handles + call->input_count;
    if (!pending(context) &&
        accept_status(&invocation->kernel, call->op->compose(call, handles, outputs)))
        take_outputs(invocation, outputs);
    ebb_scope_end(scope);
    close_deferral_window(context);
    ebbi_release(context, layouts, bytes);
    ebbi_blame(context, invocation->name);
    return !pending(context);
}
