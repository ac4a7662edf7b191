/* Saving and loading a program: the safetensors container around its graph, with the version and
 * the checksum. */
#include "program/file/file.h"

#include <stdlib.h>
#include <string.h>

#include "ebbgrad/program_export.h"

#define GRAPH "graph"

/* Without zlib there would be no checksum. */
static bool can_use_files(ebb_context *context, const char *op)
{
    if (!EBB_HAVE_ZLIB)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, op, NULL, "this build has no zlib");
    return enter(context, op) && !refused_in_capture(context, op, "do it outside the capture");
}

/* Version 2 adds the weights' labels. A file has the lowest version that can hold its program. */
static const char *version_for(const ebb_program *program)
{
    for (int number = 0; number < program->variable_count; number++)
        if (program->variables[number].name)
            return "2";
    return "1";
}

static void fill_dict(const ebb_program *program, ebb_dict *dict)
{
    char *graph = ebbi_encode_program(program, false);
    if (!graph)
        return;
    ebb_dict_set_metadata(dict, EBB_PROGRAM_KEY, version_for(program));
    ebb_dict_set_metadata(dict, EBB_CHECKSUM_KEY, "");
    ebb_dict_set(
        dict, GRAPH,
        ebb_from_data(program->context, graph, EBB_SHAPE((int64_t)strlen(graph)), EBB_UINT8));
    free(graph);
    for (int number = 0; number < program->variable_count; number++) {
        const struct variable *variable = &program->variables[number];
        if (variable->role != VARIABLE_COMPUTED)
            ebb_dict_set(dict, value_name(variable, number).text, variable->value);
    }
}

static bool writes_to(const struct block *block, const int *alias_sets, int set)
{
    for (const struct instruction *at = block->first; at; at = at->next) {
        for (int index = 0; index < at->writes.count; index++)
            if (at->writes.items[index] != ABSENT && alias_sets[at->writes.items[index]] == set)
                return true;
        for (int inner = 0; inner < block_count(at); inner++)
            if (writes_to(&at->blocks[inner], alias_sets, set))
                return true;
    }
    return false;
}

struct weight {
    uintptr_t storage;
    int variable;
};

static int compare_storages(const void *left, const void *right)
{
    const struct weight *a = left, *b = right;
    return (a->storage > b->storage) - (a->storage < b->storage);
}

/* A file gives each weight memory of its own, so a write to one would no longer reach another. */
static void check_weights_are_apart(const ebb_program *program)
{
    struct weight *weights = calloc((size_t)program->variable_count + 1, sizeof *weights);
    int *sets = weights ? ebbi_find_alias_sets(program) : NULL, count = 0;
    if (!sets)
        ebb_fail(program->context, EBB_ERROR_MEMORY, "program_save", NULL, "out of memory");
    for (int number = 0; sets && number < program->variable_count; number++)
        if (program->variables[number].role == VARIABLE_WEIGHT)
            weights[count++] = (struct weight){
                (uintptr_t)handle_peek(program->variables[number].value)->storage, number};
    if (count)
        qsort(weights, (size_t)count, sizeof *weights, compare_storages);
    for (int index = 1; index < count && !pending(program->context); index++)
        if (weights[index].storage == weights[index - 1].storage &&
            (writes_to(&program->root, sets, sets[weights[index].variable]) ||
             writes_to(&program->root, sets, sets[weights[index - 1].variable])))
            ebb_fail(program->context, EBB_ERROR_UNSUPPORTED, "program_save", NULL,
                     "it writes to weights that share memory, which a file cannot say: take the "
                     "views inside the captured function");
    free(sets);
    free(weights);
}

ebb_status ebb_program_save(const ebb_program *program, const char *path)
{
    if (!program)
        return EBB_ERROR_ARGUMENT;
    ebb_context *context = program->context;
    if (!can_use_files(context, "program_save"))
        return pending(context);
    /* What a load would refuse must fail now, while the model is still there. */
    ebb_program *copy = ebbi_program_copy(program);
    if (copy)
        ebbi_check_shapes(copy);
    ebb_program_free(copy);
    check_weights_are_apart(program);
    ebb_dict *dict = ebb_dict_create(context);
    fill_dict(program, dict);
    ebb_save_safetensors(dict, path);
    ebb_dict_free(dict);
    ebbi_blame(context, "program_save");
    return pending(context);
}

ebb_status ebb_program_describe(const ebb_program *program, FILE *stream)
{
    const char *op = "program_describe";
    if (!program || !stream)
        return ebb_fail(program ? program->context : NULL, EBB_ERROR_ARGUMENT, op, "stream",
                        "it is NULL");
    char *graph = enter(program->context, op) ? ebbi_encode_program(program, true) : NULL;
    if (graph && fputs(graph, stream) < 0)
        ebb_fail(program->context, EBB_ERROR_FILE, op, "stream", "it cannot be written");
    free(graph);
    ebbi_blame(program->context, op);
    return pending(program->context);
}

static ebb_program *read_program(ebb_context *context, ebb_dict *dict)
{
    const char *version = ebb_dict_get_metadata(dict, EBB_PROGRAM_KEY);
    ebb_tensor graph = ebb_dict_has(dict, GRAPH) ? ebb_dict_get(dict, GRAPH) : EBB_NONE;
    if (!version)
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL, "it holds tensors, and is no program");
    else if (strcmp(version, "1") != 0 && strcmp(version, "2") != 0)
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL,
                 "it has version %.20s, and this release reads up to 2", version);
    else if (!ebb_dict_get_metadata(dict, EBB_CHECKSUM_KEY))
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL, "it has no checksum");
    else if (ebb_is_none(graph) || ebb_dtype_of(graph) != EBB_UINT8)
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL, "it has no graph");
    const ebb_array *text = pending(context) ? NULL : ebb_pin(graph, EBB_READ);
    ebb_program *program =
        text ? ebbi_decode_program(context, text->data, (size_t)element_count(&text->shape), dict)
             : NULL;
    ebb_unpin(text);
    if (program && version && strcmp(version, version_for(program)) < 0)
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL, "it has labels, which version 1 lacks");
    if (program) {
        ebbi_check_shapes(program);
        ebbi_complete_types(program);
    }
    return ebbi_program_finish(program);
}

ebb_program *ebb_program_load(ebb_context *context, const char *path)
{
    const char *op = "program_load";
    if (!can_use_files(context, op))
        return NULL;
    ebb_dict *dict = ebb_load_safetensors(context, path);
    ebb_program *program = dict ? read_program(context, dict) : NULL;
    ebb_error error = context->state->error;
    if (dict && error.code) {
        bool is_damage = !is_incidental(error.code) && error.code != EBB_ERROR_UNSUPPORTED;
        ebb_clear_error(context);
        ebb_fail(context, is_damage ? EBB_ERROR_FORMAT : error.code, op, "path", "%.400s: %s", path,
                 error.message);
    }
    ebbi_blame(context, op);
    ebb_dict_free(dict);
    return program;
}
