/* Decomposition: replaces each composite op with the ops that its body applies. Those are visited
 * in turn, which decomposes nested composite ops.
 *
 * A body is written to give the right shapes for unknown sizes, and not the right numbers: it may
 * divide by one. So with dynamic sizes it is traced a second time at known sizes, and the op stays
 * unless both traces are the same. */
#include <string.h>

#include "ebbgrad/program_export.h"
#include "program/program.h"

/* These bodies give shape inference a stand-in for what they compute. */
static const char *const stand_ins[] = {"as_strided", "histc", "masked_scatter", "orthogonal_like",
                                        NULL};

static bool is_listed(const char *const *names, const char *name)
{
    while (names && *names && strcmp(*names, name) != 0)
        names++;
    return names && *names;
}

static bool have_equal_attributes(const struct instruction *a, const struct instruction *b)
{
    bool equal = true;
    for (int index = ebbi_arity(a->op).attributes; equal && index-- > 0;) {
        ebb_attribute_type type = a->op->attributes[index].type;
        ebb_value x = a->attributes[index], y = b->attributes[index];
        if (holds_list(type))
            equal = x.integers.count == y.integers.count &&
                    memcmp(x.integers.items, y.integers.items,
                           (size_t)x.integers.count * sizeof(int64_t)) == 0;
        else if (type == EBB_ATTRIBUTE_FLAG)
            equal = x.flag == y.flag;
        else /* a real is compared by its bits, so that a NaN equals itself */
            equal = type == EBB_ATTRIBUTE_DTYPE ? x.dtype == y.dtype : x.integer == y.integer;
    }
    return equal;
}

static bool have_equal_data(ebb_tensor first, ebb_tensor second)
{
    const ebb_array *a = ebb_pin(first, EBB_READ), *b = ebb_pin(second, EBB_READ);
    bool equal = a && b && a->dtype == b->dtype && same_shape(&a->shape, &b->shape) &&
                 (!element_count(&a->shape) ||
                  memcmp(a->data, b->data,
                         (size_t)element_count(&a->shape) * ebb_dtype_size(a->dtype)) == 0);
    ebb_unpin(b);
    ebb_unpin(a);
    return equal;
}

/* Each trace numbers its new variables in the same order, from its own first one. */
struct trace {
    struct block body;
    int first_new;
};

static bool are_alike(const ebb_program *program, struct variables a, int first_of_a,
                      struct variables b, int first_of_b)
{
    bool equal = a.count == b.count;
    for (int index = 0; equal && index < a.count; index++) {
        int x = a.items[index], y = b.items[index];
        equal = x < first_of_a ? x == y : x - first_of_a == y - first_of_b;
        if (equal && x >= first_of_a && program->variables[x].role == VARIABLE_CONSTANT)
            equal = program->variables[y].role == VARIABLE_CONSTANT &&
                    have_equal_data(program->variables[x].value, program->variables[y].value);
    }
    return equal;
}

static bool are_same(const ebb_program *program, const struct trace *a, const struct trace *b)
{
    const struct instruction *x = a->body.first, *y = b->body.first;
    for (; x && y; x = x->next, y = y->next)
        if (x->op != y->op || !have_equal_attributes(x, y) ||
            !are_alike(program, x->inputs, a->first_new, y->inputs, b->first_new))
            return false;
    return !x && !y &&
           are_alike(program, a->body.results, a->first_new, b->body.results, b->first_new);
}

/* Traces with every dynamic size of the inputs at `size`. `shapes` are the inputs' own. */
static bool trace_at(ebb_program *program, const struct instruction *instruction,
                     const ebb_shape *shapes, int64_t size, struct trace *trace)
{
    ebbi_fix_dynamic_sizes(program, instruction->inputs, shapes, size);
    trace->first_new = program->variable_count;
    bool traced = ebbi_trace_body(program, instruction, &trace->body);
    ebbi_fix_dynamic_sizes(program, instruction->inputs, shapes, EBB_UNKNOWN_SIZE);
    return traced;
}

/* The known size is one that most things divide, or else a fixed one that it may have to equal. */
static bool holds_at_any_size(ebb_program *program, const struct instruction *instruction,
                              const struct trace *open)
{
    int count = instruction->inputs.count;
    ebb_shape *shapes = ebbi_program_allocate(program, (size_t)count, sizeof *shapes);
    bool is_dynamic = false;
    for (int input = 0; shapes && input < count; input++) {
        shapes[input] = variable_layout(program, instruction->inputs.items[input]).shape;
        for (int dim = 0; dim < shapes[input].rank; dim++)
            is_dynamic |= shapes[input].sizes[dim] == EBB_UNKNOWN_SIZE;
    }
    if (!is_dynamic)
        return true;
    struct trace known;
    bool traced = trace_at(program, instruction, shapes, USUAL_SIZE, &known);
    for (int input = 0; !traced && input < count; input++)
        for (int dim = 0; !traced && dim < shapes[input].rank; dim++)
            traced = shapes[input].sizes[dim] > 1 &&
                     trace_at(program, instruction, shapes, shapes[input].sizes[dim], &known);
    return traced && are_same(program, open, &known);
}

