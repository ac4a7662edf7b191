/* Saving and loading a program: the safetensors container around its graph, with the version and
 * the checksum. */
#include "program/file/file.h"

#include <stdlib.h>
#include <string.h>

#define VERSION "1"
#define GRAPH "graph"

/* Without zlib there would be no checksum. */
static bool can_use_files(ebb_context *context, const char *op)
{
    if (!EBB_HAVE_ZLIB)
        ebb_fail(context, EBB_ERROR_UNSUPPORTED, op, NULL, "this build has no zlib");
    return enter(context, op) && !refused_in_capture(context, op, "do it outside the capture");
}

static void fill_dict(const ebb_program *program, ebb_dict *dict)
{
    char *graph = ebbi_encode_program(program);
    if (!graph)
        return;
    ebb_dict_set_metadata(dict, EBB_PROGRAM_KEY, VERSION);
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
    ebb_dict *dict = ebb_dict_create(context);
    fill_dict(program, dict);
    ebb_save_safetensors(dict, path);
    ebb_dict_free(dict);
    ebbi_blame(context, "program_save");
    return pending(context);
}

static ebb_program *read_program(ebb_context *context, ebb_dict *dict)
{
    const char *version = ebb_dict_get_metadata(dict, EBB_PROGRAM_KEY);
    ebb_tensor graph = ebb_dict_has(dict, GRAPH) ? ebb_dict_get(dict, GRAPH) : EBB_NONE;
    if (!version)
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL, "it holds tensors, and is no program");
    else if (strcmp(version, VERSION) != 0)
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL,
                 "it has version %.20s, and this release reads up to " VERSION, version);
    else if (!ebb_dict_get_metadata(dict, EBB_CHECKSUM_KEY))
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL, "it has no checksum");
    else if (ebb_is_none(graph) || ebb_dtype_of(graph) != EBB_UINT8)
        ebb_fail(context, EBB_ERROR_FORMAT, "format", NULL, "it has no graph");
    const ebb_array *text = pending(context) ? NULL : ebb_pin(graph, EBB_READ);
    ebb_program *program =
        text ? ebbi_decode_program(context, text->data, (size_t)element_count(&text->shape), dict)
             : NULL;
    ebb_unpin(text);
    if (program)
        ebbi_check_shapes(program);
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
        bool is_damage = error.code != EBB_ERROR_MEMORY && error.code != EBB_ERROR_UNSUPPORTED;
        ebb_clear_error(context);
        ebb_fail(context, is_damage ? EBB_ERROR_FORMAT : error.code, op, "path", "%.400s: %s", path,
                 error.message);
    }
    ebbi_blame(context, op);
    ebb_dict_free(dict);
    return program;
}
