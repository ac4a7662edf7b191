/* From JSON to a program. Nothing in it is trusted: what passes here cannot make a run read outside
 * the program. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "autograd/inspect/census.h"
#include "program/file/file.h"

#if EBB_HAVE_JANSSON

#include <jansson.h>

struct decoding {
    ebb_program *program;
    const ebb_op **ops;
    int op_count;
    bool *ended; /* per variable: its block has */
    int ended_room;
};

#define PLAIN(name) ebbi_plain_name(name).text

/* Returns `holds`, and fails unless it does. */
static bool expect(const struct decoding *decoding, bool holds, const char *what)
{
    if (!holds)
        ebb_fail(decoding->program->context, EBB_ERROR_FORMAT, "graph", NULL, "it is corrupt at %s",
                 what);
    return holds && !pending(decoding->program->context);
}

static int length_of(const struct decoding *decoding, const json_t *list, const char *what)
{
    return expect(decoding, json_is_array(list) && json_array_size(list) < INT32_MAX / 8, what)
               ? (int)json_array_size(list)
               : 0;
}

/* `keys` has a space before and after each. */
static void expect_keys(const struct decoding *decoding, const json_t *object, const char *keys)
{
    json_t *items = (json_t *)object;
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
        char word[NAME_BYTES + 2];
        snprintf(word, sizeof word, " %s ", PLAIN(json_object_iter_key(at)));
        if (!strstr(keys, word) || strchr(json_object_iter_key(at), ' '))
            ebb_fail(decoding->program->context, EBB_ERROR_FORMAT, "graph", NULL,
                     "it is corrupt at the key%s", word);
    }
}

static const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static bool is_below(const json_t *value, json_int_t limit)
{
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) < limit;
}

static ebb_dtype decode_dtype(const struct decoding *decoding, const json_t *name)
{
    ebb_dtype dtype = 0;
    while (ebb_dtype_name(dtype) && strcmp(ebb_dtype_name(dtype), text_of(name)) != 0)
        dtype++;
    return expect(decoding, ebb_dtype_name(dtype), "a dtype") ? dtype : EBB_FLOAT32;
}

static int decode_use(const struct decoding *decoding, const json_t *value)
{
    bool known = is_below(value, decoding->program->variable_count);
    int variable = known ? (int)json_integer_value(value) : ABSENT;
    known =
        known && !(decoding->ended && variable < decoding->ended_room && decoding->ended[variable]);
    return expect(decoding, known || json_is_null(value), "a variable that is not set there")
               ? variable
               : ABSENT;
}

static void decode_uses(const struct decoding *decoding, const json_t *list,
                        struct variables *variables)
{
    ebbi_make_variables(decoding->program, variables,
                        length_of(decoding, list, "a list of variables"));
    for (int index = 0; index < variables->count; index++)
        variables->items[index] = decode_use(decoding, json_array_get(list, (size_t)index));
}

/* Variables are numbered in the order in which they are set. The first `skipped` are null. */
static void decode_definitions(const struct decoding *decoding, const json_t *list, int skipped,
                               struct variables *variables)
{
    ebb_program *program = decoding->program;
    ebbi_make_variables(program, variables, length_of(decoding, list, "a list of new variables"));
    for (int index = 0; index < variables->count; index++) {
        const json_t *value = json_array_get(list, (size_t)index);
        bool in_order = index < skipped ? json_is_null(value)
                                        : json_is_integer(value) &&
                                              json_integer_value(value) == program->variable_count;
        if (expect(decoding, in_order, "a new variable's number") && index >= skipped)
            variables->items[index] = ebbi_add_variable(program, NULL);
    }
}

static void decode_input(const struct decoding *decoding, const json_t *entry, int input)
{
    expect_keys(decoding, entry, " dtype shape ");
    const json_t *sizes = json_object_get(entry, "shape");
    ebb_array layout = {.dtype = decode_dtype(decoding, json_object_get(entry, "dtype")),
                        .shape.rank = length_of(decoding, sizes, "an input's shape")};
    if (!expect(decoding, layout.shape.rank <= EBB_MAX_RANK, "an input's rank"))
        return;
    for (int dim = 0; dim < layout.shape.rank; dim++) {
        const json_t *size = json_array_get(sizes, (size_t)dim);
        const json_t *least = json_is_array(size) ? json_array_get(size, 0) : size,
                     *most = json_is_array(size) ? json_array_get(size, 1) : size;
        ebb_size_range range = {json_integer_value(least),
                                json_is_null(most) ? INT64_MAX : json_integer_value(most)};
        expect(decoding,
               is_below(least, INT64_MAX) && (json_is_null(most) || json_is_integer(most)) &&
                   range.least <= range.most,
               "an input's size");
        decoding->program->ranges[input].of_dim[dim] = range;
        layout.shape.sizes[dim] = range.least == range.most ? range.least : EBB_UNKNOWN_SIZE;
    }
    ebbi_check_open_shape(decoding->program->context, "graph", "an input", &layout.shape);
    decoding->program->root.parameters.items[input] = ebbi_add_variable(decoding->program, &layout);
}

