/* Liveness analysis: finds each variable's last use, after which a run frees it, and its last read,
 * at which a run may donate its buffer. The same walk lists the ops' names and the weights, and
 * finds the constants that a run must copy. */
#include <stdlib.h>
#include <string.h>

#include "program/program.h"

struct liveness {
    ebb_program *program;
    int *alias_sets;
    int *depths;                                  /* of each variable's block */
    bool *exposed;                                /* per alias set: it is written or returned */
    struct instruction *around[MOST_NESTING + 1]; /* the instruction being visited at each depth */
    int named;
};

/* The walk goes forward, so the last call for a variable stands. A use counts for the enclosing
 * instruction in the variable's own block, which keeps a variable alive through all of a loop that
 * uses it. */
static void note_use(struct liveness *liveness, int number, bool reads_data)
{
    if (number == ABSENT)
        return;
    struct variable *variable = &liveness->program->variables[number];
    variable->last_use = liveness->around[liveness->depths[number]];
    if (reads_data)
        variable->last_read = variable->last_use;
}

static void note_definitions(struct liveness *liveness, struct variables variables, int depth)
{
    for (int index = 0; index < variables.count; index++) {
        if (variables.items[index] != ABSENT)
            liveness->depths[variables.items[index]] = depth;
        note_use(liveness, variables.items[index], false);
    }
}

static void expose(struct liveness *liveness, struct variables variables)
{
    for (int index = 0; index < variables.count; index++)
        if (variables.items[index] != ABSENT)
            liveness->exposed[liveness->alias_sets[variables.items[index]]] = true;
}

static void note_name(struct liveness *liveness, const struct instruction *instruction)
{
    const char *name = instruction->op ? instruction->op->name : ebbi_kind_names[instruction->kind];
    size_t bytes = strlen(name) + 2;
    char *text = ebbi_program_allocate(liveness->program, bytes, 1);
    if (text)
        snprintf(text, bytes, "%s%s", name, instruction->in_place ? "_" : "");
    liveness->program->names[liveness->named++] = text;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void visit(struct liveness *liveness, const struct block *block, int depth)
{
    liveness->around[depth] = block->first;
    note_definitions(liveness, block->parameters, depth);
    for (struct instruction *at = block->first; at; at = at->next) {
        liveness->around[depth] = at;
        liveness->program->differentiates |= at->kind == DIFFERENTIATE;
        note_name(liveness, at);
        for (int input = 0; input < at->inputs.count; input++)
            note_use(liveness, at->inputs.items[input], ebbi_reads_data(at, input));
        for (int index = 0; index < at->binding_count; index++)
            note_use(liveness, at->bindings[index].variable, true);
        for (int inner = 0; inner < block_count(at); inner++)
            visit(liveness, &at->blocks[inner], depth + 1);
        note_definitions(liveness, at->outputs, depth);
        expose(liveness, at->writes);
    }
    liveness->around[depth] = NULL;
    for (int index = 0; index < block->results.count; index++)
        note_use(liveness, block->results.items[index], true);
}

static void settle_variables(const struct liveness *liveness, ebb_tensor *weights)
{
    ebb_program *program = liveness->program;
    program->weights = (ebb_tensors){weights, 0};
    for (int number = 0; number < program->variable_count; number++) {
        struct variable *variable = &program->variables[number];
        struct instruction *last = (struct instruction *)variable->last_use;
        if (last) {
            variable->next_ending = last->first_ending;
            last->first_ending = number;
        }
        variable->needs_copy =
            variable->role == VARIABLE_CONSTANT && liveness->exposed[liveness->alias_sets[number]];
        if (variable->role == VARIABLE_WEIGHT)
            weights[program->weights.count++] = variable->value;
    }
}

ebb_program *ebbi_program_finish(ebb_program *program)
{
    if (!program)
        return NULL;
    size_t count = (size_t)program->variable_count;
    struct liveness liveness = {program,
                                pending(program->context) ? NULL : ebbi_find_alias_sets(program),
                                ebbi_program_allocate(program, count, sizeof(int)),
                                ebbi_program_allocate(program, count, sizeof(bool))};
    program->names =
        ebbi_program_allocate(program, (size_t)program->instruction_count, sizeof *program->names);
    ebb_tensor *weights = ebbi_program_allocate(program, count, sizeof *weights);
    if (weights && liveness.alias_sets) {
        visit(&liveness, &program->root, 0);
        expose(&liveness, program->root.results);
        settle_variables(&liveness, weights);
    }
    free(liveness.alias_sets);
    if (!pending(program->context))
        return program;
    ebb_program_free(program);
    return NULL;
}