static void replace_in(struct variables variables, int old, int new)
{
    for (int index = 0; index < variables.count; index++)
        if (variables.items[index] == old)
            variables.items[index] = new;
}

/* Makes the new instructions define the composite op's own output, so that its readers need no
 * change. A result that is an input, a constant or an earlier output goes through a view. */
static void claim_output(ebb_program *program, struct block *body, int output, int result,
                         int first_new)
{
    if (program->variables[output].shape.rank == UNKNOWN_RANK)
        program->variables[output] =
            (struct variable){program->variables[result].dtype, program->variables[result].shape};
    if (result < first_new || program->variables[result].role != VARIABLE_COMPUTED) {
        struct instruction *view =
            ebbi_emit_op(program, body, "expand_as", (int[]){result, result}, 2);
        if (view) {
            view->outputs.items[0] = output;
            view->aliases.items[0] = result;
        }
        return;
    }
    for (struct instruction *at = body->first; at; at = at->next) {
        replace_in(at->inputs, result, output);
        replace_in(at->outputs, result, output);
        replace_in(at->aliases, result, output);
        replace_in(at->writes, result, output);
    }
}

/* Makes the body of an in-place op read a copy of its target, since its nodes may save what the
 * write then destroys. */
static void read_a_copy(ebb_program *program, struct block *body, int target)
{
    struct block first = {0};
    struct instruction *copy = ebbi_emit_op(program, &first, "clone", &target, 1);
    if (!copy)
        return;
    const ebb_array layout = variable_layout(program, target);
    const int own = copy->outputs.items[0] = ebbi_add_variable(program, &layout);
    for (struct instruction *at = body->first; at; at = at->next) {
        replace_in(at->inputs, target, own);
        replace_in(at->aliases, target, own);
    }
    copy->next = body->first;
    body->first = copy;
    body->last = body->last ? body->last : copy;
}

/* Gives the instructions that replace this one, or returns false. */
static bool expand(ebb_program *program, const struct instruction *instruction,
                   const char *const *kept, struct block *body)
{
    const ebb_op *op = instruction->op;
    if (!op || !(op->flags & EBB_OP_COMPOSITE) || ebb_find_op(op->name) != op ||
        instruction->binding_count || is_listed(stand_ins, op->name) || is_listed(kept, op->name))
        return false;
    struct trace trace = {.first_new = program->variable_count};
    if (!ebbi_trace_body(program, instruction, &trace.body) ||
        !holds_at_any_size(program, instruction, &trace))
        return false;
    *body = trace.body;
    if (instruction->in_place && !instruction->no_grad)
        read_a_copy(program, body, instruction->inputs.items[0]);
    if (instruction->in_place)
        ebbi_emit_write(program, body, instruction->inputs.items[0], body->results.items[0]);
    for (int output = instruction->in_place; output < body->results.count; output++) {
        int result = body->results.items[output], own = instruction->outputs.items[output];
        claim_output(program, body, own, result, trace.first_new);
        replace_in(body->results, result, own);
    }
    for (struct instruction *at = body->first; at; at = at->next)
        at->no_grad = instruction->no_grad || (op->flags & EBB_OP_NO_GRADIENT);
    return !pending(program->context);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void decompose_block(ebb_program *program, struct block *block, const char *const *kept)
{
    struct instruction *next = block->first;
    block->first = block->last = NULL;
    while (next && !pending(program->context)) {
        struct instruction *at = next;
        struct block body;
        next = at->next;
        for (int inner = 0; inner < block_count(at); inner++)
            decompose_block(program, &at->blocks[inner], kept);
        if (!expand(program, at, kept, &body)) {
            at->next = NULL;
            ebbi_block_append(block, at);
        } else if (body.last) {
            body.last->next = next;
            next = body.first;
        }
    }
}

ebb_program *ebb_program_decompose(const ebb_program *program, const char *const *kept)
{
    ebb_program *edited = ebbi_begin_rewrite(program, "decompose");
    if (edited)
        decompose_block(edited, &edited->root, kept);
    return ebbi_end_rewrite(edited, program);
}