/* A copy with its dimensions in this order in memory, outermost first. Consumes `x`. */
static ebb_tensor reorder(const struct decoding *decoding, ebb_tensor x, const json_t *list)
{
    int64_t order[EBB_MAX_RANK] = {0}, inverse[EBB_MAX_RANK] = {0};
    int rank = ebb_rank(x);
    for (int place = 0; place < rank; place++) {
        const json_t *dim = json_array_get(list, (size_t)place);
        if (expect(decoding, is_below(dim, rank) && json_array_size(list) == (size_t)rank,
                   "a weight's order"))
            inverse[order[place] = json_integer_value(dim)] = place;
    }
    return ebb_permute(ebb_contiguous(ebb_permute(x, (ebb_integers){order, rank})),
                       (ebb_integers){inverse, rank});
}

static void decode_value(const struct decoding *decoding, const json_t *entry, ebb_dict *tensors)
{
    const char *name = text_of(json_object_get(entry, "name"));
    const json_t *order = json_object_get(entry, "order");
    expect_keys(decoding, entry, " name order ");
    struct variable like = {.role = strncmp(name, "weight", 6) == 0 ? VARIABLE_WEIGHT
                                                                    : VARIABLE_CONSTANT};
    if (!expect(decoding,
                strcmp(name, value_name(&like, decoding->program->variable_count).text) == 0 &&
                    ebb_dict_has(tensors, name),
                "a weight or constant that the file lacks"))
        return;
    if (order) /* in the dict's place, so that only one weight exists twice at a time */
        ebb_dict_set(tensors, name,
                     ebb_detach(reorder(decoding, ebb_dict_get(tensors, name), order)));
    ebbi_add_value(decoding->program, ebb_dict_get(tensors, name), like.role == VARIABLE_CONSTANT);
}

static const ebb_op *decode_state(const struct decoding *decoding, const ebb_op *op,
                                  const json_t *state, int version)
{
    const char *text = text_of(state);
    size_t count = strlen(text) / 2;
    unsigned char *bytes = ebbi_program_allocate(decoding->program, count, 1);
    if (!bytes || !expect(decoding,
                          json_is_string(state) && strspn(text, "0123456789abcdef") == 2 * count &&
                              !text[2 * count],
                          "an op's state"))
        return NULL;
    for (size_t index = 0; index < count; index++)
        bytes[index] =
            (unsigned char)strtol((char[]){text[2 * index], text[2 * index + 1], 0}, NULL, 16);
    const ebb_op *copy = ebbi_op_with_state(decoding->program->context, op, bytes, count, version);
    if (!copy)
        ebb_fail(decoding->program->context, EBB_ERROR_FORMAT, "graph", NULL,
                 "the op %s cannot load its state", op->name);
    return copy;
}

static const ebb_op *decode_operator(const struct decoding *decoding, const json_t *entry)
{
    ebb_context *context = decoding->program->context;
    const char *name = text_of(json_object_get(entry, "name"));
    const json_t *state = json_object_get(entry, "state");
    expect_keys(decoding, entry, " name version state ");
    if (!expect(decoding, is_below(json_object_get(entry, "version"), INT32_MAX),
                "an op's version"))
        return NULL;
    int version = (int)json_integer_value(json_object_get(entry, "version"));
    const ebb_op *op = ebb_find_registered_op(context, name);
    if (!op)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "graph", NULL,
                 "the op %s is unknown: load its plugin first", PLAIN(name));
    else if (version > op->version)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, "graph", NULL,
                 "the op %s has version %d, and the one here is %d", op->name, version,
                 op->version);
    else
        return state ? decode_state(decoding, op, state, version) : op;
    return NULL;
}

