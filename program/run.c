#include "program/run.h"

#include <inttypes.h>
#include <stdlib.h>

#define OP "program"

enum { FEW_OPERANDS = 16 };

ebb_tensor ebbi_read_cell(const struct replay *replay, int variable, const char *reader)
{
    if (variable == ABSENT)
        return EBB_NONE;
    if (!ebb_is_none(replay->cells[variable].value))
        return replay->cells[variable].value;
    ebb_fail(replay->context, EBB_ERROR_ARGUMENT, reader, NULL,
             "it reads %%%d, which is undefined: no branch or pass that ran has set it", variable);
    return ebb_failed(replay->context);
}

void ebbi_write_cell(const struct replay *replay, int variable, ebb_tensor value)
{
    if (variable == ABSENT)
        return;
    value = ebb_is_valid(value) ? ebb_keep(value) : EBB_NONE;
    ebb_free(replay->cells[variable].value);
    replay->cells[variable].value = value;
}

static void clear_cells(const struct replay *replay, struct variables variables)
{
    for (int index = 0; index < variables.count; index++)
        ebbi_write_cell(replay, variables.items[index], EBB_NONE);
}

/* Borrowed, and EBB_NONE if it is undefined. */
static ebb_tensor pass_on(const struct replay *replay, int variable)
{
    return variable == ABSENT ? EBB_NONE : ebb_borrow(replay->cells[variable].value);
}

/* Turns the inputs whose data nothing later reads into temporaries, so that the op can take their
 * buffers. A later use of the shape alone gets a layout. */
static void hand_over(const struct replay *replay, const struct instruction *instruction,
                      ebb_tensor *handles)
{
    for (int input = 0; input < instruction->inputs.count && !pending(replay->context); input++) {
        int number = instruction->inputs.items[input];
        const struct tensor *tensor = handle_peek(handles[input]);
        if (!tensor || replay->program->variables[number].last_read != instruction ||
            (instruction->in_place && number == instruction->inputs.items[0]))
            continue;
        bool shape_stays = replay->program->variables[number].last_use != instruction;
        if (shape_stays &&
            capture_hooks_of(replay->context)) /* a capture would not know the layout */
            continue;
        handles[input] = ebb_temporary(ebb_borrow(handles[input]));
    }
    for (int input = 0; input < instruction->inputs.count && !pending(replay->context); input++) {
        int number = instruction->inputs.items[input];
        const struct tensor *tensor = handle_peek(handles[input]);
        if (!tensor || handles[input].slot == replay->cells[number].value.slot)
            continue;
        bool shape_stays = replay->program->variables[number].last_use != instruction;
        ebbi_write_cell(
            replay, number,
            shape_stays ? ebbi_handle_create(replay->context,
                                             ebbi_tensor_create(replay->context, &tensor->array))
                        : EBB_NONE);
    }
}

static void fill_bindings(const struct replay *replay, const struct instruction *instruction,
                          ebb_value *attributes)
{
    for (int index = 0; index < instruction->binding_count; index++) {
        struct binding binding = instruction->bindings[index];
        ebb_tensor x = ebbi_read_cell(replay, binding.variable, instruction->op->name);
        if (binds_real(instruction->op, binding))
            attributes[binding.attribute].real = ebb_symbolic_real(x);
        else /* the lowest number would read as an unknown size */
            *ebbi_bound_integer(instruction->op, attributes, binding) =
                maximum(ebb_symbolic_integer(x), -INT64_MAX);
    }
}

static void run_op(const struct replay *replay, const struct instruction *instruction,
                   ebb_tensor *handles)
{
    struct filled_attributes filled;
    if (!ebbi_attributes_open(replay->context, instruction, &filled))
        return;
    fill_bindings(replay, instruction, filled.values);
    int count = instruction->inputs.count;
    for (int input = 0; input < count; input++)
        handles[input] =
            ebbi_read_cell(replay, instruction->inputs.items[input], instruction->op->name);
    hand_over(replay, instruction, handles);
    const ebb_random_key *key =
        instruction->key_source == ABSENT ? NULL : &replay->cells[instruction->key_source].key;
    ebb_apply_with(instruction->op, (ebb_tensors){handles, count}, filled.values,
                   &(ebb_apply_options){replay->context, handles + count,
                                        instruction->outputs.count, instruction->in_place, key});
    for (int output = instruction->in_place; output < instruction->outputs.count; output++) {
        ebbi_write_cell(replay, instruction->outputs.items[output], handles[count + output]);
        replay->cells[instruction->outputs.items[output]].key = replay->context->state->last_key;
    }
    ebbi_attributes_close(&filled);
}

