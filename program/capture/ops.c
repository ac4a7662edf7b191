/* Tracing one op: it runs on the example's tensors, and becomes an instruction with its writes, its
 * aliases and its inferred shapes. */
#include <string.h>

#include "autograd/graph/node.h"
#include "program/capture/capture.h"

struct call {
    struct capture *capture;
    struct instruction *instruction;
    struct filled_attributes example;
    struct held_input {
        struct tensor *tensor;
        uint64_t version;
    } * inputs;
    ebb_tensor *outputs;
};

/* A program repeats one optimizer step, so that step must be like every later one. */
static bool check_update(const struct capture *capture, const struct instruction *instruction)
{
    const ebb_op *op = instruction->op;
    const ebb_program *program = capture->program;
    for (int input = EBB_UPDATE_FIRST_STATE; input < instruction->inputs.count; input++) {
        int state = instruction->inputs.items[input];
        if (state >= program->root.parameters.count &&
            program->variables[state].role != VARIABLE_WEIGHT)
            return !REFUSE(capture->context, op->name,
                           "this step makes the optimizer's state, so every run would be a first "
                           "step: take one step before the capture");
    }
    for (int index = 0; index < ebbi_arity(op).attributes; index++)
        if (op->update->settings[index].role == EBB_SETTING_STEP &&
            ebbi_find_binding(instruction, index, 0) == ABSENT)
            return !REFUSE(capture->context, op->name,
                           "this optimizer counts its steps in the host, so the program would keep "
                           "the example's count: capture the gradients, and step outside");
    return true;
}

/* Batch norm and instance norm are composite, so they cannot declare that they write their running
 * statistics. Each does when its first attribute, a flag, is set. */
static bool will_write(const struct instruction *instruction, int input)
{
    const ebb_op *op = instruction->op;
    const ebb_slot *slot = input_slot(op, ebbi_arity(op), input);
    if (op == ebb_find_op("batch_norm") || op == ebb_find_op("instance_norm"))
        return instruction->attributes[0].flag && strstr(slot->name, "running_");
    return (input == 0 && instruction->in_place) || (slot->flags & EBB_WRITTEN);
}

/* Refuses, before it runs, an op that would write to memory that is older than the capture. */
static bool spares_weights(const struct call *call)
{
    const struct instruction *instruction = call->instruction;
    const ebb_op *op = instruction->op;
    for (int input = 0; input < instruction->inputs.count; input++) {
        const struct tensor *tensor = call->inputs[input].tensor;
        if (!tensor || !tensor->storage || !will_write(instruction, input) ||
            tensor->storage->serial > call->capture->last_storage)
            continue;
        const char *name = ebbi_name_of_storage(call->capture, tensor);
        return !REFUSE(
            call->capture->context, op->name,
            "it writes to the weight %.200s, and a pure function has no state that lasts",
            name ? name : "that it is given");
    }
    return true;
}

/* Makes the instruction, as far as it is known before the op runs. Every output gets a variable,
 * since a backward formula may read those that the caller does not want. */
static bool describe(struct call *call, const ebb_op *op, ebb_tensors inputs,
                     const ebb_value *attributes, const ebb_apply_options *options)
{
    struct capture *capture = call->capture;
    ebb_program *program = capture->program;
    struct arity arity = ebbi_arity(op);
    int wanted = options->outputs ? (int)maximum(options->output_count, 0) : 1;
    ebb_value defaults[EBB_MAX_ATTRIBUTES];
    ebb_call checked = {capture->context,
                        op,
                        NULL,
                        (int)maximum(inputs.count, arity.inputs),
                        NULL,
                        op->count_outputs ? wanted : (int)maximum(wanted, arity.outputs),
                        attributes,
                        .in_place = options->in_place};
    if (ebbi_check_descriptor(&checked, arity) || ebbi_check_attributes(&checked, arity, defaults))
        return false;
    struct instruction *instruction = call->instruction =
        ebbi_instruction_create(program, APPLY_OP, checked.input_count, checked.output_count);
    call->outputs =
        ebbi_program_allocate(program, (size_t)checked.output_count + 1, sizeof *call->outputs);
    call->inputs =
        ebbi_program_allocate(program, (size_t)checked.input_count, sizeof *call->inputs);
    if (!instruction || !call->inputs)
        return false;
    instruction->op = op;
    instruction->in_place = options->in_place;
    instruction->key_source = ebbi_key_source(capture, op, options->key);
    for (int input = 0; input < inputs.count; input++) {
        instruction->inputs.items[input] = ebbi_variable_of_handle(
            capture, inputs.items[input], op->name, input_slot(op, arity, input)->name);
        struct tensor *tensor = handle_peek(inputs.items[input]);
        if (tensor && !pending(capture->context))
            call->inputs[input] = (struct held_input){
                tensor_retain(tensor), tensor->storage ? tensor->storage->version : 0};
    }
    return ebbi_copy_attributes(program, instruction, checked.attributes) &&
           ebbi_bind_symbols(capture, instruction, &call->example) &&
           (!capture->protects_weights || spares_weights(call)) &&
           (!op->update || check_update(capture, instruction));
}

