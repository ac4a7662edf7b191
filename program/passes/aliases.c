/* Alias analysis: partitions the variables into sets that may share a storage, by union-find. It is
 * flow-insensitive, and errs toward aliasing, since an op such as reshape gives a view at one size
 * and a copy at another. */
#include <stdlib.h>

#include "program/program.h"

static int find_root(int *alias_sets, int variable)
{
    while (alias_sets[variable] != variable)
        variable = alias_sets[variable] = alias_sets[alias_sets[variable]];
    return variable;
}

static void unite(int *alias_sets, struct variables first, struct variables second)
{
    for (int index = 0; index < first.count; index++) {
        if (first.items[index] == ABSENT || second.items[index] == ABSENT)
            continue;
        int a = find_root(alias_sets, first.items[index]),
            b = find_root(alias_sets, second.items[index]);
        alias_sets[a > b ? a : b] = a > b ? b : a;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void unite_in(int *alias_sets, const struct block *block)
{
    for (const struct instruction *at = block->first; at; at = at->next) {
        unite(alias_sets, at->outputs, at->aliases);
        for (int inner = 0; inner < block_count(at); inner++) {
            unite_in(alias_sets, &at->blocks[inner]);
            unite(alias_sets, at->blocks[inner].parameters, at->outputs);
            if (at->kind == COND || inner == 1)
                unite(alias_sets, at->outputs, at->blocks[inner].results);
        }
        if (at->kind == WHILE_LOOP)
            unite(alias_sets, at->outputs, at->inputs);
    }
}

int *ebbi_find_alias_sets(const ebb_program *program)
{
    int *alias_sets = calloc((size_t)program->variable_count + 1, sizeof *alias_sets);
    if (!alias_sets) {
        ebb_fail(program->context, EBB_ERROR_MEMORY, "program", NULL, "out of memory");
        return NULL;
    }
    for (int variable = 0; variable < program->variable_count; variable++)
        alias_sets[variable] = variable;
    unite_in(alias_sets, &program->root);
    for (int variable = 0; variable < program->variable_count; variable++)
        alias_sets[variable] = find_root(alias_sets, variable);
    return alias_sets;
}
