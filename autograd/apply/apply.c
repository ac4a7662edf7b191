/* The one path that every op takes. Op code holds no ownership logic: it is all here and in the
 * stages that application.h lists. */
#include <stdio.h>

#include "autograd/apply/invocation.h"
#include "autograd/inspect/trace.h"
#include "autograd/remat/activation_checkpoint.h"

static int operand_count(const struct application *application)
{
    return application->call.input_count + application->call.output_count;
}

static size_t operand_bytes(const struct application *application)
{
    return (size_t)operand_count(application) * (sizeof(struct operand) + sizeof(ebb_array *));
}

static bool open_operands(struct application *application)
{
    ebb_call *call = &application->call;
    int count = operand_count(application);
    struct operand *operands = application->inline_operands;
    application->arrays = application->inline_arrays;
    if (count > INLINE_OPERANDS) {
        operands = ebbi_allocate(call->context, operand_bytes(application));
        if (!operands)
            return false;
        application->arrays = (ebb_array **)&operands[count];
    }
    const ebb_op *op = call->op;
    const struct arity arity = application->arity;
    const int input_count = call->input_count;
    ebb_array **arrays = application->arrays;
    for (int index = 0; index < count; index++) {
        const ebb_slot *slot = index < input_count ? input_slot(op, arity, index)
                                                   : output_slot(op, arity, index - input_count);
        operands[index] = (struct operand){.slot = slot, .flags = slot_flags(slot)};
        arrays[index] = NULL;
    }
    application->inputs = operands;
    application->outputs = operands + call->input_count;
    call->inputs = (const ebb_array *const *)application->arrays;
    call->outputs = application->arrays + call->input_count;
    return true;
}

static bool open_application(struct application *application, const ebb_op *op, ebb_tensors inputs,
                             const ebb_apply_options *options)
{
    ebb_call *call = &application->call;
    if (!enter(call->context, "apply"))
        return false;
    if (!op || !op->name)
        return !ebb_fail(call->context, EBB_ERROR_ARGUMENT, "apply", "op", "it is NULL or unnamed");

    application->name = op->name;
    if (call->in_place) {
        snprintf(application->in_place_name, sizeof application->in_place_name, "%s_", op->name);
        application->name = application->in_place_name;
    }
    call->context->state->operation = application->name;
    const struct built_in *known = find_built_in(call->context->autograd->built_in, op);
    const struct arity arity = application->arity = known->op ? known->arity : ebbi_arity(op);
    call->op = op;
    call->input_count = (int)maximum(inputs.count, arity.inputs);
    call->output_count = (int)maximum(options->output_count, arity.outputs);
    if (op->count_outputs)
        call->output_count = options->outputs ? (int)maximum(options->output_count, 0) : 1;
    bool as_declared = known->op && !call->in_place && call->input_count == arity.inputs &&
                       call->output_count == arity.outputs;
    bool well_formed = known->any_attributes_do && (call->attributes || arity.attributes == 0);
    if (well_formed && !call->attributes)
        call->attributes = application->defaults;
    return (as_declared || !ebbi_check_descriptor(call, arity)) &&
           (well_formed || !ebbi_check_attributes(call, arity, application->defaults)) &&
           open_operands(application);
}

static void close_application(struct application *application)
{
    ebb_context *context = application->call.context;
    node_release(context, application->view_write);
    node_release(context, application->node);
    tensor_release(context, application->write_back);
    if (!application->inputs)
        return;
    const struct operand *end = application->inputs + operand_count(application);
    for (const struct operand *operand = application->inputs; operand < end; operand++) {
        tensor_release(context, operand->tensor);
        tensor_release(context, operand->copy);
    }
    if (application->inputs != application->inline_operands)
        ebbi_release(context, application->inputs, operand_bytes(application));
}

static bool choose_key(ebb_call *call, const ebb_random_key *given)
{
    if (!(call->op->flags & EBB_OP_RANDOM))
        return true;
    if (given)
        call->key = *given;
    if (!given && !ebbi_next_key(call->context, &call->key))
        return false;
    call->context->state->last_key = call->key;
    return true;
}

/* Everything that can fail for want of memory comes before the kernel, so that a failed in-place op
 * has written nothing. The node comes before the outputs, so that its holds prevent a takeover. */