static void close_call(struct call *call)
{
    for (int input = 0; call->inputs && input < call->instruction->inputs.count; input++)
        tensor_release(call->capture->context, call->inputs[input].tensor);
    ebbi_attributes_close(&call->example);
}

/* The example's number of outputs must not depend on a dynamic size. */
static void check_output_count(const struct call *call)
{
    const struct instruction *instruction = call->instruction;
    ebb_context *context = call->capture->context;
    ebb_array layouts[EBB_MAX_SLOTS];
    const ebb_array *inputs[EBB_MAX_SLOTS] = {0};
    struct filled_attributes filled;
    if (!ebbi_attributes_open(context, instruction, &filled))
        return;
    int count = (int)minimum(instruction->inputs.count, EBB_MAX_SLOTS);
    for (int input = 0; input < count; input++) {
        if (instruction->inputs.items[input] == ABSENT)
            continue;
        layouts[input] = variable_layout(call->capture->program, instruction->inputs.items[input]);
        inputs[input] = &layouts[input];
    }
    bool fixed = ebbi_blank_bindings(instruction, filled.values) &&
                 instruction->op->count_outputs(&(ebb_call){context, instruction->op, inputs, count,
                                                            .attributes = filled.values}) ==
                     instruction->outputs.count;
    ebbi_attributes_close(&filled);
    if (fixed && !pending(context))
        return;
    ebb_clear_error(context);
    REFUSE(context, instruction->op->name,
           "the number of its results depends on a dynamic size: use split with a list of sizes, "
           "or select in a while_loop");
}

/* The inputs that the op wrote are its in-place target, and any whose version counter moved. */
static void note_writes(const struct call *call)
{
    struct capture *capture = call->capture;
    struct instruction *instruction = call->instruction;
    if (!ebbi_make_variables(capture->program, &instruction->writes, instruction->inputs.count))
        return;
    instruction->writes.count = 0;
    for (int input = 0; input < instruction->inputs.count; input++) {
        const struct tensor *tensor = call->inputs[input].tensor;
        bool is_target = input == 0 && instruction->in_place;
        if (!tensor || !tensor->storage ||
            !(is_target || tensor->storage->version != call->inputs[input].version))
            continue;
        int variable = instruction->writes.items[instruction->writes.count++] =
            instruction->inputs.items[input];
        if (capture->facts[variable].owner < capture->nest->depth)
            REFUSE(capture->context, instruction->op->name, "%s",
                   capture->facts[variable].owner == SHARED_WEIGHTS
                       ? "it writes to a weight that shares memory with another: make the view "
                         "inside the function"
                       : "a branch or a loop may write only to tensors that its own ops made: "
                         "write to a clone");
    }
}

static int find_alias(const struct call *call, const struct tensor *output, int inferred)
{
    const struct instruction *instruction = call->instruction;
    for (int input = 0; input < instruction->inputs.count; input++)
        if (call->inputs[input].tensor && call->inputs[input].tensor->storage == output->storage)
            return instruction->inputs.items[input];
    bool may_view = instruction->op->view && call->inputs[0].tensor &&
                    call->inputs[0].tensor->array.dtype == output->array.dtype;
    return may_view ? instruction->inputs.items[0] : inferred;
}

/* An output's layout, with its dynamic sizes unknown. If there is no inference, or if the example
 * contradicts it, every size is dynamic. */
static ebb_array open_layout(const struct call *call, const ebb_array *example,
                             const struct inferred_output *inference)
{
    ebb_array layout = {.dtype = example->dtype, .shape = example->shape};
    const ebb_shape *inferred = inference ? &inference->layout.shape : NULL;
    if (inferred && inferred->rank != layout.shape.rank)
        REFUSE(call->capture->context, call->instruction->op->name,
               "its rank depends on a dynamic size");
    bool agrees = inferred && inferred->rank == layout.shape.rank;
    for (int dim = 0; agrees && dim < layout.shape.rank; dim++)
        agrees = inferred->sizes[dim] == EBB_UNKNOWN_SIZE ||
                 inferred->sizes[dim] == layout.shape.sizes[dim];
    for (int dim = 0; dim < layout.shape.rank; dim++)
        layout.shape.sizes[dim] = agrees ? inferred->sizes[dim] : EBB_UNKNOWN_SIZE;
    return layout;
}

