/* Tracing control flow: each branch of a cond, and a loop's condition and body, becomes an inner
 * block. */
#include "program/capture/capture.h"

static bool open_nest(struct capture *capture, struct block *block, bool is_loop, const char *op)
{
    struct nest *outer = capture->nest;
    if (outer->depth == MOST_NESTING)
        REFUSE(capture->context, op, "branches and loops may nest at most %d deep", MOST_NESTING);
    struct nest *nest = ebbi_program_allocate(capture->program, 1, sizeof *nest);
    if (!nest)
        return false;
    *block = (struct block){0};
    *nest = (struct nest){outer, block, outer->depth + 1, outer->in_loop || is_loop};
    capture->nest = nest;
    return true;
}

static void close_nest(struct capture *capture, const ebb_list *results, const char *op)
{
    ebbi_capture_results(capture, capture->nest->block, results, op);
    capture->nest->closed = true;
    capture->nest = capture->nest->outer;
}

static void join_backward(ebb_backward_call *call)
{
    for (int input = 0; input < call->input_count; input++)
        ebb_give_gradient(call, input,
                          input < call->output_count && ebb_has_output_gradient(call, input)
                              ? ebb_output_gradient(call, input)
                              : EBB_NONE);
}

/* The phi nodes of a merge point: new tensors for the function to go on with, with the values of
 * `chosen`, or of `others` where those are undefined. Their autograd history leads to both lists,
 * so that a backward finds every leaf that some run may reach. */
static void join(ebb_context *context, const ebb_list *chosen, const ebb_list *others,
                 ebb_list *results)
{
    static const ebb_op op = {.name = "join",
                              .inputs = {{"source", EBB_VARIADIC}},
                              .outputs = {{"output", EBB_VARIADIC}},
                              .backward = join_backward};
    int count = chosen->count;
    ebb_tensor *sources =
        ebbi_program_allocate(capture_of(context)->program, 4 * (size_t)count, sizeof *sources);
    if (!sources || others->count != count)
        return;
    const struct capture_hooks *hooks = pause_capture(context);
    ebb_scope scope = ebb_scope_begin(context);
    ebb_tensor *spare = sources + count, *copies = spare + count, *joined = copies + count;
    for (int index = 0; index < count; index++) {
        spare[index] = others->items[index];
        sources[index] = ebb_is_none(chosen->items[index]) ? spare[index] : chosen->items[index];
        copies[index] =
            ebb_is_none(sources[index]) ? EBB_NONE : ebb_clone(ebb_detach(sources[index]));
    }
    ebb_record(context, &op, (ebb_record_options){{sources, 2 * count}, {copies, count}}, joined);
    for (int index = 0; index < count; index++)
        ebb_list_append(results, joined[index]);
    ebb_scope_end(scope);
    resume_capture(context, hooks);
}

static ebb_array merge_branches(const struct capture *capture,
                                const struct instruction *instruction, int output)
{
    ebb_array first =
                  variable_layout(capture->program, instruction->blocks[0].results.items[output]),
              second =
                  variable_layout(capture->program, instruction->blocks[1].results.items[output]);
    if (first.shape.rank == UNKNOWN_RANK || second.shape.rank == UNKNOWN_RANK)
        return first.shape.rank == UNKNOWN_RANK ? second : first;
    if (first.dtype == second.dtype && first.shape.rank == second.shape.rank)
        ebbi_merge_shapes(&first.shape, &second.shape);
    else
        ebb_fail(capture->context, first.dtype == second.dtype ? EBB_ERROR_SHAPE : EBB_ERROR_DTYPE,
                 "cond", NULL, "output %d is %s %s in the true branch, and %s %s in the false one",
                 output, ebb_dtype_name(first.dtype), SHAPE_TEXT(first.shape),
                 ebb_dtype_name(second.dtype), SHAPE_TEXT(second.shape));
    return first;
}

