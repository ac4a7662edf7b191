/* Functionalization: removes in-place writes, so that the IR is pure SSA.
 *
 * Each variable belongs to a view group: a base, and the views that are certain to show its memory.
 * An in-place op becomes the plain op, whose result is the target's next version. If the target is
 * a view, the result is also scattered into a new version of the base. The indices for that come
 * from applying the view's own chain of ops to the base's element numbers, which serves every kind
 * of view at every size. Any other view of the group is applied again when it is next read.
 *
 * Some ops, such as reshape, give a view or a copy as the strides allow. Where the strides are not
 * known, the output starts a group of its own in the same alias set. A write then leaves the set's
 * other groups in doubt, and reading one is refused. */
#include <stdlib.h>
#include <string.h>

#include "ebbgrad/program_export.h"
#include "program/program.h"

#define OP "functionalize"

/* Lists of ops, with a space around each name. */
#define ROW_MAJOR_VIEWS " view unflatten squeeze unsqueeze detach cast "
#define OTHER_VIEWS                                                                          \
    " select slice narrow transpose permute movedim expand expand_as diagonal unfold split " \
    "split_with_sizes chunk unbind "
#define VIEWS_IF_ROW_MAJOR " reshape reshape_as flatten contiguous "
/* With the elementwise ops: their results are row-major if their inputs are. */
#define KEEP_ROW_MAJOR " clone copy linear matmul full_like zeros_like ones_like embedding "

/* What is known of a variable of the original program. */
struct version {
    int current; /* the variable that has its value */
    int base, source;
    const struct instruction *view; /* makes it from `source`, as its output number `output` */
    int output, depth;
    int writes;        /* of a base: their count; of a view: the count that `current` reflects */
    const char *doubt; /* of a base: the op whose write may or may not have reached it */
    bool is_defined, is_row_major;
};

struct rewriting {
    ebb_program *program;
    struct version *versions;
    int *alias_sets;
    int count, depth;
    struct block *block;
};

#define REFUSE(state, op, ...) \
    ebb_fail((state)->program->context, EBB_ERROR_UNSUPPORTED, op, NULL, __VA_ARGS__)

static bool is_among(const char *names, const ebb_op *op)
{
    char word[64];
    snprintf(word, sizeof word, " %s ", op->name);
    return strstr(names, word) && ebb_find_op(op->name) == op;
}

static int add_like(const struct rewriting *state, int variable)
{
    ebb_array layout = variable_layout(state->program, variable);
    return ebbi_add_variable(state->program, &layout);
}

/* Emits an op, whose attributes are the defaults unless given. Its output is typed by inference, or
 * else as `like` is. */
static int emit(const struct rewriting *state, const char *name, const int *inputs, int count,
                const ebb_value *attributes, int like)
{
    ebb_program *program = state->program;
    struct instruction *instruction = ebbi_emit_op(program, state->block, name, inputs, count);
    if (!instruction || (attributes && !ebbi_copy_attributes(program, instruction, attributes)))
        return ABSENT;
    struct inferred_output inferred = {variable_layout(program, like)};
    if (like == ABSENT && !ebbi_infer_instruction(program, instruction, &inferred))
        inferred.layout = variable_layout(program, ABSENT);
    if (instruction->op->view)
        instruction->aliases.items[0] = inputs[0];
    return instruction->outputs.items[0] = ebbi_add_variable(program, &inferred.layout);
}

#define EMIT(name, attributes, like, ...) \
    emit(state, name, (int[]){__VA_ARGS__}, EBB_COUNT_OF(int, __VA_ARGS__), attributes, like)

/* Applies a view's op to another tensor of its source's shape. */
static int apply_view(const struct rewriting *state, const struct version *version, int source)
{
    const struct instruction *view = version->view;
    if (is_among(" detach cast ", view->op) &&
        variable_layout(state->program, source).dtype == EBB_INT64)
        return source;
    struct instruction *again =
        ebbi_instruction_create(state->program, APPLY_OP, view->inputs.count, view->outputs.count);
    if (!again || source == ABSENT)
        return ABSENT;
    again->op = view->op;
    again->no_grad = view->no_grad;
    again->bindings = view->bindings;
    again->binding_count = view->binding_count;
    memcpy(again->attributes, view->attributes, sizeof again->attributes);
    for (int input = 0; input < view->inputs.count; input++)
        again->inputs.items[input] = input ? view->inputs.items[input] : source;
    for (int output = 0; output < view->outputs.count; output++) {
        ebb_array layout = variable_layout(state->program, view->outputs.items[output]);
        layout.dtype = variable_layout(state->program, source).dtype;
        again->outputs.items[output] = ebbi_add_variable(state->program, &layout);
        again->aliases.items[output] = source;
    }
    ebbi_block_append(state->block, again);
    return again->outputs.items[version->output];
}

enum { LONGEST_CHAIN = 1000 };