static bool compute(struct application *application, const ebb_random_key *key)
{
    ebb_call *call = &application->call;
    const ebb_op *op = call->op;
    if (op->compose)
        return choose_key(call, key) && ebbi_run_composition(application) &&
               ebbi_plan_recording(application) &&
               (!application->recording || ebbi_record_inputs(application));
    if (!ebbi_infer_outputs(application) || !ebbi_plan_recording(application) ||
        (writes_inputs(application) && !ebbi_prepare_writes(application)) ||
        (application->recording && !ebbi_record_inputs(application)))
        return false;
    if (op->view && !call->in_place && op->view(call))
        return ebbi_alias_outputs(application);
    return choose_key(call, key) && ebbi_run_kernel(application);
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

static bool run_primitive(struct application *application, const ebb_random_key *key)
{
    const ebb_call *call = &application->call;
    ebb_context *context = call->context;
    const struct autograd *autograd = context->autograd;
    bool watched = autograd->detect_anomalies && !context->state->inside_op &&
                   !find_nan(context, application->inputs, call->input_count);
    if (!compute(application, key))
        return false;
    if (application->node)
        ebbi_record_outputs(application);
    if (autograd->observer)
        autograd->observer(call, autograd->observer_data);
    const struct operand *spoiled =
        watched ? find_nan(context, application->outputs, call->output_count) : NULL;
    if (spoiled)
        return !ebb_reject(call, EBB_ERROR_ANOMALY, spoiled->slot->name,
                           "it has a NaN, and the inputs have none");
    return narrow_outputs(application);
}

static bool run(struct application *application, const ebb_random_key *key)
{
    ebb_context *context = application->call.context;
    bool composite = application->call.op->flags & EBB_OP_COMPOSITE;
    if (may_need_casts(application) && !ebbi_promote_inputs(application))
        return false;
    if (context->state->shapes_only)
        return ebbi_apply_to_shapes(application);
    if (!(composite ? ebbi_run_composite(application) : run_primitive(application, key)))
        return false;
    if (application->write_back) {
        ebb_tensor target = ebbi_handle_create(context, tensor_retain(application->write_back));
        ebb_tensor result =
            ebbi_handle_create(context, tensor_retain(application->outputs[0].tensor));
        engine_ops(context)->copy_in_place(target, result);
        ebb_free(target);
    }
    return !pending(context);
}

/* Gives the caller handles for outputs [first, count). */
static bool hand_over(struct application *application, ebb_tensor *outputs, int first, int count)
{
    ebb_context *context = application->call.context;
    for (int output = first; output < count; output++) {
        outputs[output] = ebbi_handle_create(context, application->outputs[output].tensor);
        application->outputs[output].tensor = NULL;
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
    if (listener_of(context))
        return listener_of(context)->apply(context, op, inputs, attributes, options);
    const char *outer_operation = context ? context->state->operation : NULL;

    /* Not zeroed as a whole: its inline arrays are large, and this runs for every op. */
    struct application application;
    application.call =
        (ebb_call){.context = context, .attributes = attributes, .in_place = options->in_place};
    application.inputs = NULL;
    application.node = application.view_write = NULL;
    application.scratch = NULL;
    application.write_back = NULL;
    application.narrow_to = EBB_FLOAT32;

    /* Handles end as soon as their tensors are held. Who else holds one then decides a takeover. */
    bool succeeded = open_application(&application, op, inputs, options) &&
                     ebbi_gather_inputs(&application, inputs);
    ebb_tensor target = options->in_place && inputs.count > 0 ? inputs.items[0] : EBB_NONE;
    consume_inputs(inputs, options->in_place, op && op->name ? op->name : "apply");

    ebb_tensor result = EBB_NONE;
    bool has_array = options->outputs && options->output_count > 0;
    ebb_tensor *outputs = has_array ? options->outputs : &result;
    int count = has_array ? options->output_count : 1;
    succeeded = succeeded && run(&application, options->key) &&
                hand_over(&application, outputs, options->in_place ? 1 : 0,
                          (int)minimum(count, application.call.output_count));
    for (int output = 0; !succeeded && output < count; output++)
        outputs[output] = ebb_failed(context);
    if (succeeded ? options->in_place : ebb_is_valid(target))
        outputs[0] = target;

    close_application(&application);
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
