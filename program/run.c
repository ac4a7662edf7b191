/* The interpreter: runs a program's instructions in order, and frees each variable after its last
 * use. */
#include "program/run.h"
#include "program/capture/capture.h"
#include "runtime/deferral.h"

#include <inttypes.h>
#include <stdlib.h>

#define OP "program"

enum { FEW_OPERANDS = 16 };

static void clear_cells(const struct run *run, struct variables variables)
{
    for (int index = 0; index < variables.count; index++)
        write_cell(run, variables.items[index], EBB_NONE);
}

/* A borrowed handle to a variable, or EBB_NONE, with no error, if the variable is undefined. */
static ebb_tensor pass_on(const struct run *run, int variable)
{
    return variable == ABSENT ? EBB_NONE : ebb_borrow(run->cells[variable].value);
}

/* Offers inputs for buffer donation: those whose data no later instruction reads become
 * temporaries, and their cells let go of them. If a later instruction needs only the shape, the
 * cell keeps a tensor with a layout and no data. */
static void offer_dead_inputs(const struct run *run, const struct instruction *instruction,
                              ebb_tensor *handles)
{
    for (int input = 0; input < instruction->inputs.count && !pending(run->context); input++) {
        int number = instruction->inputs.items[input];
        const struct tensor *tensor = handle_peek(handles[input]);
        if (!tensor || run->program->variables[number].last_read != instruction ||
            (instruction->in_place && number == instruction->inputs.items[0]))
            continue;
        bool shape_stays = run->program->variables[number].last_use != instruction;
        if (shape_stays &&
            capture_hooks_of(run->context)) /* a capture could not trace that stand-in */
            continue;
        handles[input] = ebb_temporary(ebb_borrow(handles[input]));
    }
    for (int input = 0; input < instruction->inputs.count && !pending(run->context); input++) {
        int number = instruction->inputs.items[input];
        const struct tensor *tensor = handle_peek(handles[input]);
        if (!tensor || handles[input].slot == run->cells[number].value.slot)
            continue;
        bool shape_stays = run->program->variables[number].last_use != instruction;
        write_cell(run, number,
                   shape_stays ? ebbi_handle_create(
                                     run->context, ebbi_tensor_create(run->context, &tensor->array))
                               : EBB_NONE);
    }
}

static void fill_bindings(const struct run *run, const struct instruction *instruction,
                          ebb_value *attributes)
{
    for (int index = 0; index < instruction->binding_count; index++) {
        struct binding binding = instruction->bindings[index];
        ebb_tensor x = read_cell(run, binding.variable, instruction->op->name);
        if (binds_real(instruction->op, binding))
            attributes[binding.attribute].real = ebb_symbolic_real(x);
        else /* the lowest number would read as an unknown size */
            *ebbi_bound_integer(instruction->op, attributes, binding) =
                maximum(ebb_symbolic_integer(x), -INT64_MAX);
    }
}

static void run_op(const struct run *run, const struct instruction *instruction,
                   ebb_tensor *handles)
{
    struct filled_attributes filled;
    if (!ebbi_attributes_open(run->context, instruction, &filled))
        return;
    fill_bindings(run, instruction, filled.values);
    int count = instruction->inputs.count;
    for (int input = 0; input < count; input++)
        handles[input] = read_cell(run, instruction->inputs.items[input], instruction->op->name);
    const struct tensor *target = instruction->in_place ? handle_peek(handles[0]) : NULL;
    if (target && target->storage && target->storage->serial <= run->last_older_storage)
        run->context->state->must_finish = true;
    offer_dead_inputs(run, instruction, handles);
    const ebb_random_key *key =
        instruction->key_source == ABSENT ? NULL : &run->cells[instruction->key_source].key;
    ebb_apply_with(instruction->op, (ebb_tensors){handles, count}, filled.values,
                   &(ebb_apply_options){run->context, handles + count, instruction->outputs.count,
                                        instruction->in_place, key});
    for (int output = instruction->in_place; output < instruction->outputs.count; output++) {
        write_cell(run, instruction->outputs.items[output], handles[count + output]);
        run->cells[instruction->outputs.items[output]].key = run->context->state->last_key;
    }
    ebbi_attributes_close(&filled);
}

/* NOLINTBEGIN(misc-no-recursion): at most MOST_NESTING deep */
static void run_block(const struct run *run, const struct block *block, ebb_tensors arguments,
                      ebb_list *results);

struct control {
    const struct run *run;
    const struct instruction *instruction;
};

static void run_first_block(ebb_tensors arguments, ebb_list *results, void *user_data)
{
    const struct control *control = user_data;
    run_block(control->run, &control->instruction->blocks[0], arguments, results);
}

static void run_second_block(ebb_tensors arguments, ebb_list *results, void *user_data)
{
    const struct control *control = user_data;
    run_block(control->run, &control->instruction->blocks[1], arguments, results);
}

static void run_control(const struct run *run, const struct instruction *instruction,
                        ebb_tensor *handles)
{
    struct control control = {run, instruction};
    ebb_list results = {0};
    if (instruction->kind == COND) {
        ebb_cond(read_cell(run, instruction->inputs.items[0], "cond"), run_first_block,
                 run_second_block, (ebb_tensors){0}, &control, &results);
    } else {
        for (int input = 0; input < instruction->inputs.count; input++)
            handles[input] = pass_on(run, instruction->inputs.items[input]);
        /* Any warning about a changing shape was given during the capture. */
        ebbi_loop(run->context,
                  &(struct loop){run_first_block, run_second_block, &control, .warned = true},
                  (ebb_tensors){handles, instruction->inputs.count}, &results);
    }
    for (int output = 0; output < results.count; output++)
        write_cell(run, instruction->outputs.items[output], results.items[output]);
    ebb_list_free(&results);
}

