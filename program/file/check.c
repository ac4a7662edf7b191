/* Type checking of a loaded program, by shape inference. A file holds only the shapes of the
 * inputs, weights and constants, so the rest come from the ops' shape rules. What those cannot
 * tell, each op checks when it runs. */
#include <stdlib.h>

#include "program/file/file.h"

static void copy_type(ebb_program *program, int to, int from)
{
    program->variables[to].shape.rank = UNKNOWN_RANK;
    if (from == ABSENT)
        return;
    program->variables[to].dtype = program->variables[from].dtype;
    program->variables[to].shape = program->variables[from].shape;
}

static void check_op(ebb_program *program, const struct instruction *instruction)
{
    struct inferred_output *inferences =
        calloc((size_t)instruction->outputs.count + 1, sizeof *inferences);
    if (!inferences)
        ebb_fail(program->context, EBB_ERROR_MEMORY, instruction->op->name, NULL, "out of memory");
    bool known = inferences && ebbi_infer_instruction(program, instruction, inferences);
    for (int output = instruction->in_place; output < instruction->outputs.count; output++) {
        struct variable *variable = &program->variables[instruction->outputs.items[output]];
        variable->dtype = known ? inferences[output].layout.dtype : EBB_FLOAT32;
        variable->shape = known ? inferences[output].layout.shape : (ebb_shape){UNKNOWN_RANK};
    }
    /* An op may give a view where the release that saved it gave a copy. */
    for (int output = instruction->in_place; known && output < instruction->outputs.count; output++)
        if (instruction->aliases.items[output] == ABSENT)
            instruction->aliases.items[output] = inferences[output].alias;
    free(inferences);
}

/* Types an output of control flow, which may be either of two variables. */
static void merge(ebb_program *program, const struct instruction *instruction, int output,
                  int first, int second)
{
    struct variable *merged = &program->variables[instruction->outputs.items[output]];
    copy_type(program, instruction->outputs.items[output], first == ABSENT ? second : first);
    if (first == ABSENT || second == ABSENT)
        return;
    const struct variable *other = &program->variables[second];
    if (merged->shape.rank == UNKNOWN_RANK || other->shape.rank == UNKNOWN_RANK)
        merged->shape.rank = UNKNOWN_RANK;
    else if (merged->dtype != other->dtype || merged->shape.rank != other->shape.rank)
        ebb_fail(program->context, EBB_ERROR_FORMAT, ebbi_kind_names[instruction->kind], NULL,
                 "output %d has two dtypes or ranks", output);
    else
        ebbi_merge_shapes(&merged->shape, &other->shape);
}

/* Types a loop's parameters with every size unknown, since an iteration may change any. */
static void open_parameters(ebb_program *program, const struct instruction *loop,
                            const struct block *block)
{
    for (int index = 0; index < block->parameters.count; index++) {
        copy_type(program, block->parameters.items[index], loop->inputs.items[index]);
        ebb_shape *shape = &program->variables[block->parameters.items[index]].shape;
        for (int dim = 0; dim < shape->rank; dim++)
            shape->sizes[dim] = EBB_UNKNOWN_SIZE;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void check_block(ebb_program *program, const struct block *block)
{
    for (const struct instruction *at = block->first; at && !pending(program->context);
         at = at->next) {
        for (int inner = 0; inner < block_count(at); inner++) {
            open_parameters(program, at, &at->blocks[inner]);
            check_block(program, &at->blocks[inner]);
        }
        if (at->kind == APPLY_OP)
            check_op(program, at);
        for (int output = 0; at->kind != APPLY_OP && output < at->outputs.count; output++) {
            if (block_count(at))
                merge(program, at, output,
                      at->kind == COND ? at->blocks[0].results.items[output]
                                       : at->inputs.items[output],
                      at->blocks[1].results.items[output]);
            else
                copy_type(program, at->outputs.items[output],
                          at->inputs.items[output + (at->kind == OPAQUE
                                                         ? 0
                                                         : at->inputs.count - at->outputs.count)]);
        }
    }
}

void ebbi_check_shapes(ebb_program *program)
{
    check_block(program, &program->root);
}