static ebb_value decode_number(const struct decoding *decoding, struct instruction *instruction,
                               struct binding place, const json_t *value, int *room)
{
    if (json_is_object(value)) {
        expect_keys(decoding, value, " variable ");
        place.variable = decode_use(decoding, json_object_get(value, "variable"));
        if (expect(decoding,
                   place.variable != ABSENT &&
                       ebbi_can_bind(instruction->op->attributes[place.attribute].type),
                   "an attribute's variable") &&
            ebbi_program_grow(decoding->program, &instruction->bindings, instruction->binding_count,
                              room, sizeof place))
            instruction->bindings[instruction->binding_count++] = place;
        return (ebb_value){0};
    }
    if (!binds_real(instruction->op, place)) {
        expect(decoding, json_is_integer(value) && json_integer_value(value) != EBB_UNKNOWN_SIZE,
               "an integer attribute");
        return (ebb_value){json_integer_value(value)};
    }
    const char *text = text_of(value);
    bool is_nan = strcmp(text, "nan") == 0, is_infinite = strcmp(text + (*text == '-'), "inf") == 0;
    expect(decoding, json_is_number(value) || is_nan || is_infinite, "a real attribute");
    return (ebb_value){.real = is_nan        ? NAN
                               : is_infinite ? (*text == '-' ? -INFINITY : INFINITY)
                                             : json_number_value(value)};
}

static ebb_value decode_attribute(const struct decoding *decoding, struct instruction *instruction,
                                  int index, const json_t *value, int *room)
{
    const ebb_attribute *attribute = &instruction->op->attributes[index];
    if (attribute->type == EBB_ATTRIBUTE_FLAG)
        return (ebb_value){.flag = expect(decoding, json_is_boolean(value), "a flag") &&
                                   json_is_true(value)};
    if (attribute->type == EBB_ATTRIBUTE_DTYPE)
        return (ebb_value){.dtype = decode_dtype(decoding, value)};
    if (attribute->type == EBB_ATTRIBUTE_CHOICE) {
        int64_t choice = 0;
        while (attribute->choices && attribute->choices[choice] &&
               strcmp(attribute->choices[choice], text_of(value)) != 0)
            choice++;
        return (ebb_value){choice};
    }
    if (!holds_list(attribute->type))
        return decode_number(decoding, instruction, (struct binding){index}, value, room);
    int count = length_of(decoding, value, "a list attribute");
    int64_t *items = ebbi_program_allocate(decoding->program, (size_t)count, sizeof *items);
    for (int item = 0; items && item < count; item++)
        items[item] = decode_number(decoding, instruction, (struct binding){index, item},
                                    json_array_get(value, (size_t)item), room)
                          .integer;
    return (ebb_value){.integers = {items, count}};
}

/* An attribute that a later version of the op added takes its default. */
static void decode_attributes(const struct decoding *decoding, struct instruction *instruction,
                              const json_t *object)
{
    size_t found = 0;
    int room = 0, count = ebbi_arity(instruction->op).attributes;
    ebb_value values[EBB_MAX_ATTRIBUTES];
    for (int index = 0; index < count; index++) {
        const ebb_attribute *attribute = &instruction->op->attributes[index];
        const json_t *value = json_object_get(object, attribute->name);
        found += value != NULL;
        values[index] = value ? decode_attribute(decoding, instruction, index, value, &room)
                              : attribute->default_value;
        expect(decoding, value || !attribute->required, "an attribute that is missing");
    }
    if (expect(decoding, json_is_object(object) && found == json_object_size(object),
               "an attribute that the op lacks"))
        ebbi_copy_attributes(decoding->program, instruction, values);
}

static bool is_input(const struct instruction *instruction, int variable)
{
    for (int input = 0; input < instruction->inputs.count; input++)
        if (instruction->inputs.items[input] == variable)
            return variable != ABSENT;
    return false;
}

static void decode_op(const struct decoding *decoding, const json_t *step,
                      struct instruction *instruction)
{
    const json_t *number = json_object_get(step, "operator"),
                 *writes = json_object_get(step, "writes"), *key = json_object_get(step, "key");
    if (!expect(decoding, is_below(number, decoding->op_count), "an op's number") || !decoding->ops)
        return;
    instruction->op = decoding->ops[json_integer_value(number)];
    instruction->key_source = key ? decode_use(decoding, key) : ABSENT;
    decode_attributes(decoding, instruction, json_object_get(step, "attributes"));
    if (writes)
        decode_uses(decoding, writes, &instruction->writes);
    for (int index = 0; index < instruction->writes.count; index++)
        expect(decoding, is_input(instruction, instruction->writes.items[index]), "a write");
}