/* Applies the chain of views that leads from a variable's base to the variable. */
/* NOLINTNEXTLINE(misc-no-recursion): at most LONGEST_CHAIN deep */
static int apply_chain(const struct rewriting *state, int variable, int base, int length)
{
    const struct version *version = &state->versions[variable];
    if (length == LONGEST_CHAIN)
        REFUSE(state, OP, "a written tensor has a chain of over %d views", LONGEST_CHAIN);
    if (!version->view || length == LONGEST_CHAIN)
        return base;
    return apply_view(state, version, apply_chain(state, version->source, base, length + 1));
}

static int read_variable(const struct rewriting *state, int variable, bool reads_data)
{
    if (variable == ABSENT)
        return ABSENT;
    struct version *version = &state->versions[variable];
    const struct version *base = &state->versions[version->base];
    if (reads_data && base->doubt)
        REFUSE(state, base->doubt,
               "it writes in place, and a tensor that is read later may or may not share that "
               "memory: write to a clone");
    if (!reads_data || version->writes == base->writes)
        return version->current;
    int current = apply_chain(state, variable, base->current, 0);
    if (version->depth == state->depth) { /* else it would outlive its block */
        version->current = current;
        version->writes = base->writes;
    }
    return current;
}

/* int64, in the shape of `flat`: 0, 1, 2 and so on. */
static int count_elements(const struct rewriting *state, int flat)
{
    ebb_program *program = state->program;
    ebb_array layout = variable_layout(program, flat);
    layout.dtype = EBB_INT64;
    int size = EMIT("size", EBB_VALUES({0}), ABSENT, flat),
        numbers = ebbi_add_variable(program, &layout);
    struct instruction *range = ebbi_emit_op(program, state->block, "arange", NULL, 0);
    struct binding *end = ebbi_program_allocate(program, 1, sizeof *end);
    if (!range || !end)
        return ABSENT;
    *end = (struct binding){.attribute = 1, .variable = size};
    range->bindings = end;
    range->binding_count = 1;
    range->attributes[3].dtype = EBB_INT64;
    return range->outputs.items[0] = numbers;
}

/* The base's next version, in which the view `target` has this value. */
static int scatter_into_base(const struct rewriting *state, int target, int value)
{
    int base = state->versions[state->versions[target].base].current;
    int flat = EMIT("flatten", NULL, ABSENT, base);
    int numbers = EMIT("reshape_as", NULL, ABSENT, count_elements(state, flat), base);
    int indices = EMIT("flatten", NULL, ABSENT, apply_chain(state, target, numbers, 0));
    int values = EMIT("flatten", NULL, ABSENT, value);
    int written = EMIT("scatter", EBB_VALUES({0}), flat, flat, indices, values);
    return EMIT("reshape_as", NULL, base, written, base);
}

static void check_target(const struct rewriting *state, int base, const char *op)
{
    for (int number = 0; number < state->count; number++) {
        const struct variable *variable = &state->program->variables[number];
        if (state->alias_sets[number] != state->alias_sets[base])
            continue;
        if (variable->role == VARIABLE_WEIGHT)
            REFUSE(state, op,
                   "it writes to the weight %.200s, and a pure function has no state that lasts",
                   variable->name ? variable->name : "that it is given");
        if (number != base && state->versions[number].is_defined)
            state->versions[number].doubt = op;
    }
    if (state->versions[base].depth != state->depth)
        REFUSE(state, op, "a branch or a loop may write only to tensors that its own ops made");
}

/* An operand that shares the target's memory is among the writes too. */
static void check_writes(const struct rewriting *state, const struct instruction *instruction,
                         int target)
{
    const char *op = instruction->op->name;
    if (target != ABSENT)
        check_target(state, state->versions[target].base, op);
    for (int index = 0; index < instruction->writes.count; index++) {
        int written = instruction->writes.items[index];
        if (written == ABSENT ||
            (target != ABSENT && state->alias_sets[written] == state->alias_sets[target]))
            continue;
        check_target(state, state->versions[written].base, op);
        REFUSE(state, op, "it updates an input, and has no form that does not");
    }
}

/* `instruction`, which is already emitted, wrote to `target`. */
static void remove_write(const struct rewriting *state, struct instruction *instruction, int target)
{
    struct version *version = &state->versions[target], *base = &state->versions[version->base];
    int value = instruction->outputs.items[0] = add_like(state, target);
    instruction->in_place = false;
    instruction->writes.count = 0;
    if (!is_among(" copy ", instruction->op)) {
        /* The plain op's result may have a wider dtype than the target. */
        struct inferred_output *inferred = ebbi_program_allocate(
            state->program, (size_t)instruction->outputs.count, sizeof *inferred);
        bool known = inferred && ebbi_infer_instruction(state->program, instruction, inferred);
        if (known)
            state->program->variables[value].dtype = inferred->layout.dtype;
        if (!known || inferred->layout.dtype != state->program->variables[target].dtype)
            value = EMIT("copy", NULL, target, instruction->inputs.items[0], value);
    }
    if (pending(state->program->context))
        return;
    base->current = version->view ? scatter_into_base(state, target, value) : value;
    version->current = value;
    version->writes = ++base->writes;
}

