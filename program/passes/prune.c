/* Dead-code elimination, which the API calls pruning.
 *
 * A backward walk marks an instruction as live if a later live one needs its output, or if it
 * writes to an alias set that a later live one reads. So a write after the last read is dropped,
 * and a write through a view is kept. The live instructions are then copied into a new program,
 * with their variables renumbered. */
#include <inttypes.h>
#include <stdlib.h>

#include "program/program.h"

struct pruning {
    const ebb_program *source;
    ebb_program *copy;
    int *alias_sets;
    struct need {
        bool needed;
        bool read;    /* of an alias set: a later instruction reads its data */
        bool written; /* of an alias set: a live instruction writes to it */
        bool lasts;   /* of an alias set: it outlives the run, so every write to it is live */
        int number;   /* in the copy */
    } * needs;
    bool *kept;         /* per instruction */
    bool keeps_effects; /* every write to a weight or an input is live */
    bool differentiates;
    int64_t changes;
};

static void raise_flag(struct pruning *pruning, bool *flag)
{
    pruning->changes += !*flag;
    *flag = true;
}

static void need(struct pruning *pruning, int variable, bool data)
{
    if (variable == ABSENT)
        return;
    raise_flag(pruning, &pruning->needs[variable].needed);
    if (data)
        raise_flag(pruning, &pruning->needs[pruning->alias_sets[variable]].read);
}

static bool is_needed(const struct pruning *pruning, int variable)
{
    return variable != ABSENT && pruning->needs[variable].needed;
}

static bool has_effect(const struct pruning *pruning, const struct instruction *instruction)
{
    if (instruction->kind == REQUIRE_GRAD)
        return pruning->differentiates && is_needed(pruning, instruction->inputs.items[0]);
    for (int output = 0; output < instruction->outputs.count; output++)
        if (is_needed(pruning, instruction->outputs.items[output]))
            return true;
    for (int index = 0; index < instruction->writes.count; index++)
        if (pruning->needs[pruning->alias_sets[instruction->writes.items[index]]].read)
            return true;
    return false;
}

/* The one output for which an input is needed, as a loop's initial value or a gradient's target is.
 * ABSENT if all the outputs need it. */
static int output_served(const struct instruction *instruction, int input)
{
    int first = instruction->inputs.count - instruction->outputs.count;
    return (instruction->kind == WHILE_LOOP || instruction->kind == DIFFERENTIATE) && input >= first
               ? input - first
               : ABSENT;
}

static bool keeps_input(const struct pruning *pruning, const struct instruction *instruction,
                        int input)
{
    int output = output_served(instruction, input);
    return output == ABSENT || is_needed(pruning, instruction->outputs.items[output]);
}

static bool keeps_result(const struct pruning *pruning, const struct instruction *instruction,
                         int inner, int result)
{
    return (instruction->kind == WHILE_LOOP && inner == 0) ||
           is_needed(pruning, instruction->outputs.items[result]);
}

/* NOLINTBEGIN(misc-no-recursion): at most MOST_NESTING deep */
static void mark_block(struct pruning *pruning, const struct block *block);

/* A loop variable is needed if any iteration needs it, so a loop's blocks are marked until a fixed
 * point. */
static void mark_inner_blocks(struct pruning *pruning, const struct instruction *instruction)
{
    for (int64_t before = -1; before != pruning->changes;) {
        before = pruning->changes;
        for (int inner = block_count(instruction); inner-- > 0;) {
            const struct block *block = &instruction->blocks[inner];
            for (int result = 0; result < block->results.count; result++)
                if (keeps_result(pruning, instruction, inner, result))
                    need(pruning, block->results.items[result], true);
            mark_block(pruning, block);
            for (int index = 0; index < block->parameters.count; index++)
                if (is_needed(pruning, block->parameters.items[index]))
                    need(pruning, instruction->outputs.items[index], true);
        }
        if (instruction->kind != WHILE_LOOP)
            break;
    }
}

static void mark_block(struct pruning *pruning, const struct block *block)
{
    for (const struct instruction *at = block->last; at; at = at->previous) {
        if (!has_effect(pruning, at))
            continue;
        raise_flag(pruning, &pruning->kept[at->number]);
        pruning->differentiates |= at->kind == DIFFERENTIATE;
        mark_inner_blocks(pruning, at);
        for (int input = 0; input < at->inputs.count; input++)
            if (keeps_input(pruning, at, input))
                need(pruning, at->inputs.items[input],
                     at->kind != REQUIRE_GRAD && ebbi_reads_data(at, input));
        for (int index = 0; index < at->binding_count; index++)
            need(pruning, at->bindings[index].variable, true);
        need(pruning, at->key_source, false);
        for (int index = 0; index < at->writes.count; index++)
            pruning->needs[pruning->alias_sets[at->writes.items[index]]].written = true;
    }
}