/* A later version of an op may have more inputs, if they are dispensable. */
static void check_call(const struct decoding *decoding, const struct instruction *instruction)
{
    const ebb_op *op = instruction->op;
    struct arity arity = ebbi_arity(op);
    ebb_call call = {decoding->program->context,
                     op,
                     NULL,
                     (int)maximum(instruction->inputs.count, arity.inputs),
                     NULL,
                     instruction->outputs.count,
                     instruction->attributes,
                     .in_place = instruction->in_place};
    if (ebbi_check_descriptor(&call, arity) || ebbi_check_attributes(&call, arity, NULL))
        return;
    for (int input = 0; input < call.input_count; input++)
        if (input >= instruction->inputs.count || instruction->inputs.items[input] == ABSENT)
            expect(decoding, input_slot(op, arity, input)->flags & EBB_DISPENSABLE,
                   "an input that is missing");
    expect(decoding,
           !instruction->in_place ||
               (instruction->outputs.count > 0 && instruction->writes.count > 0 &&
                instruction->writes.items[0] == instruction->inputs.items[0]),
           "an in-place op's target");
}

static bool has_right_counts(const struct instruction *instruction)
{
    int inputs = instruction->inputs.count, outputs = instruction->outputs.count;
    const struct block *first = &instruction->blocks[0], *second = &instruction->blocks[1];
    bool has_input = inputs > 0 && instruction->inputs.items[0] != ABSENT;
    switch (instruction->kind) {
    case COND:
        return inputs == 1 && has_input && first->parameters.count == 0 &&
               second->parameters.count == 0 && first->results.count == outputs &&
               second->results.count == outputs;
    case WHILE_LOOP:
        return inputs == outputs && first->parameters.count == inputs &&
               second->parameters.count == inputs && first->results.count == 1 &&
               second->results.count == inputs;
    case DIFFERENTIATE:
        return inputs > outputs && (inputs - outputs) % 2 == 0 && has_input;
    case REQUIRE_GRAD:
        return inputs == 1 && has_input && outputs == 0;
    case OPAQUE:
        return inputs >= outputs;
    default:
        return true;
    }
}

#define STEP_KEYS " kind inputs outputs no_grad "

static const char *const step_keys[KIND_COUNT] = {
    [APPLY_OP] = STEP_KEYS "operator attributes writes key in_place aliases ",
    [COND] = STEP_KEYS "blocks ",
    [WHILE_LOOP] = STEP_KEYS "blocks ",
    [DIFFERENTIATE] = STEP_KEYS "retain_graph create_graph ",
    [REQUIRE_GRAD] = STEP_KEYS,
    [OPAQUE] = STEP_KEYS "aliases ",
};

static bool decode_flag(const struct decoding *decoding, const json_t *step, const char *name)
{
    const json_t *flag = json_object_get(step, name);
    return flag && expect(decoding, json_is_true(flag), "a step's flag");
}

static void decode_outputs(const struct decoding *decoding, const json_t *step,
                           struct instruction *instruction)
{
    const json_t *aliases = json_object_get(step, "aliases");
    decode_definitions(decoding, json_object_get(step, "outputs"), instruction->in_place,
                       &instruction->outputs);
    if (aliases)
        decode_uses(decoding, aliases, &instruction->aliases);
    else
        ebbi_make_variables(decoding->program, &instruction->aliases, instruction->outputs.count);
    for (int index = 0; index < instruction->aliases.count; index++)
        expect(decoding,
               instruction->aliases.items[index] == ABSENT ||
                   is_input(instruction, instruction->aliases.items[index]),
               "an alias");
    if (expect(decoding,
               instruction->aliases.count == instruction->outputs.count &&
                   has_right_counts(instruction),
               "a step's number of inputs or outputs") &&
        instruction->op)
        check_call(decoding, instruction);
}

/* NOLINTBEGIN(misc-no-recursion): at most MOST_NESTING deep */
static void decode_block(struct decoding *decoding, const json_t *object, struct block *block,
                         int depth);

static void decode_inner_blocks(struct decoding *decoding, const json_t *list,
                                struct instruction *instruction, int depth)
{
    ebb_program *program = decoding->program;
    for (int inner = 0;
         inner < 2 &&
         expect(decoding, depth < MOST_NESTING && json_array_size(list) == 2, "a step's blocks");
         inner++) {
        const json_t *object = json_array_get(list, (size_t)inner);
        int first = program->variable_count;
        expect_keys(decoding, object, " parameters steps results ");
        decode_definitions(decoding, json_object_get(object, "parameters"), 0,
                           &instruction->blocks[inner].parameters);
        decode_block(decoding, object, &instruction->blocks[inner], depth + 1);
        if (ebbi_program_grow(program, &decoding->ended, program->variable_count,
                              &decoding->ended_room, sizeof(bool)))
            memset(decoding->ended + first, true, (size_t)(program->variable_count - first));
    }
}

