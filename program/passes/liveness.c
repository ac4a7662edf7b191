/* Making a program ready to run: above all, finding when each value can go. */
#include <stdlib.h>
#include <string.h>

#include "program/program.h"

struct finishing {
    ebb_program *program;
    int *storages;
    int *depths;                                  /* of each variable's block */
    bool *exposed;                                /* per storage: it is written or returned */
    struct instruction *around[MOST_NESTING + 1]; /* the one that is open at each depth */
    int named;
};

static void note_use(struct finishing *finishing, int number, bool reads_data)
{
    if (number == ABSENT)
        return;
    struct variable *variable = &finishing->program->variables[number];
    variable->last_use = finishing->around[finishing->depths[number]];
    if (reads_data)
        variable->last_read = variable->last_use;
}

static void note_definitions(struct finishing *finishing, struct variables variables, int depth)
{
    for (int index = 0; index < variables.count; index++) {
        if (variables.items[index] != ABSENT)
            finishing->depths[variables.items[index]] = depth;
        note_use(finishing, variables.items[index], false);
    }
}

static void expose(struct finishing *finishing, struct variables variables)
{
    for (int index = 0; index < variables.count; index++)
        if (variables.items[index] != ABSENT)
            finishing->exposed[finishing->storages[variables.items[index]]] = true;
}

static void note_name(struct finishing *finishing, const struct instruction *instruction)
{
    const char *name = instruction->op ? instruction->op->name : ebbi_kind_names[instruction->kind];
    size_t bytes = strlen(name) + 2;
    char *text = ebbi_program_allocate(finishing->program, bytes, 1);
    if (text)
        snprintf(text, bytes, "%s%s", name, instruction->in_place ? "_" : "");
    finishing->program->names[finishing->named++] = text;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void visit(struct finishing *finishing, const struct block *block, int depth)
{
    finishing->around[depth] = block->first;
    note_definitions(finishing, block->parameters, depth);
    for (struct instruction *at = block->first; at; at = at->next) {
        finishing->around[depth] = at;
        finishing->program->differentiates |= at->kind == DIFFERENTIATE;
        note_name(finishing, at);
        for (int input = 0; input < at->inputs.count; input++)
            note_use(finishing, at->inputs.items[input], ebbi_reads_data(at, input));
        for (int index = 0; index < at->binding_count; index++)
            note_use(finishing, at->bindings[index].variable, true);
        for (int inner = 0; inner < block_count(at); inner++)
            visit(finishing, &at->blocks[inner], depth + 1);
        note_definitions(finishing, at->outputs, depth);
        expose(finishing, at->writes);
    }
    finishing->around[depth] = NULL;
    for (int index = 0; index < block->results.count; index++)
        note_use(finishing, block->results.items[index], true);
}

static void settle_variables(const struct finishing *finishing, ebb_tensor *weights)
{
    ebb_program *program = finishing->program;
    program->weights = (ebb_tensors){weights, 0};
    for (int number = 0; number < program->variable_count; number++) {
        struct variable *variable = &program->variables[number];
        struct instruction *last = (struct instruction *)variable->last_use;
        if (last) {
            variable->next_ending = last->first_ending;
            last->first_ending = number;
        }
        variable->needs_copy =
            variable->role == VARIABLE_CONSTANT && finishing->exposed[finishing->storages[number]];
        if (variable->role == VARIABLE_WEIGHT)
            weights[program->weights.count++] = variable->value;
    }
}

ebb_program *ebbi_program_finish(ebb_program *program)
{
    if (!program)
        return NULL;
    size_t count = (size_t)program->variable_count;
    struct finishing finishing = {program,
                                  pending(program->context) ? NULL : ebbi_find_storages(program),
                                  ebbi_program_allocate(program, count, sizeof(int)),
                                  ebbi_program_allocate(program, count, sizeof(bool))};
    program->names =
        ebbi_program_allocate(program, (size_t)program->instruction_count, sizeof *program->names);
    ebb_tensor *weights = ebbi_program_allocate(program, count, sizeof *weights);
    if (weights && finishing.storages) {
        visit(&finishing, &program->root, 0);
        expose(&finishing, program->root.results);
        settle_variables(&finishing, weights);
    }
    free(finishing.storages);
    if (!pending(program->context))
        return program;
    ebb_program_free(program);
    return NULL;
}