static int renumbered(const struct pruning *pruning, int variable)
{
    return variable == ABSENT ? ABSENT : pruning->needs[variable].number;
}

static int define(struct pruning *pruning, int variable)
{
    if (variable == ABSENT)
        return ABSENT;
    const struct variable *own = &pruning->source->variables[variable];
    ebb_array layout = variable_layout(pruning->source, variable);
    int number = pruning->needs[variable].number =
        own->role == VARIABLE_COMPUTED
            ? ebbi_add_variable(pruning->copy, &layout)
            : ebbi_add_value(pruning->copy, own->value, own->role == VARIABLE_CONSTANT);
    ebbi_name_variable(pruning->copy, number, own->name);
    return number;
}

static void copy_op(struct pruning *pruning, const struct instruction *from, struct instruction *to)
{
    to->op = from->op;
    to->key_source = renumbered(pruning, from->key_source);
    to->bindings =
        ebbi_program_allocate(pruning->copy, (size_t)from->binding_count, sizeof *to->bindings);
    if (!ebbi_copy_attributes(pruning->copy, to, from->attributes) ||
        !ebbi_make_variables(pruning->copy, &to->writes, from->writes.count))
        return;
    for (int index = 0; index < from->writes.count; index++)
        to->writes.items[index] = renumbered(pruning, from->writes.items[index]);
    for (; to->binding_count < from->binding_count; to->binding_count++) {
        struct binding binding = from->bindings[to->binding_count];
        binding.variable = renumbered(pruning, binding.variable);
        to->bindings[to->binding_count] = binding;
    }
}

static void copy_instructions(struct pruning *pruning, const struct block *from, struct block *to);

static void copy_inner_block(struct pruning *pruning, const struct instruction *instruction,
                             int inner, struct block *to)
{
    const struct block *from = &instruction->blocks[inner];
    if (!ebbi_make_variables(pruning->copy, &to->parameters, from->parameters.count) ||
        !ebbi_make_variables(pruning->copy, &to->results, from->results.count))
        return;
    for (int index = 0; index < from->parameters.count; index++)
        to->parameters.items[index] = define(pruning, from->parameters.items[index]);
    copy_instructions(pruning, from, to);
    for (int index = 0; index < from->results.count; index++)
        if (keeps_result(pruning, instruction, inner, index))
            to->results.items[index] = renumbered(pruning, from->results.items[index]);
}

/* A live instruction keeps the lengths of its lists. The entries that it need not compute become
 * ABSENT. */
static void copy_instructions(struct pruning *pruning, const struct block *from, struct block *to)
{
    for (const struct instruction *at = from->first; at; at = at->next) {
        struct instruction *copy =
            pruning->kept[at->number] ? ebbi_instruction_create(pruning->copy, at->kind,
                                                                at->inputs.count, at->outputs.count)
                                      : NULL;
        if (!copy)
            continue;
        copy->no_grad = at->no_grad;
        copy->in_place = at->in_place;
        copy->retain_graph = at->retain_graph;
        copy->create_graph = at->create_graph;
        for (int input = 0; input < at->inputs.count; input++)
            if (keeps_input(pruning, at, input))
                copy->inputs.items[input] = renumbered(pruning, at->inputs.items[input]);
        if (at->op)
            copy_op(pruning, at, copy);
        for (int inner = 0; inner < block_count(at); inner++)
            copy_inner_block(pruning, at, inner, &copy->blocks[inner]);
        for (int output = 0; output < at->outputs.count; output++) {
            copy->aliases.items[output] = renumbered(pruning, at->aliases.items[output]);
            copy->outputs.items[output] = define(pruning, at->outputs.items[output]);
        }
        ebbi_block_append(to, copy);
    }
}
/* NOLINTEND(misc-no-recursion) */

static bool check_choice(ebb_context *context, const char *name, ebb_integers chosen, int count)
{
    if (chosen.count < 0 || (chosen.count > 0 && !chosen.items))
        return !ebb_fail(context, EBB_ERROR_ARGUMENT, "prune", name,
                         "the list has a count of %d, or no items", chosen.count);
    for (int index = 0; index < chosen.count; index++)
        if (chosen.items[index] < 0 || chosen.items[index] >= count)
            return !ebb_fail(context, EBB_ERROR_INDEX, "prune", name,
                             "%" PRId64 " is not among the program's %d", chosen.items[index],
                             count);
    return true;
}

static void copy_inputs(struct pruning *pruning, ebb_integers chosen)
{
    const ebb_program *source = pruning->source;
    for (int index = 0; chosen.items && index < chosen.count; index++) {
        int variable = source->root.parameters.items[chosen.items[index]];
        if (renumbered(pruning, variable) != ABSENT)
            ebb_fail(source->context, EBB_ERROR_ARGUMENT, "prune", "inputs",
                     "%" PRId64 " is listed twice", chosen.items[index]);
        pruning->copy->root.parameters.items[index] = define(pruning, variable);
        pruning->copy->ranges[index] = source->ranges[chosen.items[index]];
    }
    for (int input = 0; input < source->root.parameters.count; input++) {
        int variable = source->root.parameters.items[input];
        if (is_needed(pruning, variable) && renumbered(pruning, variable) == ABSENT)
            ebb_fail(source->context, EBB_ERROR_ARGUMENT, "prune", "inputs",
                     "the outputs need input %d, which is not listed", input);
    }
}

