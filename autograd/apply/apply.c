/* The op dispatcher: the one path that every op takes, built-in or not. An op's own code holds
 * no logic of ownership or recording. That is all here, and in the stages that invocation.h
 * lists. */
#include <stdio.h>

#include "autograd/apply/invocation.h"
#include "autograd/apply/untraced.h"
#include "autograd/graph/region.h"
#include "autograd/trace.h"

static int operand_count(const struct invocation *invocation)
{
    return invocation->kernel.call.input_count + invocation->kernel.call.output_count;
}

static size_t operand_bytes(const struct invocation *invocation)
{
    return (size_t)operand_count(invocation) * (sizeof(struct operand) + sizeof(ebb_array *));
}

static bool open_operands(struct invocation *invocation)
{
    ebb_call *call = &invocation->kernel.call;
    int count = operand_count(invocation);
    struct operand *operands = invocation->inline_operands;
    invocation->arrays = invocation->inline_arrays;
    if (count > INLINE_OPERANDS) {
        operands = ebbi_allocate(call->context, operand_bytes(invocation));
        if (!operands)
            return false;
        invocation->arrays = (ebb_array **)&operands[count];
    }
    const ebb_op *op = call->op;
    const struct arity arity = invocation->arity;
    const int input_count = call->input_count;
    ebb_array **arrays = invocation->arrays;
    for (int index = 0; index < count; index++) {
        const ebb_slot *slot = index < input_count ? input_slot(op, arity, index)
                                                   : output_slot(op, arity, index - input_count);
        operands[index] = (struct operand){.slot = slot, .flags = slot_flags(slot)};
        arrays[index] = NULL;
    }
    invocation->inputs = invocation->kernel.operands = operands;
    invocation->outputs = operands + call->input_count;
    call->inputs = (const ebb_array *const *)invocation->arrays;
    call->outputs = invocation->arrays + call->input_count;
    return true;
}

/* Checks the descriptor and the attributes, and makes room for the operands. Tests have checked
 * the built-in descriptors, so a call that uses one as declared skips that check. */
static bool open_invocation(struct invocation *invocation, const ebb_op *op, ebb_tensors inputs,
                            const ebb_apply_options *options)
{
    ebb_call *call = &invocation->kernel.call;
    if (!enter(call->context, "apply"))
        return false;
    if (!op || !op->name)
        return !ebb_fail(call->context, EBB_ERROR_ARGUMENT, "apply", "op", "it is NULL or unnamed");

    invocation->name = op->name;
    if (call->in_place) {
        snprintf(invocation->in_place_name, sizeof invocation->in_place_name, "%s_", op->name);
        invocation->name = invocation->in_place_name;
    }
    call->context->state->operation = invocation->name;
    const struct built_in *known = find_built_in(call->context->autograd->built_in, op);
    const struct arity arity = invocation->arity = known->op ? known->arity : ebbi_arity(op);
    call->op = op;
    call->input_count = (int)maximum(inputs.count, arity.inputs);
    call->output_count = (int)maximum(options->output_count, arity.outputs);
    if (op->count_outputs)
        call->output_count = options->outputs ? (int)maximum(options->output_count, 0) : 1;
    bool as_declared = known->op && !call->in_place && call->input_count == arity.inputs &&
                       call->output_count == arity.outputs;
    bool well_formed = known->any_attributes_do && (call->attributes || arity.attributes == 0);
    if (well_formed && !call->attributes)
        call->attributes = invocation->defaults;
    return (as_declared || !ebbi_check_descriptor(call, arity)) &&
           (well_formed || !ebbi_check_attributes(call, arity, invocation->defaults)) &&
           open_operands(invocation);
}

static void close_invocation(struct invocation *invocation)
{
    ebb_context *context = invocation->kernel.call.context;
    node_release(context, invocation->view_write);
    node_release(context, invocation->node);
    tensor_release(context, invocation->write_back);
    if (!invocation->inputs)
        return;
    const struct operand *end = invocation->inputs + operand_count(invocation);
    for (const struct operand *operand = invocation->inputs; operand < end; operand++) {
        tensor_release(context, operand->tensor);
        tensor_release(context, operand->copy);
    }
    if (invocation->inputs != invocation->inline_operands)
        ebbi_release(context, invocation->inputs, operand_bytes(invocation));
}