/* NOLINTBEGIN(misc-no-recursion): at most MOST_NESTING deep */
static void run_block(const struct replay *replay, const struct block *block, ebb_tensors arguments,
                      ebb_list *results);

struct control {
    const struct replay *replay;
    const struct instruction *instruction;
};

static void run_first_block(ebb_tensors arguments, ebb_list *results, void *user_data)
{
    const struct control *control = user_data;
    run_block(control->replay, &control->instruction->blocks[0], arguments, results);
}

static void run_second_block(ebb_tensors arguments, ebb_list *results, void *user_data)
{
    const struct control *control = user_data;
    run_block(control->replay, &control->instruction->blocks[1], arguments, results);
}

static void run_control(const struct replay *replay, const struct instruction *instruction,
                        ebb_tensor *handles)
{
    struct control control = {replay, instruction};
    ebb_list results = {0};
    if (instruction->kind == COND) {
        ebb_cond(ebbi_read_cell(replay, instruction->inputs.items[0], "cond"), run_first_block,
                 run_second_block, (ebb_tensors){0}, &control, &results);
    } else {
        for (int input = 0; input < instruction->inputs.count; input++)
            handles[input] = pass_on(replay, instruction->inputs.items[input]);
        /* It warned when it was captured. */
        ebbi_loop(replay->context,
                  &(struct loop){run_first_block, run_second_block, &control, .warned = true},
                  (ebb_tensors){handles, instruction->inputs.count}, &results);
    }
    for (int output = 0; output < results.count; output++)
        ebbi_write_cell(replay, instruction->outputs.items[output], results.items[output]);
    ebb_list_free(&results);
}

static void run_instruction(const struct replay *replay, const struct instruction *instruction)
{
    ebb_tensor few[FEW_OPERANDS];
    size_t count = (size_t)instruction->inputs.count + (size_t)instruction->outputs.count;
    ebb_tensor *handles = count <= FEW_OPERANDS ? few : malloc(count * sizeof *handles);
    ebb_set_grad_enabled(replay->context, replay->recording && !instruction->no_grad);
    if (!handles)
        ebb_fail(replay->context, EBB_ERROR_MEMORY, OP, NULL, "out of memory");
    else if (instruction->kind == APPLY_OP)
        run_op(replay, instruction, handles);
    else if (instruction->kind == DIFFERENTIATE)
        ebbi_replay_differentiate(replay, instruction, handles);
    else if (instruction->kind == REQUIRE_GRAD)
        ebbi_replay_require_grad(replay, instruction);
    else if (instruction->kind == OPAQUE)
        ebbi_replay_opaque(replay, instruction, handles);
    else
        run_control(replay, instruction, handles);
    if (handles != few)
        free(handles);
    for (int ending = instruction->first_ending; ending != ABSENT;
         ending = replay->program->variables[ending].next_ending)
        ebbi_write_cell(replay, ending, EBB_NONE);
}

static void run_block(const struct replay *replay, const struct block *block, ebb_tensors arguments,
                      ebb_list *results)
{
    for (int index = 0; index < arguments.count; index++)
        ebbi_write_cell(replay, block->parameters.items[index], arguments.items[index]);
    for (const struct instruction *at = block->first; at && !pending(replay->context);
         at = at->next)
        run_instruction(replay, at);
    for (int index = 0; index < block->results.count; index++)
        ebb_list_append(results, pass_on(replay, block->results.items[index]));
    clear_cells(replay, block->parameters);
    for (const struct instruction *at = block->first; at; at = at->next)
        clear_cells(replay, at->outputs);
}
/* NOLINTEND(misc-no-recursion) */

static void check_input(const ebb_program *program, int input, ebb_tensor x)
{
    char name[32];
    snprintf(name, sizeof name, "input %d", input);
    const struct tensor *tensor = handle_resolve(program->context, x, OP, name);
    if (!tensor)
        return;
    const struct variable *wanted = &program->variables[program->root.parameters.items[input]];
    const ebb_shape *shape = &tensor->array.shape;
    bool fits = shape->rank == wanted->shape.rank;
    for (int dim = 0; fits && dim < shape->rank; dim++)
        fits = wanted->shape.sizes[dim] == EBB_UNKNOWN_SIZE ||
               wanted->shape.sizes[dim] == shape->sizes[dim];
    if (!fits || tensor->array.dtype != wanted->dtype)
        ebb_fail(program->context, fits ? EBB_ERROR_DTYPE : EBB_ERROR_SHAPE, OP, name,
                 "it is %s %s, and must be %s %s", ebb_dtype_name(tensor->array.dtype),
                 SHAPE_TEXT(*shape), ebb_dtype_name(wanted->dtype), SHAPE_TEXT(wanted->shape));
    for (int dim = 0; fits && dim < shape->rank; dim++) {
        ebb_size_range range = program->ranges[input].of_dim[dim];
        if (shape->sizes[dim] < range.least || shape->sizes[dim] > range.most)
            ebb_fail(program->context, EBB_ERROR_SHAPE, OP, name,
                     "dimension %d has size %" PRId64
                     ", which is out of range: the program takes %s %" PRId64,
                     dim, shape->sizes[dim],
                     shape->sizes[dim] > range.most ? "at most" : "at least",
                     shape->sizes[dim] > range.most ? range.most : range.least);
    }
}

