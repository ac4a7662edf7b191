/* Shape inference: the dtypes and shapes that an op's outputs have at every dynamic size.
 *
 * The op is applied to tensors that have layouts and no data, like PyTorch's meta tensors, with
 * each dynamic size unknown. The example's sizes do not appear, so none of them can pass for a
 * fixed one. */
#include <stdlib.h>
#include <string.h>

#include "program/program.h"

void ebbi_merge_shapes(ebb_shape *shape, const ebb_shape *other)
{
    for (int dim = 0; dim < shape->rank; dim++)
        if (shape->sizes[dim] != other->sizes[dim])
            shape->sizes[dim] = EBB_UNKNOWN_SIZE;
}

/* Only sizes and indices can be unknown to a shape rule. No attribute changes an elementwise op's
 * shape, so any number will do there. */
bool ebbi_blank_bindings(const struct instruction *instruction, ebb_value *attributes)
{
    const ebb_op *op = instruction->op;
    for (int index = 0; index < instruction->binding_count; index++) {
        struct binding binding = instruction->bindings[index];
        ebb_attribute_type type = op->attributes[binding.attribute].type;
        if (type == EBB_ATTRIBUTE_SIZE || type == EBB_ATTRIBUTE_SIZES ||
            type == EBB_ATTRIBUTE_PLACE || type == EBB_ATTRIBUTE_END)
            *ebbi_bound_integer(op, attributes, binding) = EBB_UNKNOWN_SIZE;
        else if (!(op->flags & EBB_OP_ELEMENTWISE))
            return false;
    }
    return true;
}

/* Makes a tensor with no data per input. Its mark is its variable's number plus 1, by which an
 * output tells what it is a view of. */
static bool make_layouts(const ebb_program *program, struct variables inputs, ebb_tensor *handles)
{
    for (int input = 0; input < inputs.count; input++) {
        if (inputs.items[input] == ABSENT)
            continue;
        ebb_array layout = variable_layout(program, inputs.items[input]);
        struct tensor *tensor = layout.shape.rank == UNKNOWN_RANK
                                    ? NULL
                                    : ebbi_tensor_create(program->context, &layout);
        if (!tensor)
            return false;
        tensor->mark = (uint64_t)inputs.items[input] + 1;
        handles[input] = ebbi_handle_create(program->context, tensor);
    }
    return true;
}

static void apply_to_layouts(ebb_context *context, const struct instruction *instruction,
                             const ebb_value *attributes, ebb_tensor *handles)
{
    int count = instruction->inputs.count;
    bool grad_enabled = ebb_set_grad_enabled(context, false);
    context->state->shapes_only = true;
    ebb_apply_with(instruction->op, (ebb_tensors){handles, count}, attributes,
                   &(ebb_apply_options){context, handles + count, instruction->outputs.count});
    context->state->shapes_only = false;
    ebb_set_grad_enabled(context, grad_enabled);
}

bool ebbi_infer_instruction(ebb_program *program, const struct instruction *instruction,
                            struct inferred_output *outputs)
{
    ebb_context *context = program->context;
    struct filled_attributes filled;
    if (pending(context) || !ebbi_attributes_open(context, instruction, &filled))
        return false;
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor *handles =
        calloc((size_t)instruction->inputs.count + (size_t)instruction->outputs.count + 1,
               sizeof *handles);
    if (!handles)
        ebb_fail(context, EBB_ERROR_MEMORY, instruction->op->name, NULL, "out of memory");
    bool known = handles && ebbi_blank_bindings(instruction, filled.values) &&
                 make_layouts(program, instruction->inputs, handles);
    if (known)
        apply_to_layouts(context, instruction, filled.values, handles);
    for (int output = 0; (known &= !pending(context)) && output < instruction->outputs.count;
         output++) {
        const struct tensor *tensor = handle_peek(handles[instruction->inputs.count + output]);
        outputs[output] = (struct inferred_output){tensor->array, (int)tensor->mark - 1};
    }
    bool is_refusal =
        instruction->op->infer && !instruction->op->compose && instruction->binding_count == 0;
    if (!is_refusal && !is_incidental(pending(context)))
        ebb_clear_error(context);
    ebb_scope_end(scope);
    free(handles);
    ebbi_attributes_close(&filled);
    return known;
}

/* Infers with each dynamic size of the inputs at `size`. `shapes` are the inputs' own. */
static bool infer_at(ebb_program *program, const struct instruction *instruction,
                     const ebb_shape *shapes, int64_t size, struct inferred_output *outputs)
{
    ebbi_fix_dynamic_sizes(program, instruction->inputs, shapes, size);
    bool known = ebbi_infer_instruction(program, instruction, outputs);
    ebbi_fix_dynamic_sizes(program, instruction->inputs, shapes, EBB_UNKNOWN_SIZE);
    if (!is_incidental(pending(program->context)))
        ebb_clear_error(program->context);
    return known;
}

void ebbi_fix_dynamic_sizes(ebb_program *program, struct variables variables,
                            const ebb_shape *shapes, int64_t size)
{
    for (int index = 0; index < variables.count; index++)
        for (int dim = 0; dim < shapes[index].rank; dim++)
            if (shapes[index].sizes[dim] == EBB_UNKNOWN_SIZE)
                program->variables[variables.items[index]].shape.sizes[dim] = size;
}

bool ebbi_probe_ranks(ebb_program *program, const struct instruction *instruction,
                      struct inferred_output *outputs)
{
    struct filled_attributes filled;
    if (pending(program->context) || !ebbi_attributes_open(program->context, instruction, &filled))
        return false;
    for (int index = 0; index < instruction->binding_count; index++) {
        struct binding binding = instruction->bindings[index];
        if (binds_real(instruction->op, binding))
            filled.values[binding.attribute].real = 1;
        else
            *ebbi_bound_integer(instruction->op, filled.values, binding) = 1;
    }
    struct instruction sample = *instruction;
    sample.binding_count = 0;
    memcpy(sample.attributes, filled.values, sizeof sample.attributes);

    ebb_shape *shapes = calloc((size_t)sample.inputs.count + 1, sizeof *shapes);
    if (!shapes)
        ebb_fail(program->context, EBB_ERROR_MEMORY, sample.op->name, NULL, "out of memory");
    for (int input = 0; shapes && input < sample.inputs.count; input++)
        shapes[input] = variable_layout(program, sample.inputs.items[input]).shape;
    bool known = shapes && (infer_at(program, &sample, shapes, EBB_UNKNOWN_SIZE, outputs) ||
                            infer_at(program, &sample, shapes, USUAL_SIZE, outputs) ||
                            infer_at(program, &sample, shapes, 1, outputs));
    for (int output = 0; known && output < sample.outputs.count; output++)
        for (int dim = 0; dim < outputs[output].layout.shape.rank; dim++)
            outputs[output].layout.shape.sizes[dim] = EBB_UNKNOWN_SIZE;
    free(shapes);
    ebbi_attributes_close(&filled);
    return known;
}