static bool choose_key(ebb_call *call, const ebb_random_key *given)
{
    if (!(call->op->flags & EBB_OP_RANDOM))
        return true;
    bool draws = !given && call->context->state->device == EBB_DEVICE_CPU &&
                 !((call->op->flags & RANDOM_UNLESS_ZERO) && call->attributes[0].real == 0);
    if (given)
        call->key = *given;
    if (draws && !ebbi_next_key(call->context, &call->key))
        return false;
    call->context->state->last_key = call->key;
    return true;
}

/* The order of the stages keeps two promises. Every allocation comes before the kernel, so an
 * in-place op that fails has written nothing. And the grad node holds its saved inputs before
 * the outputs are allocated, so reference counts alone tell whether an input can donate its
 * buffer. */
static bool compute(struct invocation *invocation, const ebb_random_key *key)
{
    ebb_call *call = &invocation->kernel.call;
    const ebb_op *op = call->op;
    if (op->compose)
        return choose_key(call, key) && ebbi_run_composed_forward(invocation) &&
               ebbi_plan_recording(invocation) &&
               (!invocation->recording || ebbi_record_inputs(invocation));
    if (!ebbi_infer_outputs(invocation) || !ebbi_plan_recording(invocation) ||
        (writes_inputs(invocation) && !ebbi_prepare_writes(invocation)) ||
        (invocation->recording && !ebbi_record_inputs(invocation)))
        return false;
    if (op->view && !call->in_place && op->view(call))
        return ebbi_alias_outputs(invocation);
    if (is_on_meta(invocation))
        return ebbi_make_meta_outputs(invocation);
    return choose_key(call, key) && ebbi_run_kernel(invocation);
}

/* The first of these operands that has a NaN, or NULL. */
static const struct operand *find_nan(ebb_context *context, const struct operand *operands,
                                      int count)
{
    for (int index = 0; index < count; index++)
        if (!(operands[index].flags & EBB_SHAPE_ONLY) &&
            ebbi_has_nan(context, operands[index].tensor))
            return &operands[index];
    return NULL;
}

static bool run_primitive(struct invocation *invocation, const ebb_random_key *key)
{
    const ebb_call *call = &invocation->kernel.call;
    ebb_context *context = call->context;
    const struct autograd *autograd = context->autograd;
    bool watched = autograd->detect_anomalies && !context->state->inside_op &&
                   !find_nan(context, invocation->inputs, call->input_count);
    if (!compute(invocation, key))
        return false;
    if (invocation->node)
        ebbi_record_outputs(invocation);
    if (autograd->observer)
        autograd->observer(call, autograd->observer_data);
    const struct operand *spoiled =
        watched ? find_nan(context, invocation->outputs, call->output_count) : NULL;
    if (spoiled)
        return !ebb_reject(call, EBB_ERROR_ANOMALY, spoiled->slot->name,
                           "it has a NaN, and the inputs have none");
    return narrow_outputs(invocation);
}

static bool run(struct invocation *invocation, const ebb_random_key *key)
{
    ebb_context *context = invocation->kernel.call.context;
    bool composite = invocation->kernel.call.op->flags & EBB_OP_COMPOSITE;
    if (may_need_casts(invocation) && !ebbi_promote_inputs(invocation))
        return false;
    if (context->state->shapes_only)
        return ebbi_apply_to_shapes(invocation);
    if (!(composite ? ebbi_run_composite(invocation) : run_primitive(invocation, key)))
        return false;
    if (invocation->write_back) {
        ebb_tensor target = ebbi_handle_create(context, tensor_retain(invocation->write_back));
        ebb_tensor result =
            ebbi_handle_create(context, tensor_retain(invocation->outputs[0].tensor));
        engine_ops(context)->copy_in_place(target, result);
        ebb_free(target);
    }
    return !pending(context);
}

/* An interrupt comes only where a lack of memory could: before a call that computes new tensors.
 * So whatever is all or nothing when memory runs out is so here too. */
