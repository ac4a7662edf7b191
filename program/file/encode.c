/* Serialises a program's IR as JSON. */
#include <math.h>
#include <stdlib.h>

#include "program/file/file.h"

#define OP "program_save"

#if EBB_HAVE_JANSSON

#include "runtime/io/json.h"

struct encoding {
    const ebb_program *program;
    json_t *operators;
    const ebb_op **ops; /* those of `operators` */
    bool incomplete;    /* Jansson ran out of memory, or a name is not UTF-8 */
};

/* These two steal the reference to `value`. */
static void put(struct encoding *encoding, json_t *object, const char *key, json_t *value)
{
    encoding->incomplete |= json_object_set_new(object, key, value) != 0;
}

static void push(struct encoding *encoding, json_t *list, json_t *value)
{
    encoding->incomplete |= json_array_append_new(list, value) != 0;
}

static json_t *encode_variables(struct encoding *encoding, struct variables variables)
{
    json_t *list = json_array();
    for (int index = 0; index < variables.count; index++)
        push(encoding, list,
             variables.items[index] == ABSENT ? json_null() : json_integer(variables.items[index]));
    return list;
}

static json_t *encode_state(const struct encoding *encoding, const ebb_op *op)
{
    if (!op->save_state || !op->load_state) {
        ebb_fail(encoding->program->context, EBB_ERROR_UNSUPPORTED, OP, NULL,
                 "the op %s has state, and no save_state and load_state to serialise it", op->name);
        return NULL;
    }
    size_t count = op->save_state(op, NULL, 0);
    unsigned char *bytes = count < INT32_MAX ? calloc(3 * count + 1, 1) : NULL;
    if (!bytes)
        return NULL;
    op->save_state(op, bytes, count);
    char *text = (char *)bytes + count;
    for (size_t index = 0; index < count; index++)
        snprintf(text + 2 * index, 3, "%02x", bytes[index]);
    json_t *state = json_string(text);
    free(bytes);
    return state;
}

static json_t *encode_operator(struct encoding *encoding, const ebb_op *op)
{
    size_t count = json_array_size(encoding->operators);
    for (size_t index = 0; index < count; index++)
        if (encoding->ops[index] == op)
            return json_integer((json_int_t)index);
    if (ebb_find_op(op->name) && ebb_find_op(op->name) != op)
        ebb_fail(encoding->program->context, EBB_ERROR_ARGUMENT, OP, NULL,
                 "an op of your own is called %s, as a built-in one is", op->name);
    json_t *entry = json_pack("{s:s,s:i}", "name", op->name, "version", op->version);
    if (op->user_data && !ebb_find_op(op->name))
        put(encoding, entry, "state", encode_state(encoding, op));
    encoding->ops[count] = op;
    push(encoding, encoding->operators, entry);
    return json_integer((json_int_t)count);
}

static json_t *encode_number(const struct instruction *instruction, int attribute, int item,
                             ebb_value value)
{
    int variable = ebbi_find_binding(instruction, attribute, item);
    if (variable != ABSENT)
        return json_pack("{s:i}", "variable", variable);
    if (instruction->op->attributes[attribute].type != EBB_ATTRIBUTE_REAL)
        return json_integer(value.integer);
    return isfinite(value.real) ? json_real(value.real)
                                : json_string(isnan(value.real) ? "nan"
                                              : value.real > 0  ? "inf"
                                                                : "-inf");
}

static json_t *encode_attribute(struct encoding *encoding, const struct instruction *instruction,
                                int index)
{
    const ebb_attribute *attribute = &instruction->op->attributes[index];
    ebb_value value = instruction->attributes[index];
    if (attribute->type == EBB_ATTRIBUTE_FLAG)
        return json_boolean(value.flag);
    if (attribute->type == EBB_ATTRIBUTE_DTYPE)
        return json_string(ebb_dtype_name(value.dtype));
    if (attribute->type == EBB_ATTRIBUTE_CHOICE)
        return json_string(attribute->choices[value.integer]);
    if (!holds_list(attribute->type))
        return encode_number(instruction, index, 0, value);
    json_t *list = json_array();
    for (int item = 0; item < value.integers.count; item++)
        push(encoding, list,
             encode_number(instruction, index, item, (ebb_value){value.integers.items[item]}));
    return list;
}

static void encode_op(struct encoding *encoding, const struct instruction *instruction,
                      json_t *step)
{
    put(encoding, step, "operator", encode_operator(encoding, instruction->op));
    json_t *attributes = json_object();
    for (int index = 0; index < ebbi_arity(instruction->op).attributes; index++)
        put(encoding, attributes, instruction->op->attributes[index].name,
            encode_attribute(encoding, instruction, index));
    put(encoding, step, "attributes", attributes);
    if (instruction->writes.count)
        put(encoding, step, "writes", encode_variables(encoding, instruction->writes));
    if (instruction->key_source != ABSENT)
        put(encoding, step, "key", json_integer(instruction->key_source));
}