static bool outlives_run(const ebb_program *program, int variable)
{
    return variable < program->root.parameters.count ||
           program->variables[variable].role == VARIABLE_WEIGHT;
}

/* A run must never leave a weight or an input half updated: if one write to it is live, all are.
 * That can make further writes live, so the marking repeats until a fixed point. */
static void mark_program(struct pruning *pruning, ebb_integers outputs)
{
    const ebb_program *source = pruning->source;
    for (int variable = 0; pruning->keeps_effects && variable < source->variable_count; variable++)
        pruning->needs[pruning->alias_sets[variable]].lasts |= outlives_run(source, variable);
    for (bool again = true; again;) {
        for (int variable = 0; variable < source->variable_count; variable++) {
            bool lasts = pruning->needs[variable].lasts;
            pruning->needs[variable] =
                (struct need){.read = lasts, .lasts = lasts, .number = ABSENT};
        }
        for (int index = 0; index < outputs.count; index++)
            need(pruning, source->root.results.items[outputs.items[index]], true);
        pruning->differentiates = again = false;
        mark_block(pruning, &source->root);
        for (int variable = 0; variable < source->variable_count; variable++) {
            struct need *set = &pruning->needs[pruning->alias_sets[variable]];
            if (set->written && !set->lasts && outlives_run(source, variable))
                again = set->lasts = true;
        }
    }
}

static void prune(struct pruning *pruning, ebb_integers inputs, ebb_integers outputs)
{
    const ebb_program *source = pruning->source;
    struct block *root = &pruning->copy->root;
    mark_program(pruning, outputs);
    copy_inputs(pruning, inputs);
    for (int variable = 0; variable < source->variable_count; variable++)
        if (source->variables[variable].role != VARIABLE_COMPUTED && is_needed(pruning, variable))
            define(pruning, variable);
    copy_instructions(pruning, &source->root, root);
    ebbi_make_variables(pruning->copy, &root->results, outputs.count);
    for (int index = 0; index < root->results.count; index++)
        root->results.items[index] =
            renumbered(pruning, source->root.results.items[outputs.items[index]]);
}

static bool updates_a_weight(const ebb_program *program)
{
    for (const struct instruction *at = program->root.first; at; at = at->next)
        if (at->kind == APPLY_OP && at->op->update)
            return true;
    return false;
}

static ebb_program *pruned(const ebb_program *program, ebb_integers inputs, ebb_integers outputs,
                           bool keeps_effects)
{
    if (!program || !enter(program->context, "prune") ||
        !check_choice(program->context, "inputs", inputs, program->root.parameters.count) ||
        !check_choice(program->context, "outputs", outputs, program->root.results.count))
        return NULL;
    struct pruning pruning = {program,
                              ebbi_program_create(program->context, inputs.count),
                              ebbi_find_alias_sets(program),
                              calloc((size_t)program->variable_count + 1, sizeof *pruning.needs),
                              calloc((size_t)program->instruction_count + 1, sizeof *pruning.kept),
                              keeps_effects};
    if (pruning.copy && pruning.alias_sets && pruning.needs && pruning.kept)
        prune(&pruning, inputs, outputs);
    else
        ebb_fail(program->context, EBB_ERROR_MEMORY, "prune", NULL, "out of memory");
    for (int index = 0; !pending(program->context) && index < program->guard_count; index++)
        if (keeps_effects || updates_a_weight(pruning.copy))
            ebbi_add_guard(pruning.copy, program->guards[index]);
    free(pruning.alias_sets);
    free(pruning.needs);
    free(pruning.kept);
    return ebbi_program_finish(pruning.copy);
}

ebb_program *ebb_program_prune(const ebb_program *program, ebb_integers inputs,
                               ebb_integers outputs)
{
    return pruned(program, inputs, outputs, false);
}

ebb_program *ebbi_program_copy(const ebb_program *program)
{
    int inputs = program->root.parameters.count, outputs = program->root.results.count;
    int64_t count = maximum(inputs, outputs), *numbers = calloc((size_t)count + 1, sizeof *numbers);
    if (!numbers)
        ebb_fail(program->context, EBB_ERROR_MEMORY, "prune", NULL, "out of memory");
    for (int index = 0; numbers && index < count; index++)
        numbers[index] = index;
    ebb_program *copy =
        pruned(program, (ebb_integers){numbers, inputs}, (ebb_integers){numbers, outputs}, true);
    free(numbers);
    return copy;
}
