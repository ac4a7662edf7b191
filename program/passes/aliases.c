/* Which variables may share a storage. An op such as reshape gives a view at one size and a copy at
 * another, so this errs toward sharing. */
#include <stdlib.h>

#include "program/program.h"

static int find_root(int *storages, int variable)
{
    while (storages[variable] != variable)
        variable = storages[variable] = storages[storages[variable]];
    return variable;
}

static void unite(int *storages, struct variables first, struct variables second)
{
    for (int index = 0; index < first.count; index++) {
        if (first.items[index] == ABSENT || second.items[index] == ABSENT)
            continue;
        int a = find_root(storages, first.items[index]),
            b = find_root(storages, second.items[index]);
        storages[a > b ? a : b] = a > b ? b : a;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void unite_in(int *storages, const struct block *block)
{
    for (const struct instruction *at = block->first; at; at = at->next) {
        unite(storages, at->outputs, at->aliases);
        for (int inner = 0; inner < block_count(at); inner++) {
            unite_in(storages, &at->blocks[inner]);
            unite(storages, at->blocks[inner].parameters, at->outputs);
            if (at->kind == COND || inner == 1)
                unite(storages, at->outputs, at->blocks[inner].results);
        }
        if (at->kind == WHILE_LOOP)
            unite(storages, at->outputs, at->inputs);
    }
}

int *ebbi_find_storages(const ebb_program *program)
{
    int *storages = calloc((size_t)program->variable_count + 1, sizeof *storages);
    if (!storages) {
        ebb_fail(program->context, EBB_ERROR_MEMORY, "program", NULL, "out of memory");
        return NULL;
    }
    for (int variable = 0; variable < program->variable_count; variable++)
        storages[variable] = variable;
    unite_in(storages, &program->root);
    for (int variable = 0; variable < program->variable_count; variable++)
        storages[variable] = find_root(storages, variable);
    return storages;
}
