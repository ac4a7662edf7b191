/* Finding the weights that a training step around a program would train. A program's file does not
 * say which of its weights were parameters, so that is inferred from how they are used. */
#include <stdlib.h>
#include <string.h>

#include "program/program.h"

struct uses {
    const int *alias_sets;
    bool *is_recorded; /* per variable: an op reads it with grad mode on */
    bool *is_state;    /* per alias set: it is written, or is a running statistic */
    bool has_update_op;
};

static bool takes_statistic(const struct instruction *instruction, int input)
{
    const char *name =
        instruction->op && input < EBB_MAX_SLOTS ? instruction->op->inputs[input].name : NULL;
    return name && strncmp(name, "running_", strlen("running_")) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void note_uses(struct uses *uses, const struct block *block)
{
    for (const struct instruction *at = block->first; at; at = at->next) {
        uses->has_update_op |= at->op && at->op->update;
        for (int input = 0; input < at->inputs.count; input++) {
            int variable = at->inputs.items[input];
            if (variable == ABSENT)
                continue;
            uses->is_recorded[variable] |= !at->no_grad;
            uses->is_state[uses->alias_sets[variable]] |= takes_statistic(at, input);
        }
        for (int index = 0; index < at->writes.count; index++)
            if (at->writes.items[index] != ABSENT)
                uses->is_state[uses->alias_sets[at->writes.items[index]]] = true;
        for (int inner = 0; inner < block_count(at); inner++)
            note_uses(uses, &at->blocks[inner]);
    }
}

/* False if the program trains itself. A forward pass in train mode writes weights too, but running
 * statistics are vectors. */
static bool list_trainable(const ebb_program *program, const struct uses *uses, ebb_list *weights)
{
    for (int number = 0; number < program->variable_count; number++) {
        const struct variable *variable = &program->variables[number];
        if (variable->role != VARIABLE_WEIGHT || !ebb_dtype_is_floating(variable->dtype))
            continue;
        bool is_state = uses->is_state[uses->alias_sets[number]];
        if (is_state && variable->shape.rank >= 2)
            return false;
        if (!is_state && uses->is_recorded[number])
            ebb_list_append(weights, variable->value);
    }
    return !uses->has_update_op;
}

ebb_status ebb_program_trainable_weights(const ebb_program *program, ebb_list *weights)
{
    if (!program)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = program->context;
    const char *caller = "program_trainable_weights";
    if (!weights)
        return ebb_fail(context, EBB_ERROR_ARGUMENT, caller, "weights", "it is NULL");
    size_t count = (size_t)program->variable_count;
    int *alias_sets = ebbi_find_alias_sets(program);
    bool *marks = calloc(2 * count + 1, sizeof *marks);
    ebb_list found = {.context = context};
    if (alias_sets && marks) {
        struct uses uses = {alias_sets, marks, marks + count};
        note_uses(&uses, &program->root);
        if (!list_trainable(program, &uses, &found))
            ebb_list_free(&found);
    } else {
        ebb_fail(context, EBB_ERROR_MEMORY, caller, NULL, "out of memory");
    }
    free(alias_sets);
    free(marks);
    return ebbi_deliver(context, &found, weights);
}