static bool run_unless_interrupted(struct invocation *invocation, const ebb_random_key *key)
{
    const ebb_call *call = &invocation->kernel.call;
    ebb_thread_state *state = call->context->state;
    if (state->depth == 0 && !writes_inputs(invocation) && !call->op->view && !state->shapes_only &&
        !may_go_on(call->context, invocation->name))
        return false;
    state->depth++;
    const bool succeeded = invocation->meets_meta ? ebbi_run_on_own_device(invocation, key, run)
                                                  : run(invocation, key);
    state->depth--;
    return succeeded;
}

/* Gives the caller handles for outputs [first, count). */
static bool hand_over(struct invocation *invocation, ebb_tensor *outputs, int first, int count)
{
    ebb_context *context = invocation->kernel.call.context;
    for (int output = first; output < count; output++) {
        outputs[output] = made_by(invocation->kernel.call.op->name,
                                  ebbi_handle_create(context, invocation->outputs[output].tensor));
        invocation->outputs[output].tensor = NULL;
    }
    for (int output = first; pending(context) && output < count; output++)
        ebb_free(outputs[output]);
    return !pending(context);
}

static ebb_context *find_context(ebb_tensors inputs, const ebb_apply_options *options)
{
    ebb_context *context = options->context;
    for (int input = 0; !context && input < inputs.count; input++)
        context = inputs.items[input].slot ? inputs.items[input].slot->context : NULL;
    return context;
}

static void consume_inputs(ebb_tensors inputs, bool in_place, const char *op)
{
    for (int input = 0; input < inputs.count; input++)
        if (!in_place || inputs.items[input].slot != inputs.items[0].slot)
            ebbi_handle_consume(inputs.items[input], op);
}

ebb_tensor ebb_apply_with(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes,
                          const ebb_apply_options *options)
{
    static const ebb_apply_options no_options = {0};
    if (!options)
        options = &no_options;
    if (!inputs.items)
        inputs.count = 0;
    ebb_context *context = find_context(inputs, options);
    if (capture_hooks_of(context))
        return capture_hooks_of(context)->apply(context, op, inputs, attributes, options);
    return ebbi_apply_untraced(context, op, inputs, attributes, options);
}

ebb_tensor ebbi_apply_untraced(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                               const ebb_value *attributes, const ebb_apply_options *options)
{
    const char *outer_operation = context ? context->state->operation : NULL;

    /* The invocation is not zeroed as a whole: its inline arrays are large, and this runs for
     * every op. */
    struct invocation invocation;
    invocation.kernel.call =
        (ebb_call){.context = context, .attributes = attributes, .in_place = options->in_place};
    invocation.inputs = NULL;
    invocation.node = invocation.view_write = NULL;
    invocation.kernel.scratch = NULL;
    invocation.write_back = NULL;
    invocation.narrow_to = EBB_FLOAT32;
    invocation.converts = false;

    /* The caller's handles are consumed as soon as the invocation holds their tensors. A
     * temporary that nobody else holds can then donate its buffer to the output. */
    bool succeeded = open_invocation(&invocation, op, inputs, options) &&
                     ebbi_gather_inputs(&invocation, inputs);
    ebb_tensor target = options->in_place && inputs.count > 0 ? inputs.items[0] : EBB_NONE;
    consume_inputs(inputs, options->in_place, op && op->name ? op->name : "apply");

    ebb_tensor result = EBB_NONE;
    bool has_array = options->outputs && options->output_count > 0;
    ebb_tensor *outputs = has_array ? options->outputs : &result;
    int count = has_array ? options->output_count : 1;
    succeeded = succeeded && run_unless_interrupted(&invocation, options->key) &&
                hand_over(&invocation, outputs, options->in_place ? 1 : 0,
                          (int)minimum(count, invocation.kernel.call.output_count));
    for (int output = 0; !succeeded && output < count; output++)
        outputs[output] = ebb_failed(context);
    if (succeeded ? options->in_place : ebb_is_valid(target))
        outputs[0] = target;

    close_invocation(&invocation);
    if (context) {
        context->state->operation = outer_operation;
        trace_level(context);
    }
    return outputs[0];
}

ebb_tensor ebb_apply(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes)
{
    return ebb_apply_with(op, inputs, attributes, NULL);
}

ebb_tensor ebb_apply_in_place(const ebb_op *op, ebb_tensors inputs, const ebb_value *attributes)
{
    return ebb_apply_with(op, inputs, attributes, &(ebb_apply_options){.in_place = true});
}