static void emit_cond(struct capture *capture, int predicate, const struct block blocks[2],
                      const ebb_list *results)
{
    struct instruction *instruction =
        ebbi_instruction_create(capture->program, COND, 1, results->count);
    if (!instruction || blocks[0].results.count != results->count ||
        blocks[1].results.count != results->count)
        return;
    instruction->inputs.items[0] = predicate;
    instruction->blocks[0] = blocks[0];
    instruction->blocks[1] = blocks[1];
    for (int output = 0; output < results->count; output++) {
        ebb_array layout = merge_branches(capture, instruction, output);
        int variable = instruction->outputs.items[output] =
            ebbi_define(capture, handle_peek(results->items[output]), &layout);
        for (int branch = 0; branch < 2; branch++)
            ebbi_note_alias(capture, variable, blocks[branch].results.items[output]);
    }
    if (!pending(capture->context))
        ebbi_emit(capture, instruction);
}

static bool read_predicate(ebb_context *context, ebb_tensor predicate, const char *op)
{
    const struct capture_hooks *hooks = pause_capture(context);
    bool verdict = ebbi_is_true(context, predicate, op);
    resume_capture(context, hooks);
    return verdict;
}

void ebbi_capture_cond(ebb_context *context, ebb_tensor predicate, ebb_function *const branches[2],
                       ebb_tensors operands, void *user_data, ebb_list *results)
{
    struct capture *capture = capture_of(context);
    int taken = !read_predicate(context, predicate, "cond"),
        variable = ebbi_variable_of(capture, handle_peek(predicate), "cond");
    struct block blocks[2] = {0};
    ebb_list given[2] = {0};
    for (int branch = 0; branch < 2 && open_nest(capture, &blocks[branch], false, "cond");
         branch++) {
        ebbi_call(context, branches[branch], operands, user_data, &given[branch]);
        close_nest(capture, &given[branch], "cond");
    }
    if (given[0].count != given[1].count)
        ebb_fail(context, EBB_ERROR_ARGUMENT, "cond", NULL,
                 "the true branch has %d outputs, and the false one %d", given[0].count,
                 given[1].count);
    join(context, &given[taken], &given[!taken], results);
    emit_cond(capture, variable, blocks, results);
    ebb_list_free(&given[0]);
    ebb_list_free(&given[1]);
}

#define LOOP "while_loop"

struct loop_capture {
    struct capture *capture;
    struct loop *loop;
    struct instruction *instruction;
    const ebb_list *first; /* the values before the loop */
    ebb_list later;        /* what the body last made of those values */
    ebb_array *layouts;    /* per loop variable: what holds in every iteration so far */
};

/* Traces the loop's condition or body. A loop variable that starts undefined gets the body's last
 * result as its example. */
static void capture_block(struct loop_capture *state, int inner, ebb_function *function,
                          ebb_list *results)
{
    struct capture *capture = state->capture;
    struct block *block = &state->instruction->blocks[inner];
    *results = (ebb_list){0};
    if (!open_nest(capture, block, true, LOOP))
        return;
    ebb_list values = {.context = capture->context};
    join(capture->context, state->first, &state->later, &values);
    bool made = ebbi_make_variables(capture->program, &block->parameters, values.count);
    for (int index = 0; made && index < values.count; index++) {
        int variable = block->parameters.items[index] =
            ebbi_define(capture, handle_peek(values.items[index]), &state->layouts[index]);
        if (variable != ABSENT) { /* a parameter may alias any tensor from outside */
            capture->facts[variable].owner = 0;
            capture->facts[variable].may_be_view = true;
        }
    }
    ebbi_call(capture->context, function, (ebb_tensors){values.items, values.count},
              state->loop->user_data, results);
    close_nest(capture, results, LOOP);
    ebb_list_free(&values);
}

/* Makes unknown the sizes that an iteration changes. Returns whether any layout changed, in which
 * case the body was traced with assumptions that do not hold in later iterations. */
