/* Traces the body of a composite op into instructions.
 *
 * The body runs on layouts alone, as for shape inference, under capture hooks that turn each of its
 * calls into an instruction. No example is needed. A body that needs strides or data fails. */
#include <math.h>

#include "autograd/apply/untraced.h"
#include "program/capture/capture.h"

/* The hooks come first, so that the thread's pointer to them leads here. */
struct expansion {
    struct capture_hooks hooks;
    ebb_program *program;
    struct block made;
};

static void give_up(ebb_context *context)
{
    ebb_fail(context, EBB_ERROR_UNSUPPORTED, "decompose", NULL, "the op cannot be decomposed");
}

/* A temporary with no data, whose mark is its variable's number plus 1. */
static ebb_tensor layout_for(const ebb_program *program, int variable)
{
    ebb_array layout = variable_layout(program, variable);
    if (variable == ABSENT)
        return EBB_NONE;
    if (layout.shape.rank == UNKNOWN_RANK)
        give_up(program->context);
    struct tensor *tensor =
        pending(program->context) ? NULL : ebbi_tensor_create(program->context, &layout);
    if (!tensor)
        return ebb_failed(program->context);
    tensor->mark = (uint64_t)variable + 1;
    return ebbi_handle_create(program->context, tensor);
}

/* A tensor with data is a constant that the body made. One with neither data nor a mark is a layout
 * that the body computed from strides. */
static int variable_for(ebb_program *program, ebb_tensor x)
{
    const struct tensor *tensor = handle_peek(x);
    if (tensor && tensor->storage)
        return ebbi_add_value(program, ebb_borrow(x), true);
    if (tensor && tensor->mark)
        return (int)tensor->mark - 1;
    if (!ebb_is_none(x))
        give_up(program->context);
    return ABSENT;
}

/* Whether a number is EBB_UNKNOWN_SIZE, or comes from arithmetic on that. */
static bool is_from_unknown(double number)
{
    return fabs(number) > 0x1p62 && fabs(number) <= 0x1p64;
}

static bool has_unknown_attribute(const struct instruction *instruction)
{
    bool found = false;
    for (int index = ebbi_arity(instruction->op).attributes; index-- > 0;) {
        ebb_attribute_type type = instruction->op->attributes[index].type;
        ebb_value value = instruction->attributes[index];
        if (type == EBB_ATTRIBUTE_REAL)
            found |= is_from_unknown(value.real);
        else if (holds_list(type))
            for (int item = 0; item < value.integers.count; item++)
                found |= is_from_unknown((double)value.integers.items[item]);
        else if (ebbi_can_bind(type))
            found |= value.integer != INT64_MAX && is_from_unknown((double)value.integer);
    }
    return found;
}

void ebbi_emit_write(ebb_program *program, struct block *block, int target, int source)
{
    struct instruction *copy = ebbi_emit_op(program, block, "copy", (int[]){target, source}, 2);
    if (copy && ebbi_make_variables(program, &copy->writes, 1)) {
        copy->in_place = true;
        copy->writes.items[0] = target;
    }
}

static struct instruction *describe_call(ebb_program *program, ebb_call call, ebb_tensors inputs)
{
    struct arity arity = ebbi_arity(call.op);
    ebb_value defaults[EBB_MAX_ATTRIBUTES];
    call.input_count = (int)maximum(inputs.count, arity.inputs);
    if (!call.op->count_outputs)
        call.output_count = (int)maximum(call.output_count, arity.outputs);
    if (ebbi_check_attributes(&call, arity, defaults))
        return NULL;
    struct instruction *instruction =
        ebbi_instruction_create(program, APPLY_OP, call.input_count, call.output_count);
    if (!instruction || !ebbi_make_variables(program, &instruction->writes, inputs.count))
        return NULL;
    instruction->op = call.op;
    instruction->writes.count = 0;
    for (int input = 0; input < inputs.count; input++) {
        int variable = instruction->inputs.items[input] =
            variable_for(program, inputs.items[input]);
        if (variable != ABSENT && (input_slot(call.op, arity, input)->flags & EBB_WRITTEN))
            instruction->writes.items[instruction->writes.count++] = variable;
    }
    if (ebbi_copy_attributes(program, instruction, call.attributes) &&
        has_unknown_attribute(instruction))
        give_up(program->context);
    return pending(program->context) ? NULL : instruction;
}

static void define_outputs(ebb_program *program, struct instruction *instruction)
{
    struct inferred_output *inferred =
        ebbi_program_allocate(program, (size_t)instruction->outputs.count, sizeof *inferred);
    if (!inferred || !ebbi_infer_instruction(program, instruction, inferred))
        give_up(program->context);
    program->context->state->shapes_only = true; /* which the inference has ended */
    for (int output = 0;
         inferred && !pending(program->context) && output < instruction->outputs.count; output++) {
        instruction->outputs.items[output] = ebbi_add_variable(program, &inferred[output].layout);
        instruction->aliases.items[output] = inferred[output].alias;
    }
}

