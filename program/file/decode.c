/* Deserialises a program from JSON: its inputs, its weights and constants, its table of ops, and
 * then its outermost block. */
#include "program/file/file.h"

#if EBB_HAVE_JANSSON

#include "program/file/decoding.h"
#include "runtime/io/json.h"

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
    for (int position = 0; position < rank; position++) {
        const json_t *dim = json_array_get(list, (size_t)position);
        if (expect(decoding, is_below(dim, rank) && json_array_size(list) == (size_t)rank,
                   "a weight's order"))
            inverse[order[position] = json_integer_value(dim)] = position;
    }
    return ebb_permute(ebb_contiguous(ebb_permute(x, (ebb_integers){order, rank})),
                       (ebb_integers){inverse, rank});
}

static void decode_value(const struct decoding *decoding, const json_t *entry, ebb_dict *tensors)
{
    const char *name = text_of(json_object_get(entry, "name"));
    const json_t *order = json_object_get(entry, "order"), *label = json_object_get(entry, "label");
    expect_keys(decoding, entry, " name label order ");
    struct variable like = {.role = strncmp(name, "weight", 6) == 0 ? VARIABLE_WEIGHT
                                                                    : VARIABLE_CONSTANT};
    if (!expect(decoding,
                strcmp(name, value_name(&like, decoding->program->variable_count).text) == 0 &&
                    ebb_dict_has(tensors, name),
                "a weight or constant that the file lacks"))
        return;
    if (order) /* it replaces the dict's, so that only one weight exists twice at a time */
        ebb_dict_set(tensors, name,
                     ebb_detach(reorder(decoding, ebb_dict_get(tensors, name), order)));
    int number = ebbi_add_value(decoding->program, ebb_dict_get(tensors, name),
                                like.role == VARIABLE_CONSTANT);
    if (label &&
        expect(decoding, like.role == VARIABLE_WEIGHT && *text_of(label), "a weight's label"))
        ebbi_name_variable(decoding->program, number, text_of(label));
}

static void check_labels_differ(const struct decoding *decoding)
{
    const ebb_program *program = decoding->program;
    json_t *seen = json_object();
    for (int number = 0; number < program->variable_count && !pending(program->context); number++) {
        const char *name = program->variables[number].name;
        if (name &&
            expect(decoding, !json_object_get(seen, name), "a label that two weights have") &&
            json_object_set_new(seen, name, json_true()) != 0)
            ebb_fail(program->context, EBB_ERROR_MEMORY, "graph", NULL, "out of memory");
    }
    json_decref(seen);
}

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
    check_labels_differ(decoding);
    expect(decoding, (size_t)ebb_dict_count(tensors) == json_array_size(values) + 1,
           "a tensor that it does not name");
    decoding->op_count = length_of(decoding, operators, "its ops");
    decoding->ops =
        ebbi_program_allocate(program, (size_t)decoding->op_count, sizeof(const ebb_op *));
    for (int index = 0; decoding->ops && index < decoding->op_count; index++)
        decoding->ops[index] =
            ebbi_decode_operator(decoding, json_array_get(operators, (size_t)index));
    ebbi_decode_block(decoding, graph, &program->root, 0);
    if (expect(decoding, json_is_string(structure), "its structure"))
        ebb_program_set_structure(program, json_string_value(structure));
}

ebb_program *ebbi_decode_program(ebb_context *context, const char *text, size_t length,
                                 ebb_dict *tensors)
{
    struct json_fault fault;
    json_t *graph = ebbi_parse_json(text, length, SIZE_MAX, 0, &fault);
    if (!graph)
        ebb_fail(context, fault.code, "graph", NULL, "it %s", fault.cause);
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