static bool widen_layouts(struct loop_capture *state)
{
    bool widened = false;
    for (int index = 0;
         index < state->instruction->blocks[1].results.count && !pending(state->capture->context);
         index++) {
        ebb_array after = variable_layout(state->capture->program,
                                          state->instruction->blocks[1].results.items[index]),
                  *layout = &state->layouts[index];
        ebb_shape before = layout->shape;
        if (before.rank == UNKNOWN_RANK)
            *layout = after;
        else if (after.shape.rank != UNKNOWN_RANK &&
                 ebbi_check_iteration(state->capture->context, state->loop, index, layout, &after))
            ebbi_merge_shapes(&layout->shape, &after.shape);
        widened |= !same_shape(&before, &layout->shape);
    }
    return widened && !pending(state->capture->context);
}

static void capture_iteration(struct loop_capture *state)
{
    ebb_context *context = state->capture->context;
    ebb_list results;
    capture_block(state, 0, state->loop->condition, &results);
    read_predicate(context, ebbi_condition_result(context, &results), LOOP);
    ebb_list_free(&results);
    capture_block(state, 1, state->loop->body, &results);
    if (results.count != state->first->count)
        ebb_fail(context, EBB_ERROR_ARGUMENT, LOOP, "body", "it gives %d values for %d variables",
                 results.count, state->first->count);
    for (int index = 0; index < results.count && index < state->later.count; index++) {
        if (ebb_is_none(results.items[index]))
            continue;
        ebb_tensor old = state->later.items[index];
        state->later.items[index] = results.items[index];
        results.items[index] = old;
    }
    ebb_list_free(&results);
}

static void finish_loop(struct loop_capture *state, ebb_list *results)
{
    struct capture *capture = state->capture;
    struct instruction *instruction = state->instruction;
    struct loop quiet = *state->loop;
    quiet.warned = true;
    ebb_list last;
    const struct capture_hooks *hooks = pause_capture(capture->context);
    ebbi_take_all(capture->context, (ebb_tensors){state->first->items, state->first->count}, LOOP,
                  &last);
    ebbi_run_loop(capture->context, &quiet, &last);
    if (pending(capture->context))
        ebb_list_free(&last);
    resume_capture(capture->context, hooks);
    join(capture->context, &last, &state->later, results);
    ebb_list_free(&last);
    for (int output = 0; output < results->count && output < instruction->blocks[1].results.count &&
                         !pending(capture->context);
         output++) {
        int variable = instruction->outputs.items[output] =
            ebbi_define(capture, handle_peek(results->items[output]), &state->layouts[output]);
        ebbi_note_alias(capture, variable, instruction->inputs.items[output]);
        ebbi_note_alias(capture, variable, instruction->blocks[1].results.items[output]);
    }
    if (!pending(capture->context))
        ebbi_emit(capture, instruction);
}

/* The body is traced again until the loop variables' shapes reach a fixed point. The example's own
 * result then comes from running the loop with the capture hooks paused. */
void ebbi_capture_loop(ebb_context *context, struct loop *loop, ebb_list *values)
{
    struct capture *capture = capture_of(context);
    int count = values->count;
    struct loop_capture state = {
        capture,
        loop,
        ebbi_instruction_create(capture->program, WHILE_LOOP, count, count),
        values,
        {.context = context},
        ebbi_program_allocate(capture->program, (size_t)count, sizeof(ebb_array))};
    if (!state.instruction || !state.layouts)
        return;
    for (int index = 0; index < count; index++) {
        state.instruction->inputs.items[index] =
            ebbi_variable_of(capture, handle_peek(values->items[index]), LOOP);
        state.layouts[index] =
            variable_layout(capture->program, state.instruction->inputs.items[index]);
        ebb_list_append(&state.later, EBB_NONE);
    }
    do
        capture_iteration(&state);
    while (widen_layouts(&state));
    ebb_list results = {.context = context};
    finish_loop(&state, &results);
    ebb_list_free(&state.later);
    ebb_list_free(values);
    *values = results;
}
