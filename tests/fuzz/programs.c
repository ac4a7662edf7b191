/* Programs. A blind change would never pass the checksum, so an input is the parts of a file:
 *
 *     weight.1 float32 1 2 3        a tensor's name, its dtype, its every element, and its sizes
 *     input float32 1 4 3           an input to run it on
 *     {"inputs": ...                the graph
 */
#include <inttypes.h>

#include "ebbgrad/program_export.h"
#include "fuzz.h"
#include "support/families.h"

static ebb_tensor parse_tensor(ebb_context *context, char *words)
{
    ebb_dtype dtype = 0;
    while (ebb_dtype_name(dtype + 1) &&
           strncmp(words, ebb_dtype_name(dtype), strcspn(words, " ")) != 0)
        dtype++;
    char *next = words + strcspn(words, " ");
    double value = strtod(next, &next);
    ebb_shape shape = {0};
    while (shape.rank < 5 && *next == ' ')
        shape.sizes[shape.rank++] = (int64_t)(strtoull(next + 1, &next, 10) % 41);
    return ebb_full(context, shape, value, dtype);
}

static void assemble(ebb_context *context, char *text, ebb_list *inputs)
{
    ebb_dict *dict = ebb_dict_create(context);
    for (char *end; *text != '{' && (end = strchr(text, '\n')); text = end + 1) {
        *end = 0;
        char *words = text + strcspn(text, " ");
        if (*words)
            *words++ = 0;
        if (strcmp(text, "input") == 0)
            ebb_list_append(inputs, parse_tensor(context, words));
        else
            ebb_dict_set(dict, text, parse_tensor(context, words));
    }
    ebb_dict_set(dict, "graph",
                 ebb_from_data(context, text, EBB_SHAPE((int64_t)strlen(text)), EBB_UINT8));
    ebb_dict_set_metadata(dict, EBB_PROGRAM_KEY, "2");
    ebb_dict_set_metadata(dict, EBB_CHECKSUM_KEY, "");
    ebb_save_safetensors(dict, fuzz_path(0));
    ebb_dict_free(dict);
}

/* Only an op can end an endless loop, by the observer. So each loop must begin with one. */
static bool can_be_stopped(const ebb_program *program)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    REQUIRE(ebb_program_print(program, stream) == EBB_OK && fclose(stream) == 0);
    bool can = true;
    for (const char *at = text; can && (at = strstr(at, " condition(")); at++) {
        char name[64] = "";
        can = sscanf(strchr(at, '\n'), " %%%*[^=\n]= %63[a-z_]", name) == 1 && ebb_find_op(name);
    }
    free(text);
    return can;
}

static void run_and_differentiate(ebb_context *context, const ebb_program *program,
                                  ebb_list *inputs)
{
    ebb_list results = {0};
    ebb_tensors weights = ebb_program_weights(program);
    for (int index = 0; index < weights.count; index++)
        if (ebb_dtype_is_floating(ebb_dtype_of(weights.items[index])))
            ebb_set_requires_grad(weights.items[index], index % 4 != 3);
    ebb_program_run(program, (ebb_tensors){inputs->items, inputs->count}, &results);
    for (int index = 0; index < results.count; index++)
        if (!ebb_is_none(results.items[index]) && ebb_requires_grad(results.items[index]))
            ebb_backward(ebb_sum(results.items[index]));
    take_error(context);
    ebb_list_free(&results);
}

static void run_program(ebb_context *context, struct bytes input)
{
    char *text = strndup((const char *)input.data, input.count);
    ebb_list inputs = {0};
    int work = 0;
    assemble(context, text, &inputs);
    free(text);
    ebb_program *program = ebb_program_load(context, fuzz_path(0));
    REQUIRE(take_error(context) == !program);
    if (program && ebb_program_save(program, fuzz_path(0)) == EBB_OK) {
        ebb_program *again = ebb_program_load(context, fuzz_path(0));
        ebb_program_save(again, fuzz_path(1));
        REQUIRE(ebb_check(context) == EBB_ERROR_MEMORY || (again && files_are_equal()));
        ebb_program_free(again);
    }
    take_error(context);
    ebb_set_observer(context, limit_work, &work);
    if (program && can_be_stopped(program))
        run_and_differentiate(context, program, &inputs);
    ebb_program_free(ebb_program_prune(program, EBB_INTEGERS(0), EBB_INTEGERS(0)));
    take_error(context);
    ebb_program *plain = ebb_program_decompose(program, NULL);
    ebb_program_free(ebb_program_functionalize(plain));
    ebb_program_free(plain);
    ebb_set_observer(context, NULL, NULL);
    ebb_program_free(program);
    ebb_list_free(&inputs);
}