static void encode_flags_and_aliases(struct encoding *encoding,
                                     const struct instruction *instruction, json_t *step)
{
    const char *const names[] = {"in_place", "no_grad", "retain_graph", "create_graph"};
    const bool flags[] = {instruction->in_place, instruction->no_grad, instruction->retain_graph,
                          instruction->create_graph};
    for (size_t index = 0; index < sizeof flags / sizeof *flags; index++)
        if (flags[index])
            put(encoding, step, names[index], json_true());
    bool has_alias = false;
    for (int output = 0; output < instruction->aliases.count; output++)
        has_alias |= instruction->aliases.items[output] != ABSENT;
    if (has_alias)
        put(encoding, step, "aliases", encode_variables(encoding, instruction->aliases));
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTING deep */
static void encode_block(struct encoding *encoding, const struct block *block, json_t *object)
{
    json_t *steps = json_array();
    for (const struct instruction *at = block->first; at; at = at->next) {
        json_t *step = json_pack("{s:s}", "kind", ebbi_kind_names[at->kind]),
               *blocks = block_count(at) ? json_array() : NULL;
        if (at->op)
            encode_op(encoding, at, step);
        put(encoding, step, "inputs", encode_variables(encoding, at->inputs));
        for (int inner = 0; inner < block_count(at); inner++) {
            json_t *inside = json_object();
            put(encoding, inside, "parameters",
                encode_variables(encoding, at->blocks[inner].parameters));
            encode_block(encoding, &at->blocks[inner], inside);
            push(encoding, blocks, inside);
        }
        if (block_count(at))
            put(encoding, step, "blocks", blocks);
        put(encoding, step, "outputs", encode_variables(encoding, at->outputs));
        encode_flags_and_aliases(encoding, at, step);
        push(encoding, steps, step);
    }
    put(encoding, object, "steps", steps);
    put(encoding, object, "results", encode_variables(encoding, block->results));
}

static json_t *encode_input(struct encoding *encoding, int input)
{
    const struct variable *variable = &encoding->program->variables[input];
    json_t *shape = json_array();
    for (int dim = 0; dim < variable->shape.rank; dim++) {
        ebb_size_range range = encoding->program->ranges[input].of_dim[dim];
        push(encoding, shape,
             range.least == range.most
                 ? json_integer(range.least)
                 : json_pack("[I,o]", (json_int_t)range.least,
                             range.most == INT64_MAX ? json_null() : json_integer(range.most)));
    }
    return json_pack("{s:s,s:o}", "dtype", ebb_dtype_name(variable->dtype), "shape", shape);
}

/* A kernel's order of sums, and so its rounding, depends on the order of dimensions in memory. So
 * that order is saved with a weight. */
static json_t *encode_value(struct encoding *encoding, int number)
{
    const struct variable *variable = &encoding->program->variables[number];
    json_t *entry = json_pack("{s:s}", "name", value_name(variable, number).text);
    if (variable->name)
        put(encoding, entry, "label", json_string(variable->name));
    ebb_array layout = ebb_layout_of(variable->value);
    int order[EBB_MAX_RANK], count = 0;
    bool is_usual = true;
    for (int dim = 0; dim < layout.shape.rank && element_count(&layout.shape) > 0; dim++) {
        int position = count++;
        for (; position > 0 && layout.shape.sizes[dim] > 1 &&
               (layout.shape.sizes[order[position - 1]] == 1 ||
                layout.strides[order[position - 1]] < layout.strides[dim]);
             position--) {
            is_usual &= layout.shape.sizes[order[position - 1]] == 1;
            order[position] = order[position - 1];
        }
        order[position] = dim;
    }
    if (!is_usual && !ebbi_overlaps_itself(&layout))
        put(encoding, entry, "order", encode_variables(encoding, (struct variables){order, count}));
    return entry;
}

static json_t *encode_types(struct encoding *encoding)
{
    json_t *types = json_array();
    for (int number = 0; number < encoding->program->variable_count; number++) {
        const struct variable *variable = &encoding->program->variables[number];
        json_t *shape = variable->shape.rank == UNKNOWN_RANK ? NULL : json_array();
        for (int dim = 0; dim < variable->shape.rank; dim++)
            push(encoding, shape,
                 variable->shape.sizes[dim] == EBB_UNKNOWN_SIZE
                     ? json_null()
                     : json_integer(variable->shape.sizes[dim]));
        push(
            encoding, types,
            variable->shape.rank == UNKNOWN_RANK
                ? json_null()
                : json_pack("{s:s,s:o}", "dtype", ebb_dtype_name(variable->dtype), "shape", shape));
    }
    return types;
}

char *ebbi_encode_program(const ebb_program *program, bool typed)
{
    struct encoding encoding = {
        program, json_array(),
        calloc((size_t)program->instruction_count + 1, sizeof(const ebb_op *))};
    json_t *graph = json_object(), *inputs = json_array(), *values = json_array();
    for (int number = 0; number < program->variable_count; number++) {
        if (number < program->root.parameters.count)
            push(&encoding, inputs, encode_input(&encoding, number));
        else if (program->variables[number].role != VARIABLE_COMPUTED)
            push(&encoding, values, encode_value(&encoding, number));
    }
    put(&encoding, graph, "inputs", inputs);
    put(&encoding, graph, "values", values);
    put(&encoding, graph, "operators", json_incref(encoding.operators));
    if (encoding.ops)
        encode_block(&encoding, &program->root, graph);
    put(&encoding, graph, "structure", json_string(program->structure));
    if (typed)
        put(&encoding, graph, "types", encode_types(&encoding));
    char *text = encoding.ops && !encoding.incomplete && !pending(program->context)
                     ? ebbi_format_json(graph)
                     : NULL;
    if (!text)
        ebb_fail(program->context, EBB_ERROR_MEMORY, OP, NULL,
                 "out of memory, or a name is not UTF-8");
    json_decref(graph);
    json_decref(encoding.operators);
    free((void *)encoding.ops);
    return text;
}

#else

char *ebbi_encode_program(const ebb_program *program, bool typed)
{
    ebb_fail(program->context, EBB_ERROR_UNSUPPORTED, OP, NULL, "this build has no Jansson");
    return NULL;
}

#endif
