/* Running an op's own code: its kernel on pinned arrays, or its composition on handles. */
#include <inttypes.h>

#include "autograd/apply/invocation.h"
#include "autograd/inspect/trace.h"
#include "autograd/remat/remat.h"

/* A scratch block's header, which takes the room of one alignment. */
struct scratch {
    struct scratch *next;
    size_t bytes;
};

void *ebb_scratch(ebb_call *call, int64_t count, size_t item_bytes)
{
    struct application *application = (struct application *)call;
    size_t bytes = 0;
    if (count < 0 || __builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX) {
        ebb_reject(call, EBB_ERROR_OVERFLOW, NULL,
                   "scratch of %" PRId64 " items of %zu bytes overflows", count, item_bytes);
        return NULL;
    }
    bytes += EBB_ALIGNMENT;
    struct scratch *block = ebbi_allocate(call->context, bytes);
    if (!block)
        return NULL;
    *block = (struct scratch){application->scratch, bytes};
    application->scratch = block;
    return (char *)block + EBB_ALIGNMENT;
}

static void free_scratch(struct application *application)
{
    while (application->scratch) {
        struct scratch *block = application->scratch;
        application->scratch = block->next;
        ebbi_release(application->call.context, block, block->bytes);
    }
}

void ebbi_settle_call(struct application *application, ebb_status status)
{
    free_scratch(application);
    if (status)
        ebb_reject(&application->call, status, NULL, "it failed and gave no reason");
}

const uint8_t *ebbi_input_bits(const ebb_call *call, int input)
{
    return ((const struct application *)call)->inputs[input].bits;
}

static const uint8_t *usable_bits(const struct application *application,
                                  const struct operand *input)
{
    bool usable = (input->flags & TAKES_BITS) &&
                  ebbi_same_strides(&input->tensor->array, application->call.outputs[0]);
    return usable ? input->tensor->storage->current->bits : NULL;
}

static bool pin(ebb_context *context, struct operand *operand, struct tensor *tensor)
{
    operand->pinned = ebbi_tensor_pin(context, tensor) ? tensor : NULL;
    return operand->pinned != NULL;
}

static bool pin_inputs(struct application *application)
{
    const ebb_call *call = &application->call;
    for (int index = 0; index < call->input_count; index++) {
        struct operand *input = &application->inputs[index];
        if (!input->tensor || (input->flags & EBB_SHAPE_ONLY) ||
            (input->bits = usable_bits(application, input)))
            continue;
        if (!input->copy && !(input->flags & EBB_ANY_STRIDES) &&
            !ebbi_is_contiguous(&input->tensor->array) && !ebbi_copy_input(application, input))
            return false;
        struct tensor *read =
            input->copy && !(input->flags & EBB_WRITTEN) ? input->copy : input->tensor;
        if (!pin(call->context, input, read))
            return false;
        application->arrays[index] = &read->array;
    }
    return !call->in_place ||
           pin(call->context, &application->outputs[0], application->outputs[0].tensor);
}

bool ebbi_run_kernel(struct application *application)
{
    ebb_call *call = &application->call;
    if (!call->op->forward)
        return !ebb_reject(call, EBB_ERROR_ARGUMENT, NULL, "the result cannot be a view");
    bool notable = may_get_recipe(call);
    bool succeeded = pin_inputs(application) &&
                     (!notable || ebbi_begin_recipe(call, application->inputs)) &&
                     ebbi_allocate_outputs(application) &&
                     (!writes_inputs(application) || ebbi_begin_writes(application));
    for (int index = call->in_place; succeeded && index < call->output_count; index++)
        pin(call->context, &application->outputs[index], application->outputs[index].tensor);
    if (succeeded) {
        double start = trace_clock(call->context);
        succeeded = accept_status(application, call->op->forward(call));
        trace_span(call->context, SPAN_KERNEL, call->op, start);
    }
    if (succeeded && application->node)
        ebbi_record_digests(application);
    if (notable)
        ebbi_finish_recipe(call, application->inputs, succeeded);
    for (int index = 0; index < call->input_count + call->output_count; index++)
        if (application->inputs[index].pinned)
            tensor_unpin(application->inputs[index].pinned);
    return succeeded;
}