static void decode_block(struct decoding *decoding, const json_t *object, struct block *block,
                         int depth)
{
    const json_t *steps = json_object_get(object, "steps");
    for (int index = 0; index < length_of(decoding, steps, "a list of steps"); index++) {
        const json_t *step = json_array_get(steps, (size_t)index);
        int kind = 0;
        while (kind < KIND_COUNT &&
               strcmp(ebbi_kind_names[kind], text_of(json_object_get(step, "kind"))) != 0)
            kind++;
        struct instruction *instruction =
            expect(decoding, kind < KIND_COUNT, "a step's kind")
                ? ebbi_instruction_create(decoding->program, kind, 0, 0)
                : NULL;
        if (!instruction)
            return;
        expect_keys(decoding, step, step_keys[kind]);
        instruction->in_place = decode_flag(decoding, step, "in_place");
        instruction->no_grad = decode_flag(decoding, step, "no_grad");
        instruction->retain_graph = decode_flag(decoding, step, "retain_graph");
        instruction->create_graph = decode_flag(decoding, step, "create_graph");
        decode_uses(decoding, json_object_get(step, "inputs"), &instruction->inputs);
        if (kind == APPLY_OP)
            decode_op(decoding, step, instruction);
        if (block_count(instruction))
            decode_inner_blocks(decoding, json_object_get(step, "blocks"), instruction, depth);
        decode_outputs(decoding, step, instruction);
        ebbi_block_append(block, instruction);
    }
    decode_uses(decoding, json_object_get(object, "results"), &block->results);
}
/* NOLINTEND(misc-no-recursion) */

static void decode_graph(struct decoding *decoding, const json_t *graph, ebb_dict *tensors)
{
    ebb_program *program = decoding->program;
    const json_t *inputs = json_object_get(graph, "inputs"),
                 *values = json_object_get(graph, "values"),
                 *operators = json_object_get(graph, "operators"),
                 *structure = json_object_get(graph, "structure");
    expect_keys(decoding, graph, " inputs values operators steps results structure ");
    for (int input = 0; input < length_of(decoding, inputs, "its inputs"); input++)
        decode_input(decoding, json_array_get(inputs, (size_t)input), input);
    for (int index = 0; index < length_of(decoding, values, "its values"); index++)
        decode_value(decoding, json_array_get(values, (size_t)index), tensors);
    expect(decoding, (size_t)ebb_dict_count(tensors) == json_array_size(values) + 1,
           "a tensor that it does not name");
    decoding->op_count = length_of(decoding, operators, "its ops");
    decoding->ops =
        ebbi_program_allocate(program, (size_t)decoding->op_count, sizeof(const ebb_op *));
    for (int index = 0; decoding->ops && index < decoding->op_count; index++)
        decoding->ops[index] = decode_operator(decoding, json_array_get(operators, (size_t)index));
    decode_block(decoding, graph, &program->root, 0);
    if (expect(decoding, json_is_string(structure), "its structure"))
        ebb_program_set_structure(program, json_string_value(structure));
}

ebb_program *ebbi_decode_program(ebb_context *context, const char *text, size_t length,
                                 ebb_dict *tensors)
{
    json_error_t error;
    json_t *graph = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    if (!graph)
        ebb_fail(context, EBB_ERROR_FORMAT, "graph", NULL, "it is not JSON, from byte %d on",
                 error.position);
    struct decoding decoding = {ebbi_program_create(
        context,
        (int)minimum((int64_t)json_array_size(json_object_get(graph, "inputs")), INT32_MAX))};
    if (decoding.program)
        decode_graph(&decoding, graph, tensors);
    json_decref(graph);
    if (!pending(context))
        return decoding.program;
    ebb_program_free(decoding.program);
    return NULL;
}

#else

ebb_program *ebbi_decode_program(ebb_context *context, const char *text, size_t length,
                                 ebb_dict *tensors)
{
    ebb_fail(context, EBB_ERROR_UNSUPPORTED, "graph", NULL, "this build has no Jansson");
    return NULL;
}

#endif