static void describe(FILE *stream, const char *name, ebb_tensor x)
{
    ebb_shape shape = ebb_shape_of(x);
    fprintf(stream, "%s %s %g", name, ebb_dtype_name(ebb_dtype_of(x)),
            shape.rank ? 1 : ebb_item(x));
    for (int dim = 0; dim < shape.rank; dim++)
        fprintf(stream, " %" PRId64, shape.sizes[dim]);
    fputc('\n', stream);
}

static void keep_capture(ebb_context *context, ebb_function *function, const ebb_tensor *batch,
                         void *user_data)
{
    ebb_tensors examples = EBB_TENSORS(ebb_borrow(batch[0]), ebb_borrow(batch[1]));
    ebb_program *program =
        ebb_capture(context, function, examples, EBB_DYNAMIC({0, 0}, {1, 0, 1, 9}), user_data);
    ebb_program_save(program, fuzz_path(0));
    ebb_dict *dict = ebb_load_safetensors(context, fuzz_path(0));
    FILE *stream = fopen(fuzz_path(1), "wb");
    const ebb_array *graph = ebb_pin(ebb_dict_get(dict, "graph"), EBB_READ);
    for (int index = 0; index < ebb_dict_count(dict); index++)
        if (strcmp(ebb_dict_name(dict, index), "graph") != 0)
            describe(stream, ebb_dict_name(dict, index),
                     ebb_dict_get(dict, ebb_dict_name(dict, index)));
    describe(stream, "input", batch[0]);
    describe(stream, "input", batch[1]);
    if (graph)
        fwrite(graph->data, 1, (size_t)graph->shape.sizes[0], stream);
    fclose(stream);
    keep_file_as_seed(fuzz_path(1));
    ebb_unpin(graph);
    ebb_dict_free(dict);
    ebb_program_free(program);
}

struct subject {
    const struct family *family;
    ebb_module *model;
};

static void give_loss(ebb_tensors inputs, ebb_list *results, void *user_data)
{
    const struct subject *subject = user_data;
    ebb_list_append(results,
                    subject->family->loss(subject->model, inputs.items[0], inputs.items[1]));
}

static void is_small(ebb_tensors inputs, ebb_list *results, void *unused)
{
    ebb_list_append(results, ebb_lt_scalar(ebb_sum(ebb_abs(inputs.items[0])), 100));
}

static void grow(ebb_tensors inputs, ebb_list *results, void *unused)
{
    ebb_list_append(results, ebb_add_scalar_(ebb_mul_scalar(inputs.items[0], 2), 1));
}

static void shuffle(ebb_tensors inputs, ebb_list *results, void *unused)
{
    ebb_tensor x = inputs.items[0], parts[2];
    ebb_chunk(ebb_reshape(x, EBB_SHAPE(ebb_symbolic_size(x, 0), 2, 3)), 2, 1, parts);
    ebb_tensor sorted =
        ebb_sort(ebb_pad(parts[0], EBB_INTEGERS(1, 2), EBB_PAD_REFLECT, 0), -1, true, NULL);
    ebb_list_append(results, ebb_squeeze(ebb_mul(sorted, ebb_tile(parts[1], EBB_INTEGERS(2))),
                                         EBB_INTEGERS(1)));
}

static void branch_and_loop(ebb_tensors inputs, ebb_list *results, void *context)
{
    ebb_list chosen = {0};
    ebb_tensor x = ebb_parameter(ebb_clone(inputs.items[0]));
    ebb_cond(ebb_any(inputs.items[1]), shuffle, grow, EBB_TENSORS(x), NULL, &chosen);
    ebb_while_loop(context, is_small, grow, (ebb_tensors){chosen.items, chosen.count}, NULL,
                   results);
    if (results->count)
        ebb_list_append(results, ebb_differentiate(ebb_sum(results->items[0]), x,
                                                   (ebb_backward_options){.create_graph = true}));
    ebb_list_free(&chosen);
    ebb_free(x);
}

static void seed_program(ebb_context *context)
{
    ebb_tensor batch[2];
    for (const struct family *family = families; family->name; family++) {
        struct subject subject = {family, family->build(context)};
        family->draw(context, 3, batch);
        keep_capture(context, give_loss, batch, &subject);
        ebb_module_free(subject.model);
    }
    families[0].draw(context, 3, batch);
    keep_capture(context, branch_and_loop, batch, context);
    keep_capture(context, shuffle, batch, NULL);
    keep_capture(context, grow, batch, NULL);
}

const struct target program_target = {"program", run_program, seed_program, true};