static void run_instruction(const struct run *run, const struct instruction *instruction)
{
    ebb_tensor few[FEW_OPERANDS];
    size_t count = (size_t)instruction->inputs.count + (size_t)instruction->outputs.count;
    ebb_tensor *handles = count <= FEW_OPERANDS ? few : malloc(count * sizeof *handles);
    ebb_set_grad_enabled(run->context, run->grad_enabled && !instruction->no_grad);
    if (!handles)
        ebb_fail(run->context, EBB_ERROR_MEMORY, OP, NULL, "out of memory");
    else if (instruction->kind == APPLY_OP)
        run_op(run, instruction, handles);
    else if (instruction->kind == DIFFERENTIATE)
        ebbi_run_differentiate(run, instruction, handles);
    else if (instruction->kind == REQUIRE_GRAD)
        ebbi_run_require_grad(run, instruction);
    else if (instruction->kind == OPAQUE)
        ebbi_run_opaque(run, instruction, handles);
    else
        run_control(run, instruction, handles);
    if (handles != few)
        free(handles);
    for (int ending = instruction->first_ending; ending != ABSENT;
         ending = run->program->variables[ending].next_ending)
        write_cell(run, ending, EBB_NONE);
}

static void run_block(const struct run *run, const struct block *block, ebb_tensors arguments,
                      ebb_list *results)
{
    for (int index = 0; index < arguments.count; index++)
        write_cell(run, block->parameters.items[index], arguments.items[index]);
    for (const struct instruction *at = block->first; at && !pending(run->context); at = at->next)
        run_instruction(run, at);
    for (int index = 0; index < block->results.count; index++)
        ebb_list_append(results, pass_on(run, block->results.items[index]));
    clear_cells(run, block->parameters);
    for (const struct instruction *at = block->first; at; at = at->next)
        clear_cells(run, at->outputs);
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

/* Fills the cells of the inputs, weights and constants. For a program that differentiates, returns
 * whether any of them requires a gradient. */
static bool load_cells(const struct run *run, ebb_list *inputs)
{
    const ebb_program *program = run->program;
    bool requires_grad = false;
    for (int input = 0; input < inputs->count; input++)
        write_cell(run, program->root.parameters.items[input], inputs->items[input]);
    ebb_list_free(inputs);
    for (int number = 0; number < program->variable_count; number++) {
        const struct variable *variable = &program->variables[number];
        if (variable->role != VARIABLE_COMPUTED)
            write_cell(run, number,
                       variable->needs_copy ? ebb_clone(variable->value) : variable->value);
        if (program->differentiates && ebb_is_valid(run->cells[number].value))
            requires_grad |= ebb_requires_grad(run->cells[number].value);
    }
    return requires_grad;
}

/* A program that differentiates needs grad mode on, whatever its caller has set. Its results are
 * then detached, unless the caller too has grad mode on and an input or a weight requires a
 * gradient. */
static void run_program(const ebb_program *program, ebb_list *inputs, ebb_list *results)
{
    ebb_context *context = program->context;
    bool grad_enabled = ebb_is_grad_enabled(context);
    struct run run = {program, context,
                      calloc((size_t)program->variable_count + 1, sizeof *run.cells),
                      grad_enabled || program->differentiates, context->last_storage};
    if (!run.cells) {
        ebb_fail(context, EBB_ERROR_MEMORY, OP, NULL, "out of memory");
        return;
    }
    ebb_scope scope = ebb_scope_begin(context);
    bool detaches = !(load_cells(&run, inputs) && grad_enabled) && program->differentiates;
    run_block(&run, &program->root, (ebb_tensors){0}, results);
    for (int index = 0; detaches && index < results->count; index++)
        if (ebb_is_valid(results->items[index]))
            results->items[index] = ebb_keep(ebb_detach(ebb_move(results->items[index])));
    ebb_set_grad_enabled(context, grad_enabled);
    for (int number = 0; number < program->variable_count; number++)
        ebb_free(run.cells[number].value);
    ebb_scope_end(scope);
    free(run.cells);
}

/* A program that is being captured takes on the guards of one that it calls. */
static void check_guard(ebb_context *context, const struct guard *guard)
{
    if (guard->is_trained ? !ebb_requires_grad(guard->tensor)
                          : ebb_version_of(guard->tensor) != guard->version)
        ebb_fail(context, EBB_ERROR_CAPTURE, OP, NULL, "%s: capture it again", guard->reason);
    else if (capture_of(context))
        ebbi_add_guard(capture_of(context)->program, *guard);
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
    for (int index = 0; program && !pending(context) && index < program->guard_count; index++)
        check_guard(context, &program->guards[index]);
    if (program && !pending(context)) {
        context->state->programs_running++;
        open_deferral_window(context);
        run_program(program, &held, &outputs);
        close_deferral_window(context);
        context->state->programs_running--;
        allow_interrupts_if_outermost(context->state);
    }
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
