/* Type inference and checking of a loaded program. A file holds only the shapes of the inputs,
 * weights and constants, so the rest come from the ops' shape rules. What those cannot tell, each
 * op checks when it runs.
 *
 * A loop's variables start with their initial values' types, and are widened to a fixed point, as
 * in a capture. A size that no iteration changes must stay known, since the rank of a squeeze
 * depends on it. */
#include <stdlib.h>

#include "program/file/file.h"

/* Bounds the time of a load. A loop that has not settled by then gets no types. */
enum { MOST_PASSES = 100 };

struct typing {
    ebb_program *program;
    bool probes; /* where a shape rule cannot take unknown sizes, samples tell the ranks */
    /* Until the first fixed point, a variable with no type may still get one, and is passed over.
     * After it, such a variable may have any sizes. */
    bool has_settled;
    bool checks; /* the types are final, so a conflict among them is an error */
    bool has_widened;
    int pass;
};

static void copy_type(ebb_program *program, int to, int from)
{
    program->variables[to].shape.rank = UNKNOWN_RANK;
    if (from == ABSENT)
        return;
    program->variables[to].dtype = program->variables[from].dtype;
    program->variables[to].shape = program->variables[from].shape;
}

static void forget_sizes(ebb_shape *shape)
{
    for (int dim = 0; dim < shape->rank; dim++)
        shape->sizes[dim] = EBB_UNKNOWN_SIZE;
}

static void type_op(const struct typing *state, const struct instruction *instruction)
{
    ebb_program *program = state->program;
    struct inferred_output *inferences =
        calloc((size_t)instruction->outputs.count + 1, sizeof *inferences);
    if (!inferences)
        ebb_fail(program->context, EBB_ERROR_MEMORY, instruction->op->name, NULL, "out of memory");
    bool known = inferences && ebbi_infer_instruction(program, instruction, inferences);
    if (!state->checks && !is_incidental(pending(program->context)))
        ebb_clear_error(program->context);
    if (inferences && !known && state->probes)
        known = ebbi_probe_ranks(program, instruction, inferences);
    for (int output = instruction->in_place; output < instruction->outputs.count; output++) {
        struct variable *variable = &program->variables[instruction->outputs.items[output]];
        variable->dtype = known ? inferences[output].layout.dtype : EBB_FLOAT32;
        variable->shape = known ? inferences[output].layout.shape : (ebb_shape){UNKNOWN_RANK};
        /* An op may give a view where the release that saved it gave a copy. */
        if (known && state->checks && instruction->aliases.items[output] == ABSENT)
            instruction->aliases.items[output] = inferences[output].alias;
    }
    free(inferences);
}

/* Widens the type of an output of control flow, which may be the variable `source`. */
static void widen(const struct typing *state, const struct instruction *instruction, int output,
                  int source)
{
    ebb_program *program = state->program;
    struct variable *merged = &program->variables[instruction->outputs.items[output]];
    if (source == ABSENT)
        return;
    const struct variable *other = &program->variables[source];
    if (other->shape.rank == UNKNOWN_RANK) {
        if (state->has_settled)
            forget_sizes(&merged->shape);
    } else if (merged->shape.rank == UNKNOWN_RANK) {
        copy_type(program, instruction->outputs.items[output], source);
    } else if (merged->dtype == other->dtype && merged->shape.rank == other->shape.rank) {
        ebbi_merge_shapes(&merged->shape, &other->shape);
    } else if (state->checks) {
        ebb_fail(program->context, EBB_ERROR_FORMAT, ebbi_kind_names[instruction->kind], NULL,
                 "output %d has two dtypes or ranks", output);
    }
}

static void type_block(struct typing *state, const struct block *block);

/* NOLINTBEGIN(misc-no-recursion): at most MOST_NESTING deep */
static void type_cond(struct typing *state, const struct instruction *cond)
{
    type_block(state, &cond->blocks[0]);
    type_block(state, &cond->blocks[1]);
    for (int output = 0; output < cond->outputs.count; output++) {
        int first = cond->blocks[0].results.items[output];
        copy_type(state->program, cond->outputs.items[output], first);
        widen(state, cond, output, cond->blocks[1].results.items[output]);
        widen(state, cond, output, first);
    }
}

/* The loop's outputs hold its variables' types from one pass to the next. */
static void type_loop(struct typing *state, const struct instruction *loop)
{
    ebb_program *program = state->program;
    bool gives_up = state->pass >= MOST_PASSES;
    for (int index = 0; index < loop->outputs.count; index++) {
        int output = loop->outputs.items[index];
        if (state->pass == 0 || gives_up)
            copy_type(program, output, ABSENT);
        if (!gives_up)
            widen(state, loop, index, loop->inputs.items[index]);
        for (int inner = 0; inner < 2; inner++)
            copy_type(program, loop->blocks[inner].parameters.items[index], output);
    }
    type_block(state, &loop->blocks[0]);
    type_block(state, &loop->blocks[1]);
    for (int index = 0; !gives_up && index < loop->outputs.count; index++) {
        widen(state, loop, index, loop->blocks[1].results.items[index]);
        state->has_widened |=
            !same_shape(&program->variables[loop->outputs.items[index]].shape,
                        &program->variables[loop->blocks[1].parameters.items[index]].shape);
    }
}

static void type_block(struct typing *state, const struct block *block)
{
    ebb_program *program = state->program;
    for (const struct instruction *at = block->first; at && !pending(program->context);
         at = at->next) {
        int first = at->kind == OPAQUE ? 0 : at->inputs.count - at->outputs.count;
        if (at->kind == APPLY_OP)
            type_op(state, at);
        else if (at->kind == COND)
            type_cond(state, at);
        else if (at->kind == WHILE_LOOP)
            type_loop(state, at);
        else
            for (int output = 0; output < at->outputs.count; output++)
                copy_type(program, at->outputs.items[output], at->inputs.items[first + output]);
    }
}

static bool has_loop(const struct block *block)
{
    for (const struct instruction *at = block->first; at; at = at->next)
        if (at->kind == WHILE_LOOP ||
            (at->kind == COND && (has_loop(&at->blocks[0]) || has_loop(&at->blocks[1]))))
            return true;
    return false;
}
/* NOLINTEND(misc-no-recursion) */

static void find_fixed_point(struct typing *state)
{
    do {
        state->has_widened = false;
        type_block(state, &state->program->root);
        state->pass++;
    } while (state->has_widened);
}

/* A probed type has no sizes, which not every shape rule accepts, so it is never checked. */
static void type_program(ebb_program *program, bool probes)
{
    struct typing state = {program, probes};
    if (has_loop(&program->root)) {
        find_fixed_point(&state);
        state.has_settled = true;
        find_fixed_point(&state);
    }
    state.has_settled = true;
    state.checks = !probes;
    type_block(&state, &program->root);
}

void ebbi_check_shapes(ebb_program *program)
{
    type_program(program, false);
}

void ebbi_complete_types(ebb_program *program)
{
    bool lacks_a_type = false;
    for (int number = 0; number < program->variable_count; number++)
        lacks_a_type |= program->variables[number].shape.rank == UNKNOWN_RANK;
    if (lacks_a_type)
        type_program(program, true);
}