static ebb_tensor trace_call(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                             const ebb_value *attributes, const ebb_apply_options *options)
{
    struct expansion *expansion = (struct expansion *)pause_capture(context);
    ebb_program *program = expansion->program;
    ebb_tensor only = EBB_NONE;
    bool has_array = options->outputs && options->output_count > 0;
    ebb_tensor *outputs = has_array ? options->outputs : &only;
    int wanted = has_array ? options->output_count : 1;
    struct instruction *instruction = describe_call(
        program, (ebb_call){context, op, .output_count = wanted, .attributes = attributes}, inputs);
    if (instruction)
        define_outputs(program, instruction);
    ebb_tensor target = options->in_place ? inputs.items[0] : EBB_NONE;
    for (int input = 0; input < inputs.count; input++)
        if (inputs.items[input].slot != target.slot)
            ebb_consume(inputs.items[input]);
    for (int output = 0; output < wanted; output++)
        outputs[output] = instruction && !pending(context)
                              ? layout_for(program, instruction->outputs.items[output])
                              : ebb_failed(context);
    if (instruction && !pending(context)) {
        ebbi_block_append(&expansion->made, instruction);
        if (options->in_place && handle_peek(target)->storage) /* each use is a new constant */
            give_up(context);
        else if (options->in_place)
            ebbi_emit_write(program, &expansion->made, instruction->inputs.items[0],
                            instruction->outputs.items[0]);
    }
    if (options->in_place)
        outputs[0] = target;
    resume_capture(context, &expansion->hooks);
    return outputs[0];
}

/* The other hooks allow all that shape inference does. */

static int count_outputs(ebb_context *context, const ebb_op *op, ebb_tensors inputs,
                         const ebb_value *attributes)
{
    const struct capture_hooks *hooks = pause_capture(context);
    int count = ebb_output_count(op, inputs, attributes);
    resume_capture(context, hooks);
    return count;
}

static void refuse_record(ebb_context *context, const ebb_op *op, ebb_record_options options,
                          ebb_tensor *results)
{
    give_up(context);
}

static bool allows_read(ebb_context *context, const struct tensor *tensor, const char *op)
{
    if (!tensor->storage)
        give_up(context);
    return tensor->storage != NULL;
}

static bool allows_size(ebb_context *context, const struct tensor *tensor, int dim, const char *op)
{
    return true;
}

static ebb_size_range range_of(const ebb_context *context, const struct tensor *tensor, int dim)
{
    return (ebb_size_range){tensor->array.shape.sizes[dim], tensor->array.shape.sizes[dim]};
}

static ebb_tensor read_symbol(ebb_context *context, double number, ebb_dtype dtype)
{
    if (is_from_unknown(number))
        give_up(context);
    return EBB_NONE;
}

static bool may_be_view(ebb_context *context, const struct tensor *tensor)
{
    return true;
}

static void trace_body(struct expansion *expansion, const struct instruction *instruction,
                       ebb_tensor *handles, struct variables results)
{
    ebb_program *program = expansion->program;
    ebb_context *context = program->context;
    int count = instruction->inputs.count;
    ebb_scope scope = ebb_scope_begin(context);
    for (int input = 0; input < count; input++)
        handles[input] = layout_for(program, instruction->inputs.items[input]);
    bool grad_enabled = ebb_set_grad_enabled(context, false);
    context->state->shapes_only = true;
    resume_capture(context, &expansion->hooks);
    ebbi_apply_untraced(context, instruction->op, (ebb_tensors){handles, count},
                        instruction->attributes,
                        &(ebb_apply_options){context, handles + count, results.count});
    pause_capture(context);
    context->state->shapes_only = false;
    ebb_set_grad_enabled(context, grad_enabled);
    for (int output = 0; output < results.count && !pending(context); output++)
        results.items[output] = variable_for(program, handles[count + output]);
    ebb_scope_end(scope);
}

bool ebbi_trace_body(ebb_program *program, const struct instruction *instruction,
                     struct block *body)
{
    struct expansion expansion = {{.apply = trace_call,
                                   .count_outputs = count_outputs,
                                   .record = refuse_record,
                                   .allows_read = allows_read,
                                   .allows_size = allows_size,
                                   .range_of = range_of,
                                   .read_symbol = read_symbol,
                                   .may_be_view = may_be_view},
                                  program};
    int count = instruction->outputs.count;
    ebb_tensor *handles = ebbi_program_allocate(
        program, (size_t)instruction->inputs.count + (size_t)count + 1, sizeof *handles);
    if (handles && ebbi_make_variables(program, &expansion.made.results, count))
        trace_body(&expansion, instruction, handles, expansion.made.results);
    *body = expansion.made;
    bool traced = !pending(program->context);
    if (!is_incidental(pending(program->context)))
        ebb_clear_error(program->context);
    return traced;
}