/* Returns whether any of them needs a gradient. */
static bool load_cells(const struct replay *replay, ebb_list *inputs)
{
    const ebb_program *program = replay->program;
    bool requires_grad = false;
    for (int input = 0; input < inputs->count; input++)
        ebbi_write_cell(replay, program->root.parameters.items[input], inputs->items[input]);
    ebb_list_free(inputs);
    for (int number = 0; number < program->variable_count; number++) {
        const struct variable *variable = &program->variables[number];
        if (variable->role != VARIABLE_COMPUTED)
            ebbi_write_cell(replay, number,
                            variable->needs_copy ? ebb_clone(variable->value) : variable->value);
        if (program->differentiates && ebb_is_valid(replay->cells[number].value))
            requires_grad |= ebb_requires_grad(replay->cells[number].value);
    }
    return requires_grad;
}

/* A program that differentiates must record, whatever its caller does. Its results then shed a
 * history that the caller did not ask for. */
static void run_program(const ebb_program *program, ebb_list *inputs, ebb_list *results)
{
    ebb_context *context = program->context;
    bool recording = ebb_is_grad_enabled(context);
    struct replay replay = {program, context,
                            calloc((size_t)program->variable_count + 1, sizeof *replay.cells),
                            recording || program->differentiates};
    if (!replay.cells) {
        ebb_fail(context, EBB_ERROR_MEMORY, OP, NULL, "out of memory");
        return;
    }
    ebb_scope scope = ebb_scope_begin(context);
    bool sheds = !(load_cells(&replay, inputs) && recording) && program->differentiates;
    run_block(&replay, &program->root, (ebb_tensors){0}, results);
    for (int index = 0; sheds && index < results->count; index++)
        if (ebb_is_valid(results->items[index]))
            results->items[index] = ebb_keep(ebb_detach(ebb_move(results->items[index])));
    ebb_set_grad_enabled(context, recording);
    for (int number = 0; number < program->variable_count; number++)
        ebb_free(replay.cells[number].value);
    ebb_scope_end(scope);
    free(replay.cells);
}

ebb_status ebb_program_run(const ebb_program *program, ebb_tensors inputs, ebb_list *results)
{
    ebb_context *context = program                            ? program->context
                           : inputs.items && inputs.count > 0 ? ebb_context_of(inputs.items[0])
                                                              : NULL;
    ebb_list held, outputs = {.context = context};
    ebbi_take_all(context, inputs, OP, &held);
    if (!program)
        ebb_fail(context, EBB_ERROR_ARGUMENT, OP, NULL, "it is NULL");
    else if (inputs.count != program->root.parameters.count)
        ebb_fail(context, EBB_ERROR_ARGUMENT, OP, "inputs", "there are %d, and it takes %d",
                 inputs.count, program->root.parameters.count);
    for (int input = 0; program && !pending(context) && input < held.count; input++)
        check_input(program, input, held.items[input]);
    if (program && !pending(context))
        run_program(program, &held, &outputs);
    ebb_list_free(&held);
    ebb_status status = ebbi_deliver(context, &outputs, results);
    return context ? status : EBB_ERROR_ARGUMENT;
}

ebb_tensor ebb_program_forward(const ebb_program *program, ebb_tensor x)
{
    ebb_context *context = program ? program->context : ebb_context_of(x);
    if (program && program->root.results.count != 1)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "program_forward", NULL,
                 "the program has %d outputs: use ebb_program_run", program->root.results.count);
    ebb_list results = {0};
    ebb_program_run(program, EBB_TENSORS(x), &results);
    ebb_tensor result =
        results.count ? ebb_temporary(ebb_borrow(results.items[0])) : ebb_failed(context);
    ebb_list_free(&results);
    return result;
}