static void define_bases(const struct rewriting *state, struct variables variables)
{
    for (int index = 0; index < variables.count; index++) {
        int variable = variables.items[index];
        if (variable != ABSENT)
            state->versions[variable] =
                (struct version){variable, variable, .depth = state->depth, .is_defined = true};
    }
}

/* Puts an op's outputs in their view groups. `source` is its first input before renaming. */
static void define_outputs(const struct rewriting *state, struct instruction *instruction,
                           int source, bool inputs_are_row_major)
{
    const ebb_op *op = instruction->op;
    const struct version *from = source == ABSENT ? NULL : &state->versions[source];
    bool is_dense = from && from->is_row_major, reshapes = is_among(VIEWS_IF_ROW_MAJOR, op);
    bool keeps_order = is_among(ROW_MAJOR_VIEWS, op) || (reshapes && is_dense);
    for (int output = 0; output < instruction->outputs.count; output++) {
        int variable = instruction->outputs.items[output];
        if (variable == ABSENT)
            continue;
        struct version *version = &state->versions[variable];
        bool may_alias = instruction->aliases.items[output] != ABSENT;
        if (from && may_alias && (keeps_order || is_among(OTHER_VIEWS, op))) {
            version->base = from->base;
            version->source = source;
            version->view = instruction;
            version->output = output;
            version->writes = state->versions[from->base].writes;
            version->is_row_major = keeps_order && is_dense;
            /* A new version of the base may have other strides than the original had. */
            if (is_among(" view ", op))
                instruction->op = ebb_find_op("reshape");
        } else {
            version->is_row_major =
                is_among(" contiguous ", op) ||
                (!may_alias && inputs_are_row_major &&
                 (!from || (op->flags & EBB_OP_ELEMENTWISE) || is_among(KEEP_ROW_MAJOR, op)));
        }
    }
}

static void rewrite_block(struct rewriting *state, struct block *block);

/* NOLINTBEGIN(misc-no-recursion): at most MOST_NESTING deep */
static void rewrite_instruction(struct rewriting *state, struct instruction *at)
{
    int first = at->inputs.count ? at->inputs.items[0] : ABSENT;
    bool are_row_major = true;
    if (at->kind == DIFFERENTIATE)
        REFUSE(state, ebbi_kind_names[at->kind], "it runs the autograd engine");
    for (int input = 0; input < at->inputs.count; input++) {
        int variable = at->inputs.items[input];
        are_row_major &= variable == ABSENT || state->versions[variable].is_row_major;
        at->inputs.items[input] = read_variable(state, variable, ebbi_reads_data(at, input));
    }
    for (int index = 0; index < at->binding_count; index++)
        at->bindings[index].variable = read_variable(state, at->bindings[index].variable, true);
    if (at->op)
        check_writes(state, at, at->in_place ? first : ABSENT);
    for (int inner = 0; inner < block_count(at); inner++) {
        state->depth++;
        define_bases(state, at->blocks[inner].parameters);
        rewrite_block(state, &at->blocks[inner]);
        state->depth--;
    }
    at->next = NULL;
    ebbi_block_append(state->block, at);
    define_bases(state, at->outputs);
    if (at->op && at->in_place && first != ABSENT)
        remove_write(state, at, first);
    else if (at->op)
        define_outputs(state, at, first, are_row_major);
}

static void rewrite_block(struct rewriting *state, struct block *block)
{
    struct block *outer = state->block;
    struct instruction *next = block->first;
    block->first = block->last = NULL;
    state->block = block;
    while (next && !pending(state->program->context)) {
        struct instruction *at = next;
        next = at->next;
        rewrite_instruction(state, at);
    }
    for (int index = 0; index < block->results.count && !pending(state->program->context); index++)
        block->results.items[index] = read_variable(state, block->results.items[index], true);
    state->block = outer;
}
/* NOLINTEND(misc-no-recursion) */

static void rewrite_program(struct rewriting *state)
{
    ebb_program *program = state->program;
    for (int number = 0; number < state->count; number++) {
        const struct variable *variable = &program->variables[number];
        bool is_input = number < program->root.parameters.count;
        state->versions[number] = (struct version){
            number, number, .is_defined = is_input || variable->role != VARIABLE_COMPUTED,
            .is_row_major = is_input || (variable->role != VARIABLE_COMPUTED &&
                                         ebb_is_contiguous(variable->value))};
    }
    rewrite_block(state, &program->root);
}

ebb_program *ebb_program_functionalize(const ebb_program *program)
{
    struct rewriting state = {ebbi_begin_rewrite(program, OP)};
    if (!state.program)
        return NULL;
    state.count = state.program->variable_count;
    state.versions =
        ebbi_program_allocate(state.program, (size_t)state.count, sizeof *state.versions);
    state.alias_sets = ebbi_find_alias_sets(state.program);
    if (state.versions && state.alias_sets)
        rewrite_program(&state);
    free(state.alias_sets);
    return ebbi_end_rewrite(state.program, program);
}