/* The sum of the inputs' versions, which any write to one of them raises. */
static uint64_t input_versions(const struct application *application)
{
    uint64_t sum = 0;
    for (int index = 0; index < application->call.input_count; index++) {
        const struct tensor *input = application->inputs[index].tensor;
        if (input && input->storage)
            sum += input->storage->version;
    }
    return sum;
}

static void take_outputs(struct application *application, const ebb_tensor *outputs)
{
    ebb_context *context = application->call.context;
    for (int index = 0; index < application->call.output_count; index++) {
        struct operand *output = &application->outputs[index];
        struct tensor *tensor =
            handle_resolve(context, outputs[index], application->name, output->slot->name);
        if (tensor && (context->state->shapes_only ||
                       ebbi_require_data(context, tensor, application->name, output->slot->name)))
            output->tensor = tensor_retain(tensor);
    }
    for (int index = 0; index < application->call.output_count; index++)
        ebbi_handle_consume(outputs[index], application->call.op->name);
}

/* An output that shared memory with an input would let a later write slip past that input's
 * history. So each becomes a tensor of its own. */
static bool adopt_outputs(struct application *application)
{
    ebb_call *call = &application->call;
    for (int index = 0; index < call->output_count; index++) {
        struct tensor *tensor =
            ebbi_make_private(call->context, application->outputs[index].tensor);
        application->outputs[index].tensor = tensor;
        if (!tensor)
            return false;
        ebbi_forget_history(call->context, tensor);
        application->arrays[call->input_count + index] = &tensor->array;
    }
    return true;
}

bool ebbi_run_composition(struct application *application)
{
    ebb_call *call = &application->call;
    ebb_context *context = call->context;
    int count = call->input_count + call->output_count;
    if (call->op->infer && call->output_count == 1) {
        application->arrays[call->input_count] = &application->unstored_result;
        if (!accept_status(application, call->op->infer(call)))
            return false;
    }
    ebb_tensor *handles = ebbi_allocate(context, (size_t)count * sizeof *handles);
    if (!handles)
        return false;

    ebb_scope scope = ebb_scope_begin(context);
    for (int index = 0; index < count; index++) {
        struct tensor *tensor = application->inputs[index].tensor;
        handles[index] =
            tensor ? ebb_borrow(ebbi_handle_create(context, tensor_retain(tensor))) : EBB_NONE;
    }
    uint64_t versions = input_versions(application);
    bool grad_enabled = ebb_set_grad_enabled(context, false), inside_op = context->state->inside_op;
    context->state->inside_op = true;
    ebb_tensor *outputs = handles + call->input_count;
    if (!pending(context) && accept_status(application, call->op->compose(call, handles, outputs)))
        take_outputs(application, outputs);
    context->state->inside_op = inside_op;
    ebb_scope_end(scope);
    ebbi_release(context, handles, (size_t)count * sizeof *handles);

    ebbi_blame(context, application->name);
    if (input_versions(application) != versions)
        ebb_reject(call, EBB_ERROR_VERSION, NULL, "its composition wrote to an input");
    bool succeeded = enter(context, application->name) && adopt_outputs(application);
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

/* The inputs' tensors go to the composition, whose last use of one can then take its buffer. So
 * `call` is pointed to copies of their layouts. */
bool ebbi_run_composite(struct application *application)
{
    ebb_call *call = &application->call;
    ebb_context *context = call->context;
    int count = call->input_count + call->output_count;
    size_t bytes =
        (size_t)call->input_count * sizeof(ebb_array) + (size_t)count * sizeof(ebb_tensor);
    ebb_array *layouts = has_its_outputs(call) ? ebbi_allocate(context, bytes) : NULL;
    if (!layouts)
        return false;
    ebb_tensor *handles = (ebb_tensor *)&layouts[call->input_count];
    ebb_scope scope = ebb_scope_begin(context);
    for (int index = 0; index < count; index++) {
        struct tensor *tensor = application->inputs[index].tensor;
        application->inputs[index].tensor = NULL;
        if (tensor) {
            layouts[index] = tensor->array;
            application->arrays[index] = &layouts[index];
        }
        handles[index] = tensor ? ebbi_handle_create(context, tensor) : EBB_NONE;
    }
    ebb_tensor *outputs = handles + call->input_count;
    if (!pending(context) && accept_status(application, call->op->compose(call, handles, outputs)))
        take_outputs(application, outputs);
    ebb_scope_end(scope);
    ebbi_release(context, layouts, bytes);
    ebbi_blame(context, application->name);
    return !pending(context);
}