static void define_outputs(const struct call *call)
{
    struct capture *capture = call->capture;
    struct instruction *instruction = call->instruction;
    struct inferred_output *inferences = ebbi_program_allocate(
        capture->program, (size_t)instruction->outputs.count, sizeof *inferences);
    bool known = inferences && instruction->outputs.count > instruction->in_place &&
                 ebbi_infer_instruction(capture->program, instruction, inferences);
    /* The op ran, so what its shape rule says against unknown sizes is no error. */
    if (!is_incidental(pending(capture->context)))
        ebb_clear_error(capture->context);
    for (int output = instruction->in_place;
         output < instruction->outputs.count && !pending(capture->context); output++) {
        ebb_tensor *x = &call->outputs[output];
        /* A composite op may return its very input. The output needs a tensor of its own to mark,
         * so it becomes a view. */
        if (ebbi_marked_variable(capture, handle_peek(*x)) != ABSENT)
            *x = ebb_expand_as(*x, *x);
        struct tensor *tensor = handle_peek(*x);
        if (!tensor)
            return;
        ebb_array layout = open_layout(call, &tensor->array, known ? &inferences[output] : NULL);
        int variable = instruction->outputs.items[output] = ebbi_define(capture, tensor, &layout);
        instruction->aliases.items[output] =
            find_alias(call, tensor, known ? inferences[output].alias : ABSENT);
        ebbi_note_alias(capture, variable, instruction->aliases.items[output]);
        if (variable != ABSENT && output == 0)
            ebbi_share_identities(capture, instruction, variable);
        if (output == 0 && !instruction->in_place)
            ebbi_note_producer(capture, tensor->history.edge.node, instruction);
    }
}

/* Gives the caller the outputs that it asked for, as ebb_apply_with would, and frees the rest. */
static ebb_tensor hand_out(const struct call *call, const ebb_apply_options *options)
{
    ebb_context *context = call->capture->context;
    int wanted = options->outputs && options->output_count > 0 ? options->output_count : 1;
    for (int output = options->in_place; output < call->instruction->outputs.count; output++) {
        if (output < wanted && !pending(context))
            continue;
        ebb_free(call->outputs[output]);
        call->outputs[output] = ebb_failed(context);
    }
    for (int output = 0; options->outputs && output < options->output_count; output++)
        options->outputs[output] = call->outputs[output];
    return call->outputs[0];
}

ebb_tensor ebbi_capture_apply(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                              const ebb_value *attributes, const ebb_apply_options *options)
{
    struct call call = {capture_of(context)};
    bool described =
        !pending(context) && op && op->name && describe(&call, op, inputs, attributes, options);
    const struct capture_hooks *hooks = pause_capture(context);
    ebb_tensor result;
    if (described) {
        ebb_apply_with(op, inputs, call.example.values,
                       &(ebb_apply_options){context, call.outputs, call.instruction->outputs.count,
                                            options->in_place, options->key});
        if (!pending(context) && op->count_outputs)
            check_output_count(&call);
        if (!pending(context))
            ebbi_check_rank_is_fixed(call.capture, call.instruction);
        note_writes(&call);
        if (!pending(context))
            define_outputs(&call);
        if (!pending(context))
            ebbi_emit(call.capture, call.instruction);
        result = hand_out(&call, options);
    } else { /* the apply fails, and consumes its inputs */
        result = ebb_apply_with(op, inputs, attributes, options);
    }
    resume_capture(context, hooks);
    close_call(&call);
    return result;
}

int ebbi_capture_count(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                       const ebb_value *attributes)
{
    struct call call = {capture_of(context)};
    bool described =
        !pending(context) && describe(&call, op, inputs, attributes, &(ebb_apply_options){0});
    const struct capture_hooks *hooks = pause_capture(context);
    int count = described ? ebb_output_count(op, inputs, call.example.values) : -1;
    resume_capture(context, hooks);
    close_call(&call);
    return count;
}

/* A custom autograd node becomes an OPAQUE instruction. Its forward was traced as ops with grad
 * mode off, so without that instruction the program would silently give no gradient through it. */
void ebbi_capture_record(ebb_context *context, const ebb_op *op, ebb_record_options options,
                         ebb_tensor *results)
{
    struct capture *capture = capture_of(context);
    if (options.written.count > 0)
        REFUSE(context, op->name,
               "it changes an input in place, which a program cannot differentiate");
    int count = options.outputs.count;
    struct instruction *instruction =
        ebbi_instruction_create(capture->program, OPAQUE, count + options.inputs.count, count);
    for (int input = 0; instruction && input < instruction->inputs.count; input++)
        instruction->inputs.items[input] = ebbi_variable_of_handle(
            capture,
            input < count ? options.outputs.items[input] : options.inputs.items[input - count],
            op->name, NULL);
    const struct capture_hooks *hooks = pause_capture(context);
    ebb_record(context, op, options, results);
    resume_capture(context, hooks);
    for (int output = 0; instruction && output < count && !pending(context); output++) {
        int source = instruction->aliases.items[output] = instruction->inputs.items[output];
        struct tensor *tensor = handle_peek(results[output]);
        ebb_array layout = variable_layout(capture->program, source);
        instruction->outputs.items[output] = ebbi_define(capture, tensor, &layout);
        ebbi_note_alias(capture, instruction->outputs.items[output], source);
        ebbi_note_producer(capture, tensor ? tensor->history.edge.node : NULL, instruction);
    }
    if (instruction && !pending(context))
        ebbi_emit(capture, instruction);
}
